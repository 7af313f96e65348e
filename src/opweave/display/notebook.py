"""What graphs, values, matches and builders show when they end a notebook's cell."""

from collections.abc import Callable, Iterable, Sequence

from opweave.display.diagrams import diagram
from opweave.display.drawing import boxed, draw, nearest
from opweave.display.explanation import explain
from opweave.display.page import Block, Code, Page, Picture, Prose, Table
from opweave.display.palette import ACCENT
from opweave.display.summary import graph_summary, known_contents
from opweave.ir import Constant, Graph, Node, Value
from opweave.ir.builder import Builder
from opweave.ir.viewable import as_html
from opweave.pattern import Match
from opweave.runtime.backends import UnavailableError

_SMALL_GRAPH, _MOST_ROWS, _MOST_SOURCES = 30, 12, 4


@as_html.register
def _graph(graph: Graph) -> str:
    if 0 < len(boxed(graph)) <= _SMALL_GRAPH:
        return Page(_drawn(lambda: draw(graph).blocks, instead=Code(str(graph)))).html()
    hint = Prose("`ow.draw(graph, around=name)` draws a part of it.")
    return Page([*graph_summary(graph, _MOST_ROWS).blocks, hint]).html()


@as_html.register
def _value(value: Value) -> str:
    blocks: list[Block] = [Code(repr(value)), *known_contents(value)]
    if value.node.inputs and value.constant is None:
        nodes = nearest([value.node], lambda node: (v.node for v in node.inputs), _MOST_SOURCES)
        blocks += _drawn(lambda: _outlined(nodes, [value.node]))
    return Page(blocks).html()


@as_html.register
def _match(match: Match) -> str:
    rounds = [(f" (round {i})", each) for i, each in enumerate(match.captures)]
    rows = [
        (f"{label}{suffix}", value.name, value.type)
        for suffix, bindings in [*rounds[:_MOST_ROWS], ("", match.bindings)]
        for label, value in bindings.items()
    ]
    nodes = [node for node in match.nodes if not isinstance(node.op, Constant)][:_SMALL_GRAPH]
    nodes = nodes or [match.root.node]
    table = Table(["label", "value", "type"], rows)
    return Page([table, *_drawn(lambda: _outlined(nodes, nodes))]).html()


@as_html.register
def _builder(builder: Builder) -> str:
    return explain(builder).html()


def _outlined(nodes: Sequence[Node], chosen: Iterable[Node]) -> list[Block]:
    return [Picture(diagram(nodes, outlines=dict.fromkeys(chosen, ACCENT)), "")]


def _drawn(drawing: Callable[[], list[Block]], instead: Block | None = None) -> list[Block]:
    """Nobody asked for this picture, so a missing package gets a line and not an exception."""
    try:
        return drawing()
    except UnavailableError as error:
        return [*([instead] if instead else []), str(error)]
