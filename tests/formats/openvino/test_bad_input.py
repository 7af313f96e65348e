"""A broken file gets an error that names the file, the layer and the cause."""

import contextlib
import re

import numpy as np
import pytest

import opweave as ow
from tests.formats.openvino.maker import edit, layer, net, parameter, result, scaling, write
from tests.formats.openvino.test_writer import KEPT

EDGE = '<edge from-layer="1" from-port="0" to-layer="2" to-port="1"/>'


def refused(path, pattern, kind=ow.FormatError):
    with pytest.raises(kind, match=rf"^{re.escape(str(path))}: .*{pattern}"):
        ow.load(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('from-layer="1"', 'from-layer="9"', "'product'.*from layer 9, which does not exist"),
        ('to-layer="3"', 'to-layer="9"', "'product'.*to layer 9, which does not exist"),
        ('from-port="2"', 'from-port="7"', "'y'.*port 7, which Multiply layer 'product'"),
        ('to-port="1"', 'to-port="7"', "'product'.*input port 7, which it lacks"),
        ('to-port="1"', 'to-port="0"', "'product'.*two edges lead to input port 0"),
        ('from-layer="1" from-port="0"', 'from-layer="3" from-port="1"', "'product'.*cycle.*'y'"),
        ('from-layer="1" from-port="0"', 'from-layer="2" from-port="2"', "'product'.*cycle"),
        ('<port id="1"/></input>', '<port id="1"/><port id="1"/></input>', "ports must differ"),
        (EDGE, "", "'product'.*no edge leads to its input port 1"),
        ('type="ReLU"', 'type="Add"', r"Add-1 'y': takes the inputs \(a, b\), but was given 1"),
        ('id="3" name="y"', 'id="2" name="y"', "'y'.*same id as Multiply layer 'product'"),
        ('id="3" name="y"', 'name="y"', "'y'.*must have an id and a type"),
        ('type="Result"', 'type="Abs"', "no Result layer"),
        ('version="11"', 'version="7"', "IR version 7 cannot be read.*convert the original"),
        ('version="11"', "", "must have a version number"),
        ('offset="0"', 'offset="4"', r"'w'.*bytes 4 to 12 of .*hand\.bin, which is too short"),
        ('offset="0"', 'offset="-4"', "'w'.*at offset -4"),
        ('offset="0"', "", "'w'.*needs a shape, an offset and a size"),
        ('size="8"', 'size="4"', r"'w'.*f32\[2\] takes 8 bytes, but has 4"),
        ('shape="2"', 'shape="?"', "'w'.*cannot have the shape"),
        ('shape="2"', f'shape="0,{2**70}"', "'w'.*cannot have the shape"),
        ('"f32" shape="2"', '"f4" shape="2"', "'w'.*'f4' is not an element type"),
        ('"f32" shape="2"', '"i32" shape="2"', "'product'.*same element type"),
        ('shape="1,2"', 'shape="1,two"', "'x'.*shape must be a shape, but is '1,two'"),
        ('shape="1,2"', "", "'x'.*lacks the attribute shape"),
        ('"numpy"', '"sideways"', "'product'.*auto_broadcast must be one of"),
        ('type="ReLU"', 'type="Clamp"', "'y'.*lacks the attribute min"),
        ('type="ReLU"', 'type="TensorIterator"', "'y'.*needs a <body> and a <port_map>"),
        pytest.param('name="y"', f'name.json="{"[" * 3000}"', "must be a JSON string", id="deep"),
        ("</net>", "", "not well-formed XML"),
        ('"1.0"?>', '"1.0" encoding="nonsense"?>', "not well-formed XML"),
        ("<net ", '<!DOCTYPE net [<!ENTITY a "b">]><net ', "must not have a DOCTYPE"),
        ("layers>", "nodes>", "<net> has no <layers>"),
    ],
)
def test_a_malformed_file_is_refused(old, new, message, tmp_path):
    refused(edit(scaling(tmp_path), old, new), message)


