"""Graphs, values, matches and rewrites as pictures, in which every name stays text."""

import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import opweave as ow
from opweave import ops
from opweave.display import graph_summary
from opweave.display.palette import ACCENT
from opweave.display.summary import multiply_adds
from opweave.pattern import Label, Matcher, RecurrentMatcher, Rule, rewrite

ROOT = Path(__file__).parents[2]
SVG = "{http://www.w3.org/2000/svg}"


def boxes(page):
    """The title and the outline of each box that is not a stub."""
    groups = ElementTree.fromstring(page.svg()).iterfind(f".//{SVG}g[{SVG}rect]")
    found = [(each.find(f"{SVG}text").text, each.find(f"{SVG}rect").attrib) for each in groups]
    return [
        (title, rect["stroke"] if rect["stroke-width"] == "3" else None)
        for title, rect in found
        if rect["fill"] != "none"
    ]


def chain(length):
    x = y = ops.parameter([2], name="x")
    for i in range(length):
        y = (ops.tanh if i == length // 2 else ops.relu)(y, name=f"layer{i}")
    return ow.Graph([x], {"y": y})


def test_a_small_graph_is_drawn_with_its_ops_names_and_types():
    html = ow.load(ROOT / "examples" / "tiny.circle")._repr_html_()
    for part in "<svg", "GroupConvolution", "pooled", "f32[?,8,4,4]", "conv/bias:f32[8]":
        assert part in html


def test_a_big_graph_is_summarized_and_drawn_in_part():
    graph = chain(3000)
    assert "<svg" not in graph._repr_html_()
    assert "3,000 nodes" in graph._repr_html_()
    page = ow.draw(graph, around="layer1500", most=3)
    assert boxes(page) == [("Relu", None), ("Tanh", ACCENT), ("Relu", None)]
    assert "3 of 3,001 nodes" in str(page)


def test_a_node_with_very_many_inputs_shows_a_few():
    x = ops.parameter([1])
    joined = ops.concat([x + i for i in range(500)], 0)
    assert "493 more" in joined._repr_html_()


def test_a_match_is_outlined():
    graph, x = chain(4), Label("x")
    match = next(Matcher(ops.relu(ops.tanh(x))).find(graph))
    outlined = [title for title, outline in boxes(ow.draw(graph, highlight=match)) if outline]
    assert outlined == ["Tanh", "Relu"]
    assert "layer1" in match._repr_html_()
    cells = RecurrentMatcher(ops.relu(x), x).match(graph.value("layer1"))
    assert str(ow.draw(graph, highlight=cells)).count("*") == 2


@pytest.mark.parametrize("length", [4, 400])
def test_a_rewrite_marks_what_changed_and_not_what_was_only_rewired(length):
    before = chain(length)
    after = rewrite(before, Rule(ops.tanh(Label("x")), lambda x: ops.sigmoid(x)))
    changed = [title for title, outline in boxes(ow.draw(after, before=before)) if outline]
    assert changed == ["Tanh", "Sigmoid"]


def test_odd_graphs_are_drawn():
    x = ops.parameter(None, name="x")
    for graph in (
        ow.Graph([], []),
        ow.Graph([x], {"a": x, "b": x}),
        ow.Graph([], [ops.constant(np.ones(3))]),
        ow.Graph([x], [x * x, *ops.split(x, 0, 2)]),
    ):
        assert len(boxes(ow.draw(graph))) >= len(graph.outputs)
        assert graph._repr_html_()


@pytest.mark.parametrize(
    "name",
    ['</text><script>alert("x")</script>', "[bold red]a[/] \x1b[2J\x00", '"]; \\N <b> & $a$ `b`'],
)
def test_a_name_stays_text(name):
    x = ops.parameter([name], name=name)
    y = ops.add(ops.relu(x), ops.constant([1.0], name=name), name=name + "!")
    graph = ow.Graph([x], {name: y}, name=name)
    match = Matcher(ops.relu(Label(name)) + Label("b")).match(y)
    pages = [ow.draw(graph), ow.draw(graph, before=graph), ow.explain(y), graph_summary(graph)]

    class Tags(HTMLParser):
        def handle_starttag(self, tag, attributes):
            assert tag not in ("script", "b")

    for each in (*pages, graph, y, y.node.inputs[1], match):
        Tags().feed(each._repr_html_())
    assert all(ElementTree.fromstring(page.svg()).tag == f"{SVG}svg" for page in pages[:3])
    assert all(str(page).replace("\n", "").isprintable() for page in pages)
    assert name[:12] in str(pages[-1])


def test_backticks_in_a_name_are_not_taken_for_code():
    assert "stand in for '`a`'" in ow.explain(ops.relu(ops.parameter([1], name="`a`"))).html()


def test_without_the_layout_package_its_install_command_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    with pytest.raises(ow.UnsupportedError, match="pip install 'pygraphviz>=2'"):
        ow.draw(chain(2))
    for part in "pip install", "%layer1: f32[2] = Tanh-0(%layer0)":
        assert part in chain(2)._repr_html_()


def test_a_page_is_saved_as_svg_or_html(tmp_path):
    page = ow.draw(chain(1))
    page.save(tmp_path / "a.svg")
    page.save(tmp_path / "a.html")
    assert ElementTree.parse(tmp_path / "a.svg").getroot().tag == f"{SVG}svg"
    assert page.html() in (tmp_path / "a.html").read_text("utf-8")
    with pytest.raises(ow.UnsupportedError, match=r"not as 'a\.png'"):
        page.save(tmp_path / "a.png")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"around": "layr1"}, "did you mean 'layer1'"),
        ({"highlight": ops.parameter([1])}, "neither a value of this graph"),
        ({"most": 0}, "positive integer"),
        ({"before": "model.onnx"}, "takes a graph"),
    ],
)
def test_a_wrong_request_is_refused(options, message):
    with pytest.raises(ow.ValidationError, match=message):
        ow.draw(chain(2), **options)


def test_multiply_adds_are_those_that_ones_add_up_to():
    def ones(*shape):
        return np.ones(shape, np.float32)

    image, window = ones(2, 4, 5, 5), {"strides": [2, 2]}
    for value in (
        ops.matmul(ones(2, 5, 3), ones(5, 7), transpose_a=True),
        ops.convolution(image, ones(6, 4, 3, 3), **window),
        ops.group_convolution(image, ones(2, 3, 2, 3, 3), **window),
        ops.convolution_backprop_data(image, ones(4, 6, 3, 3), **window),
        ops.group_convolution_backprop_data(image, ones(2, 2, 3, 3, 3), **window),
    ):
        assert multiply_adds(value.node) == ow.evaluate(ow.Graph([], [value]))[0].sum()


def test_the_manual_shows_the_picture_that_explain_makes():
    table = np.arange(12, dtype=np.float32).reshape(4, 3)
    page = ow.explain(ops.gather(table, [2, -1, 2, 0, 7], 0))
    assert (ROOT / "docs" / "images" / "gather.svg").read_text("utf-8") == page.svg()
