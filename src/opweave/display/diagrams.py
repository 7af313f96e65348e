"""A graph as boxes and arrows. Graphviz only places them, so no name ever passes through it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

from opweave.display.palette import CHARACTER, FAINT_INK, GREY, INK, NEUTRAL, canvas, pastel
from opweave.ir import Constant, Node, Parameter, Value
from opweave.ir.printing import format_attributes, is_automatic
from opweave.markup import shortened, tag
from opweave.ops.traits import Elementwise, MovesData
from opweave.runtime.backends import installed

_LINE, _PADDING, _MARGIN, _INCH = 14, 8, 4, 72
_MOST_CHARACTERS, _MOST_DETAILS, _MOST_STUBS = 44, 4, 4
_END, _ARITHMETIC, _ELEMENTWISE = pastel(0.36), pastel(0.58), pastel(0.13)


class _Box(NamedTuple):
    title: str
    type: str
    details: Sequence[str] = ()
    fill: str | None = None
    """None for a box that stands for what is not drawn."""
    outline: str | None = None
    tooltip: str = ""

    @property
    def size(self) -> tuple[float, float]:
        widths = [12 * len(f"{self.title}  {self.type}"), *(10.5 * len(d) for d in self.details)]
        return CHARACTER * max(widths) + 2 * _PADDING, _LINE * (1 + len(self.details)) + _PADDING


def diagram(
    nodes: Sequence[Node],
    outputs: Sequence[Value] = (),
    labels: Mapping[Value, str] | None = None,
    outlines: Mapping[Node, str] | None = None,
    readers: Mapping[Value, Sequence[Node]] | None = None,
) -> Element:
    """`nodes`, with constants written into those that read them, and stubs for what is left out."""
    labels, outlines = labels or {}, outlines or {}
    boxes: dict[object, _Box] = {node: _box(node, labels, outlines.get(node)) for node in nodes}
    arrows: list[tuple[object, object]] = []
    for node in nodes:
        arrows += [(value.node, node) for value in node.inputs if value.node in boxes]
        sources = [v for v in node.inputs if v.node not in boxes and v.node.op.name != "Constant"]
        for value in sources[:_MOST_STUBS]:
            boxes[value] = _Box(_name(value, labels) or value.node.op.name, str(value.type))
            arrows.append((value, node))
        if len(sources) > _MOST_STUBS:
            boxes[node, "sources"] = _Box(f"{len(sources) - _MOST_STUBS} more", "")
            arrows.append(((node, "sources"), node))
        beyond = {n for v in node.outputs for n in (readers or {}).get(v, ()) if n not in boxes}
        if beyond:
            boxes[node, "readers"] = _Box(f"{len(beyond)} more", "")
            arrows.append((node, (node, "readers")))
    for i, value in enumerate(outputs):
        if value.node in boxes:
            name = "output" if is_automatic(value) else shortened(value.name, _MOST_CHARACTERS)
            boxes[i] = _Box(name, str(value.type), fill=_END)
            arrows.append((value.node, i))
    numbers = {key: i for i, key in enumerate(boxes)}
    return _laid_out(list(boxes.values()), [(numbers[a], numbers[b]) for a, b in arrows])


def _name(value: Value, labels: Mapping[Value, str]) -> str:
    """What `Graph.value` finds it by."""
    name = labels.get(value, "") if is_automatic(value) else value.name
    return shortened(name, _MOST_CHARACTERS)


def _box(node: Node, labels: Mapping[Value, str], outline: str | None) -> _Box:
    op, first = node.op, node.outputs[0]
    types = shortened(" ".join(str(value.type) for value in node.outputs), _MOST_CHARACTERS)
    tooltip = "\n".join([repr(node), *(f"{v.name}: {v.type}" for v in node.outputs[:8])])
    if isinstance(op, Parameter):
        return _Box(shortened(first.name, _MOST_CHARACTERS), types, (), _END, outline, tooltip)
    constants = [
        _constant(op.input_at(i).name, value)
        for i, value in enumerate(node.inputs)
        if isinstance(value.node.op, Constant)
    ]
    bodies = [f"{name}: {len(body.nodes)} nodes" for name, body in op.bodies.items()]
    facts = [_name(first, labels), *constants, *(bodies or format_attributes(node))]
    kinds = {MovesData: NEUTRAL, Constant: NEUTRAL, Elementwise: _ELEMENTWISE, object: _ARITHMETIC}
    fill = next(colour for kind, colour in kinds.items() if isinstance(op, kind))
    return _Box(op.name, types, _packed(filter(None, facts)), fill, outline, tooltip)


def _constant(role: str, value: Value) -> str:
    exact = value.type.exact
    if is_automatic(value) and exact is not None and exact.size <= 6:
        numbers = [f"{x:.4g}" if isinstance(x, float) else str(x) for x in exact.ravel().tolist()]
        return f"{role}=[{','.join(numbers)}]" if exact.ndim else f"{role}={numbers[0]}"
    return f"{role if is_automatic(value) else shortened(value.name, 24)}:{value.type}"


def _packed(facts: Iterable[str]) -> list[str]:
    lines: list[str] = []
    for fact in facts:
        if lines and len(lines[-1]) + len(fact) + 3 <= _MOST_CHARACTERS:
            lines[-1] += f" · {fact}"
        else:
            lines.append(shortened(fact, _MOST_CHARACTERS))
    return lines if len(lines) <= _MOST_DETAILS else [*lines[: _MOST_DETAILS - 1], "…"]


def _laid_out(boxes: Sequence[_Box], arrows: Sequence[tuple[int, int]]) -> Element:
    pygraphviz = installed("pygraphviz", "pygraphviz>=2")  # its wheels hold Graphviz
    layout = pygraphviz.AGraph(directed=True, strict=False, ranksep=0.24, nodesep=0.22)
    layout.node_attr.update(shape="box", label="", fixedsize="true")
    layout.edge_attr.update(arrowsize=0.6)
    for i, box in enumerate(boxes):
        layout.add_node(i, width=box.size[0] / _INCH, height=box.size[1] / _INCH)
    layout.add_edges_from(arrows)
    layout.layout("dot")
    *_, width, height = map(float, layout.graph_attr["bb"].split(","))

    def point(text: str) -> complex:
        x, y = map(float, text.split(",")[-2:])
        return complex(x + _MARGIN, height - y + _MARGIN)

    parts = [_arrow(*map(point, edge.attr["pos"].split())) for edge in layout.edges()]
    parts += [_drawn(box, point(layout.get_node(i).attr["pos"])) for i, box in enumerate(boxes)]
    return canvas(width + 2 * _MARGIN, height + 2 * _MARGIN, parts)


def _arrow(tip: complex, start: complex, *curve: complex) -> Element:
    def spelled(*points: complex) -> str:
        return " ".join(f"{each.real:.1f},{each.imag:.1f}" for each in points)

    barb = (tip - curve[-1]) * 0.55j
    line = tag("path", d=f"M{spelled(start)}C{spelled(*curve)}", fill="none", stroke_width=1.3)
    head = tag("polygon", points=spelled(tip, curve[-1] + barb, curve[-1] - barb), fill=GREY)
    return tag("g", line, head, stroke=GREY)


def _drawn(box: _Box, centre: complex) -> Element:
    width, height = box.size
    border: dict[str, Any] = {
        "stroke": box.outline or GREY,
        "stroke_width": 3 if box.outline else 0.6,
    }
    if box.fill is None:
        border |= {"stroke_dasharray": "3 2", "stroke_width": 1}
    ink, faint = (INK, FAINT_INK) if box.fill else ("currentColor",) * 2
    parts = [
        tag("title", box.tooltip or box.title),
        tag("rect", width=width, height=height, rx=5, fill=box.fill or "none", **border),
        tag("text", box.title, x=_PADDING, y=_LINE + 1, font_weight=600, fill=ink),
        tag("text", box.type, x=width - _PADDING, y=_LINE + 1, text_anchor="end", fill=ink),
    ]
    for row, detail in enumerate(box.details, 2):
        parts.append(tag("text", detail, x=_PADDING, y=_LINE * row, font_size=10.5, fill=faint))
    corner = centre - complex(width, height) / 2
    return tag("g", *parts, transform=f"translate({corner.real:.1f} {corner.imag:.1f})")