@pytest.mark.parametrize(
    ("name", "means", "message"),
    [
        ("z", ['value="1"'] * 2, "there is no input 'z'"),
        ("x", ['value="1"'], r"one mean for each channel of f32\[1,2\]"),
        ("x", ['value="1"', 'value="one"'], "must be a number"),
        ("x", ['offset="0" size="8"'] * 2, "8 bytes at offset 0 are no f32 mean"),
        ("x", ['offset="8" size="4"'] * 2, "too short"),
        ("x", [""] * 2, "offset must be an integer"),
    ],
)
def test_means_must_suit_their_input(name, means, message, tmp_path):
    channels = "".join(f"<channel><mean {mean}/></channel>" for mean in means)
    section = f'<pre-process reference-layer-name="{name}">{channels}</pre-process>'
    refused(edit(scaling(tmp_path), "</net>", f"{section}</net>"), f"<pre-process>: .*{message}")


def test_a_missing_or_empty_bin_file_is_refused(tmp_path):
    path = scaling(tmp_path)
    path.with_suffix(".bin").write_bytes(b"")
    refused(path, r"'w'.*hand\.bin, which is too short: it has 0")
    path.with_suffix(".bin").unlink()
    refused(path, r"'w'.*hand\.bin, which is missing")


@pytest.mark.parametrize(("kind", "cause"), [("Add", "was given 0"), ("Result", "takes one input")])
def test_a_layer_without_any_inputs_is_refused(kind, cause, tmp_path):
    edges = "0:0>1:0" * (kind != "Result")
    refused(
        write(tmp_path, [layer(0, kind, name="bare"), result(1)][: 2 - (not edges)], edges),
        f"'bare'.*{cause}",
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "not well-formed"),
        ("<html/>", "root is <html>"),
        ("<net><dim>1</dim>\n<dim>2</dim>\n</port>", "line 3"),
    ],
)
def test_other_xml_is_refused(content, cause, tmp_path):
    (tmp_path / "page.xml").write_text(content)
    refused(tmp_path / "page.xml", cause)


def test_all_unknown_layers_are_listed_at_once(tmp_path):
    path = edit(scaling(tmp_path), 'type="ReLU"', 'type="Mystery"')
    edit(path, 'type="Multiply" version="opset1"', 'type="Multiply" version="opset99"')
    edit(path, '"f32" shape="2"', '"string" shape="2"')
    listing = r"Multiply of opset99 \(layer 'product'\), Mystery of opset1 \(layer 'y'\).*string"
    refused(path, listing, ow.UnsupportedError)


def test_an_op_is_unknown_to_an_opset_before_its_own(tmp_path):
    refused(edit(scaling(tmp_path), '"ReLU"', '"Mish"'), "Mish of opset1", ow.UnsupportedError)


def test_a_later_ir_version_is_unsupported(tmp_path):
    refused(edit(scaling(tmp_path), 'version="11"', 'version="12"'), "12", ow.UnsupportedError)


def test_bodies_cannot_nest_without_end(tmp_path):
    layers, edges = [parameter(0, "1"), result(1)], "0:0>1:0"
    for _ in range(40):
        nested = layer(2, "TensorIterator", inputs=1, more=f"<body>{net(layers, edges)}</body>")
        layers, edges = [parameter(0, "1"), nested, result(1)], "0:0>2:0 2:1>1:0"
    refused(write(tmp_path, layers, edges), "nested more than 32 deep", ow.UnsupportedError)


def test_no_attribute_can_cause_an_error_that_is_not_ours(tmp_path):
    text, path = KEPT.read_text("utf-8"), tmp_path / "changed.xml"
    path.with_suffix(".bin").write_bytes(KEPT.with_suffix(".bin").read_bytes())
    values = list(re.finditer(r' (?!precision|name=)[\w.-]+="([^"]*)"', text))[1:]
    rng, loaded = np.random.default_rng(0), 0
    for match in values:
        junk = rng.choice(["", "-1", "0", "1", "3", "99", "x", "1,2", "[[]]"])
        path.write_text(text[: match.start(1)] + junk + text[match.end(1) :], "utf-8")
        with contextlib.suppress(ow.Error):
            loaded += bool(ow.load(path))
    assert 0 < loaded < len(values)
