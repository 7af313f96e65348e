"""Small valid files in each format, to be damaged. An IR file is its XML, a zero, and its .bin."""

import copy
import itertools
import tempfile
from pathlib import Path

import numpy as np
import onnx

import opweave as ow
from opweave import ops
from opweave.conformance import OpCase, has_cases, sample_cases, sample_graphs
from opweave.ir import op_classes
from opweave.ops.iteration import Chunks
from tests.formats.circle import (  # noqa: F401
    control_cases,
    rare_cases,
    recurrent_cases,
)
from tests.formats.circle import quantized_cases as quantized
from tests.formats.circle.cases import CASES
from tests.formats.circle.maker import Maker, const, member, table

SUFFIXES = {"openvino": ".xml", "tflite": ".tflite", "circle": ".circle", "onnx": ".onnx"}


def seeds(format, thorough):
    """Unless `thorough`, the files that take seconds to make are left out."""
    if format == "openvino":
        return _ir_files(thorough)
    if format == "onnx":
        return _onnx_files(thorough)
    makes = [make for each in CASES.values() for make in each[:: -max(len(each) // 4, 1)]]
    makers = [make()[0] for make in makes[:: 1 if thorough else 5]]
    makers += [_opened(make()[0]) for make in makes[:: 1 if thorough else 11]]
    makers += [_closed(*make()) for make in makes[:: 2 if thorough else 13]]
    names = [name for name in quantized.CASES if format == "tflite" or "/int2" not in name]
    makers += [quantized.drawn(name, 0) for name in names[:: 1 if thorough else 5]]
    makers += [_looping_flatbuffer(), _sparse_flatbuffer()] * (len(makers) // 40)
    return [packed for maker in makers if len(packed := maker.pack(format)) < 8192]


def write(folder, format, content):
    """The path of new files that hold `content`. Earlier ones may still be mapped."""
    path = folder / f"model{SUFFIXES[format]}"
    parts = content.partition(b"\0")[::2] if format == "openvino" else [content]
    for file, part in zip((path, path.with_suffix(".bin")), parts, strict=False):
        file.unlink(missing_ok=True)
        file.write_bytes(part)
    return path


def _ir_files(thorough):
    classes = [each for each in op_classes() if has_cases(each)][:: 1 if thorough else 4]
    cases = [c for each in classes for c in itertools.islice(sample_cases(each), 1 + thorough)]
    cases += [form for case in cases[:: 1 if thorough else 3] for form in _other_forms(case)]
    graphs = [case.graph for case in (*cases, *itertools.islice(sample_graphs(), 4))]
    with tempfile.TemporaryDirectory() as folder:
        files = [_ir_file(graph, Path(folder, "seed.xml")) for graph in graphs]
        return files + [_ir_file(_looping_graph(), Path(folder, "seed.xml"))] * (len(files) // 10)


def _other_forms(case):
    """The op with all inputs stored, and with inputs of unknown sizes and of unknown ranks."""
    yield OpCase(case.op, case.arrays, constants=range(len(case.arrays)))
    for opened in (lambda array: [None] * array.ndim), (lambda array: None):
        yield OpCase(case.op, case.arrays, shapes=dict(enumerate(map(opened, case.arrays))))


def _ir_file(graph, path):
    ow.save(graph, path)
    return path.read_bytes() + b"\0" + path.with_suffix(".bin").read_bytes()


def _looping_graph():
    rows = ow.Dimension.named("rows")
    xs, ids = ops.parameter([rows, 6], name="xs"), ops.parameter([2 * rows + 1], np.int32)
    total, x, i = ops.parameter([None, 2]), ops.parameter([None, 2]), ops.parameter([], np.int64)
    along = [Chunks(1, 2)]
    body = ow.Graph([total, x], [total + x, -x])
    start = ops.gather(xs, [0, 1], 1)
    last, joined = ops.tensor_iterator([start, xs], body, carried=1, sliced=along, emitted=along)
    looped = ops.loop(3, True, [last], ow.Graph([i, x], [i < 2, x * 2]), carried=1)
    chosen = ops.if_op(ops.reduce_sum(ids, [0]) > 0, [looped], *[ow.Graph([x], [-x])] * 2)
    calls = ops.assign(ops.read_value(np.float32(0), "calls") + 1, "calls")
    return ow.Graph([xs, ids], [ops.checked_gather(chosen, ids, 0), joined], sinks=[calls])


def _opened(maker):
    """The model with float inputs of unknown sizes."""
    main = maker.model.subgraphs[0]
    for tensor in map(main.tensors.__getitem__, main.inputs):
        if tensor.type == member("TensorType", "FLOAT32"):
            tensor.shapeSignature = [-1] * len(tensor.shape)
    return maker


def _closed(maker, arrays):
    """The model with its inputs stored."""
    main = maker.model.subgraphs[0]
    for index, array in zip(main.inputs, arrays, strict=False):
        main.tensors[index].buffer = len(maker.model.buffers)
        maker.model.buffers.append(table("Buffer", data=np.frombuffer(array.tobytes(), np.uint8)))
    main.inputs = []
    return maker


def _looping_flatbuffer():
    maker = Maker()
    i, x = maker.input([], np.int32), maker.input([-1, 2])
    state = maker.tensor([1, 2], isVariable=True)
    options = table("WhileOptions", condSubgraphIndex=1, bodySubgraphIndex=2)
    ends = [maker.tensor([], np.int32), maker.tensor([-1, 2])]
    maker.operator("WHILE", [i, x], ends, options)
    maker.returns(maker.operator("ADD", [ends[1], state], [maker.tensor([-1, 2])]))
    maker.signature("main", {"i": i, "x": x}, {"y": ends[1]})

    maker.begin_subgraph()
    i, _ = maker.input([], np.int32), maker.input([-1, 2])
    maker.returns(maker.operator("LESS", [i, const(3)], [maker.tensor([], bool)]))

    maker.begin_subgraph()
    i, x = maker.input([], np.int32), maker.input([-1, 2])
    first = maker.operator("EQUAL", [i, const(0)], [maker.tensor([], bool)])
    options = table("IfOptions", thenSubgraphIndex=3, elseSubgraphIndex=3)
    maker.returns(
        maker.operator("ADD", [i, const(1)], [maker.tensor([], np.int32)]),
        maker.operator("IF", [first, x], [maker.tensor([-1, 2])], options),
    )

    maker.begin_subgraph()
    return maker.returns(maker.operator("NEG", [maker.input([-1, 2])], [maker.tensor([-1, 2])]))


def _sparse_flatbuffer():
    segments, indices = (table("Int32Vector", values=each) for each in ([0, 1, 3], [2, 0, 1]))
    columns = table(
        "DimensionMetadata",
        format=1,
        arraySegmentsType=1,
        arraySegments=segments,
        arrayIndicesType=1,
        arrayIndices=indices,
    )
    levels = [table("DimensionMetadata", denseSize=2), columns]
    sparsity = table("SparsityParameters", traversalOrder=[0, 1], dimMetadata=levels)
    maker = Maker()
    stored = maker.constant(np.float32([1, 2, 3]), shape=[2, 3], sparsity=sparsity)
    dense = maker.operator("DENSIFY", [stored], [maker.tensor([2, 3])])
    return maker.returns(maker.operator("MUL", [maker.input([3]), dense], [maker.tensor([2, 3])]))


_ONNX_TEXTS = [
    """g (float[n,1,5,5] x) => (float[n,2] y) <float[2,1,1,2] w = {1,2,3,4}, int64[2] s = {0,-1},
        float[2,2] m = {1,0,0,1}, float[4] k = {1,1,2,2}> {
      c = Conv<pads=[1,1,1,1], strides=[2,2]>(x, w)
      u = Resize<mode="linear">(c, , k)
      p = MaxPool<kernel_shape=[2,2]>(u)
      a = GlobalAveragePool(p)
      f = Reshape(a, s)
      e = Gemm<transB=1>(f, m)
      y = Softmax(e) }""",
    """g (float[n,4] x, int64[3] i) => (float[] y, int64[] at) <int64[1] one = {1},
        int64[1] z = {0}, int64[4] pads = {0,1,0,1}, float step = {0.5}, int8 zero = {0}> {
      size = Shape(x)
      rows = Slice(size, z, one)
      both = Concat<axis=0>(rows, one)
      t = Tile(x, both)
      l, r = Split<axis=1, num_outputs=2>(t)
      p = Pad(l, pads)
      q = QuantizeLinear(p, step, zero)
      d = DequantizeLinear(q, step, zero)
      g = Gather<axis=1>(d, i)
      n = LayerNormalization(g, step)
      y, at = TopK(n, one) }""",
    """g (float[3,2] x, int64 n, bool b) => (float[] y, float[] rows) <float[2] w = {1,2}> {
      v, rows = Loop(n, b, w) <body = body (int64 i, bool c, float[2] a) => (bool d, float[2] e,
          float[2] f) {
        d = Identity(c)
        e = If(b) <then_branch = t () => (float[2] p) { p = Add(a, w) },
                   else_branch = e () => (float[2] q) { q = own.Twice<gain=2.0>(a) }>
        f = Neg(e) }>
      y = Scan(v, x) <num_scan_inputs=1, body = s (float[2] h, float[2] r) => (float[2] o) {
        o = Mul(h, r) }> }
    <domain: "own", opset_import: ["": 21]>
    Twice<gain>(a) => (b) { k = Constant<value_float: float = @gain>()
      b = Mul(a, k) }""",
]


def onnx_model(text):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "own": 1]> {text}')


def _onnx_files(thorough):
    models = [*map(onnx_model, _ONNX_TEXTS), _sparse_onnx()]
    if thorough:
        models = models * 150 + _node_cases()
    return [model.SerializeToString() for model in models]


def _sparse_onnx():
    model = onnx_model("g (float[3] x) => (float[2,3] y) { y = Mul(x, w) }")
    parts = (np.float32([1, 2]), "w"), (np.int64([0, 4]), "places")
    values, places = itertools.starmap(onnx.numpy_helper.from_array, parts)
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, places, [2, 3]))
    return model


def _node_cases():
    """ONNX's own cases, with small inputs stored in the file as in real models."""
    from tests.formats.onnx.node_cases import as_array, numeric_cases

    models = []
    for name, case in numeric_cases().items():
        if "expanded" in name or case.model.ByteSize() > 2048:
            continue
        for first_stored, is_open in (0, False), (1, False), (1, True):
            models.append(model := copy.deepcopy(case.model))
            for i, declared in enumerate(model.graph.input):
                array = as_array(case.data_sets[0][0][i])
                if i >= first_stored and array.size <= 64:
                    stored = onnx.numpy_helper.from_array(array, declared.name)
                    model.graph.initializer.append(stored)
                for size in declared.type.tensor_type.shape.dim if is_open else ():
                    size.Clear()
    return models
