"""What a graph holds, in a few figures."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from opweave.display.grids import Grid, picture
from opweave.display.page import Block, Code, Page, Table
from opweave.ir import Constant, Dim, Graph, Node, Parameter, Value, dims
from opweave.ops.state import ReadValue3
from opweave.passes.weights import find_weights, with_bodies


def graph_summary(graph: Graph, most_rows: int | None = None) -> Page:
    """The interface, the ops, how many weights there are, and how much arithmetic."""
    ends = [("input", value.name, value.type) for value in graph.inputs]
    ends += [("output", value.name, value.type) for value in graph.outputs]
    ends += [
        ("state", node.op.variable_id, node.outputs[0].type)
        for node in graph.nodes
        if isinstance(node.op, ReadValue3)
    ]
    nodes = [
        node
        for part in with_bodies(graph)
        for node in part.nodes
        if not isinstance(node.op, Constant | Parameter)
    ]
    counts = Counter(node.op.label() for node in nodes).most_common()
    weights = find_weights(graph).values()
    size = sum(dims.lower(weight.decoded.shape.size) for weight in weights)
    stored = f"{_counted(size, 'parameter')} in {_counted(len(weights), 'tensor')}"
    totals = [f"{_counted(len(nodes), 'node')}, {stored}"]
    if work := sum(map(multiply_adds, nodes)):
        totals.append(f"{work:,} multiply-adds in convolutions and matrix products")
        if not all(value.shape.is_static for value in graph.inputs):
            totals[-1] += ", with open sizes at their smallest"
        if any(node.op.bodies for node in nodes):
            totals[-1] += ", counting each body once"
    tables = (
        _table(["", "name", "type"], ends, most_rows),
        _table(["op", "count"], counts, most_rows),
    )
    return Page([*tables, *totals])


def _counted(count: float, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _table(headings: list[str], rows: Sequence[Sequence[object]], most: int | None) -> Table:
    if most is not None and len(rows) > most + 1:
        rest = f"{len(rows) - most:,} more", *[""] * (len(headings) - 1)
        rows = [*rows[:most], rest]
    return Table(headings, rows)


def multiply_adds(node: Node) -> int:
    """The products in a convolution or a matrix product, with open sizes at their smallest."""
    shapes = [value.shape for value in (*node.inputs[:2], *node.outputs[:1])]
    if len(shapes) < 3 or not all(shape.rank is not None for shape in shapes):
        return 0
    first, second, result = shapes
    match node.op.name:
        case "MatMul":
            flipped = node.op.attributes["transpose_a"] and len(first) > 1
            return _product(result) * _product([first[-2 if flipped else -1]])
        case "Convolution" | "GroupConvolution":
            return _product(result) * _product(second[len(second) - len(result) + 1 :])
        case "ConvolutionBackpropData" | "GroupConvolutionBackpropData":
            return _product(first) * _product(second[len(second) - len(first) + 1 :])
        case "ScaledDotProductAttention":
            return (_product(first) + _product(result)) * _product([second[-2]])
    return 0


def _product(sizes: Iterable[Dim]) -> int:
    return math.prod(n if isinstance(n, int) else max(int(dims.lower(n)), 1) for n in sizes)


def known_contents(value: Value) -> Iterator[Block]:
    """What is known of a value's elements without running anything."""
    if value.constant is not None:
        yield picture([Grid(value.name, value.constant)])
    elif value.type.contents is not None:
        yield Code(f"holds {value.type.contents.tolist()}")
