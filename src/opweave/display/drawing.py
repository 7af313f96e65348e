"""`draw`: choosing which part of a graph to show, and what to set off in it."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias
from xml.etree.ElementTree import Element

from opweave.display.diagrams import diagram
from opweave.display.page import Block, Page, Picture, Prose
from opweave.display.palette import ACCENT, canvas
from opweave.errors import ValidationError
from opweave.ir import Constant, Graph, Node, Value
from opweave.ir.cuts import find_values
from opweave.ir.printing import value_labels
from opweave.markup import tag
from opweave.pattern import Match, RecurrentMatch

Selection: TypeAlias = "str | Value | Node | Match | RecurrentMatch | Iterable[Selection]"

_REMOVED, _ADDED = "#e5484d", "#2da44e"
_MOST_NODES = 40
_GUTTER, _CAPTION = 36, 24


def draw(
    graph: Graph,
    *,
    around: "Selection | None" = None,
    highlight: Selection = (),
    before: Graph | None = None,
    most: int = _MOST_NODES,
) -> Page:
    """A picture of up to `most` nodes of a graph.

    They are the nearest to `around`, or else to `highlight`, or else to the inputs. Both take
    names, values, nodes and matches. With `before`, the graph that this one was rewritten from is
    drawn beside it, and the changes are outlined.
    """
    for each in (graph, graph if before is None else before):
        if not isinstance(each, Graph):
            raise ValidationError(f"draw takes a graph, but found {each!r:.80}")
    if not isinstance(most, int) or most < 1:
        raise ValidationError(f"most must be a positive integer, but is {most!r}")
    centre = [] if around is None else _nodes(graph, around)
    outlines = dict.fromkeys(_nodes(graph, highlight) or centre, ACCENT)
    if before is not None:
        return Page(_comparison(before, graph, centre, outlines, most))
    svg, text, notes = _part(graph, centre or list(outlines), outlines, most)
    return Page([Picture(svg, text), *map(Prose, notes)])


def _nodes(graph: Graph, selection: Selection) -> list[Node]:
    match selection:
        case Node():
            return _nodes(graph, selection.outputs[0])
        case Match():
            return _nodes(graph, selection.nodes or selection.root)
        case RecurrentMatch():
            return _nodes(graph, selection.cells)
    if isinstance(selection, str | Value) or not isinstance(selection, Iterable):
        return [value.node for value in find_values(graph, selection)]
    return [node for each in selection for node in _nodes(graph, each)]


def boxed(graph: Graph) -> list[Node]:
    """The nodes that get a box. A constant is written into the box that reads it."""
    returned = {value.node for value in graph.outputs}
    return [node for node in graph.nodes if not isinstance(node.op, Constant) or node in returned]


def nearest(
    starts: Iterable[Node], neighbours: Callable[[Node], Iterable[Node]], most: int
) -> list[Node]:
    """The first nodes of a breadth-first search, without the constants that it passes."""
    found = list(dict.fromkeys(starts))[:most]
    for node in found:
        for other in neighbours(node):
            if len(found) < most and other not in found and not isinstance(other.op, Constant):
                found.append(other)
    return found


def _part(
    graph: Graph, centre: Sequence[Node], outlines: dict[Node, str], most: int
) -> tuple[Element, str, list[str]]:
    def neighbours(node: Node) -> Iterable[Node]:
        yield from (value.node for value in node.inputs)
        yield from (reader for value in node.outputs for reader in graph.consumers[value])

    everything = boxed(graph)
    chosen = {*everything, *centre}
    if len(everything) > most:
        starts = centre or [value.node for value in graph.inputs] or everything[:1]
        chosen = set(nearest(starts, neighbours, most))
    nodes, labels = [node for node in graph.nodes if node in chosen], graph.derive(value_labels)
    lines = [
        f"{'*' if node in outlines else ' '} {', '.join(labels[value] for value in node.outputs)}"
        f" = {node.op.label()}({', '.join(labels[value] for value in node.inputs)})"
        for node in nodes
    ]
    svg = diagram(nodes, graph.outputs, labels, outlines, graph.consumers)
    note = f"{len(nodes)} of {len(everything):,} nodes are drawn."
    return svg, "\n".join(lines), [note] if len(nodes) < len(everything) else []


def _comparison(
    before: Graph, after: Graph, centre: Sequence[Node], outlines: dict[Node, str], most: int
) -> list[Block]:
    def identity(node: Node) -> object:
        # A node that is only rewired keeps its name, its op and its constants.
        constants = (value.node for value in node.inputs if isinstance(value.node.op, Constant))
        return node.name, id(node.op), *constants

    def only_in(graph: Graph, other: Graph) -> list[Node]:
        others = set(map(identity, other.nodes))
        return [node for node in boxed(graph) if identity(node) not in others]

    removed, added = only_in(before, after), only_in(after, before)
    # Names survive a rewrite, so they lead to the same place in both of two large graphs.
    names = {node.name for node in centre or removed[:1] or added[:1]}
    names |= {value.node.name for node in centre or removed[:1] for value in node.inputs}
    sides = {
        "before": (before, dict.fromkeys(removed, _REMOVED)),
        "after": (after, dict.fromkeys(added, _ADDED) | outlines),
    }
    notes = [f"Removed, in red: {len(removed):,}. Added, in green: {len(added):,}."]
    parts, texts, width, height = [], [], 0, 0
    for title, (graph, colours) in sides.items():
        here = [node for node in boxed(graph) if node.name in names]
        svg, text, partial = _part(graph, here or list(colours)[:1], colours, most)
        caption = tag("text", title, x=4, y=-10, font_weight=600)
        parts.append(tag("g", caption, *svg, transform=f"translate({width} {_CAPTION})"))
        width += int(svg.attrib["width"]) + _GUTTER
        height = max(height, int(svg.attrib["height"]))
        texts.append(f"{title}\n{text}")
        notes += [f"{title.capitalize()}: {note}" for note in partial]
    whole = canvas(width - _GUTTER, height + _CAPTION, parts)
    return [Picture(whole, "\n\n".join(texts)), Prose(" ".join(notes))]
