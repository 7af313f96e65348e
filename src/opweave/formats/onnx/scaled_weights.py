"""Finding the scales of integer weights that are used before they are scaled.

Dynamic quantization multiplies by a weight's scale only after the product, and dequantizes a
table only after the lookup. Knowing the scale is what lets such a weight appear in `params`.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from onnx import GraphProto, NodeProto


class Scaling(NamedTuple):
    """The names of initializers. That of the zero point may be empty."""

    scale: str
    zero: str
    axis: int


def scaled_weights(graph: GraphProto) -> dict[str, Scaling]:
    """By name, the initializers that have one scale wherever they are used."""
    users = [
        n for n in graph.node if n.op_type in ("MatMulInteger", "ConvInteger", "DequantizeLinear")
    ]
    if not users:
        return {}
    stored = {tensor.name: tensor for tensor in graph.initializer}
    makers = {name: node for node in graph.node for name in node.output}
    readers: dict[str, list[NodeProto]] = defaultdict(list)
    for node in graph.node:
        for name in node.input:
            readers[name].append(node)

    def after(node: NodeProto, kind: str) -> Iterator[NodeProto]:
        return (each for name in node.output[:1] for each in readers[name] if each.op_type == kind)

    found: dict[str, set[Scaling]] = defaultdict(set)
    for node in users:
        first, second, third, fourth = (*node.input, "", "", "", "")[:4]
        if node.op_type == "DequantizeLinear":
            lookup = makers.get(first)
            is_single = second in stored and not stored[second].dims
            if lookup and lookup.op_type == "Gather" and lookup.input and is_single:
                found[lookup.input[0]].add(Scaling(second, third, 0))
            continue
        # cast(product) * (the input's scale * the weight's scale)
        products = [each for cast in after(node, "Cast") for each in after(cast, "Mul")]
        gains = [makers[name] for each in products for name in each.input if name in makers]
        scales = [n for gain in gains if gain.op_type == "Mul" for n in gain.input if n in stored]
        axis = -1 if node.op_type == "MatMulInteger" else 0
        found[second].update(
            Scaling(scale, fourth, axis) for scale in scales if len(stored[scale].dims) <= -axis
        )
    single = {name: each.pop() for name, each in found.items() if len(each) == 1}
    return {
        name: scaling
        for name, scaling in single.items()
        if name in stored and (not scaling.zero or scaling.zero in stored)
    }
