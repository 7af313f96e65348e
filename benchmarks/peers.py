"""The native runtimes, set to float32 and to all of this process's cores.

Each takes a path and the input arrays, and gives a function that returns the outputs.
"""

import os

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def litert(path, inputs, resolver="AUTO"):
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    from tests.formats.circle.maker import as_tflite

    content = as_tflite(path.read_bytes()) if path.suffix == ".circle" else path.read_bytes()
    interpreter = Interpreter(
        model_content=content,
        num_threads=CORES,
        experimental_op_resolver_type=OpResolverType[resolver],
    )
    sources = [detail["index"] for detail in interpreter.get_input_details()]
    results = [detail["index"] for detail in interpreter.get_output_details()]
    for index, array in zip(sources, inputs, strict=True):
        interpreter.resize_tensor_input(index, array.shape)
    interpreter.allocate_tensors()

    def run():
        for index, array in zip(sources, inputs, strict=True):
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in results]

    return run


def openvino(path, inputs):
    import openvino

    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": CORES}
    core = openvino.Core()
    model = core.read_model(path)
    model.reshape({i: x.shape for i, x in enumerate(inputs)})
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda: list(request.infer(inputs, share_inputs=True).values())


def onnxruntime(model, inputs):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = CORES, 3
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    feeds = {each.name: x for each, x in zip(session.get_inputs(), inputs, strict=True)}
    return lambda: session.run(None, feeds)


def native(path):
    """The runtime that a file was made for. LiteRT stands in for Circle's."""
    return {".xml": openvino, ".onnx": onnxruntime}.get(path.suffix, litert)
