"""Deployed float models through each interface, beside the runtime that they were made for."""

import os
from pathlib import Path

from benchmarks import peers
from benchmarks.timing import (
    check,
    in_fresh_process,
    medians,
    milliseconds,
    print_table,
    seconds,
    with_means,
)

GROUPS = {
    "Float TFLite image models, beside XNNPACK": [
        "tflite/mlperf_resnet_f32.tflite",
        "tflite/mlperf_vww_f32.tflite",
        "tflite/mediapipe_face_detection_short_f16.tflite",
        "tflite/mediapipe_face_landmark_f32.tflite",
        "tflite/mediapipe_face_detection_full_sparse.tflite",
        "tflite/mediapipe_hair_segmentation_custom.tflite",
    ],
    "Circle models, beside LiteRT": ["circle/onevscode_test_onnx.circle"],
    "OpenVINO IR models, beside OpenVINO": [
        "openvino/face_detection_adas_0001_fp16.xml",
        "openvino/face_detection_retail_0005_fp32.xml",
        "openvino/head_pose_estimation_adas_0001_fp16.xml",
        "openvino/landmarks_regression_retail_0009_fp32.xml",
        "openvino/mediapipe_hand_detector.xml",
    ],
    "ONNX models, beside onnxruntime": [
        "onnx/mnist.onnx",
        "onnx/dtln_1.onnx",
        "onnx/ultraface_rfb_320.onnx",
    ],
}


def in_corpus(names):
    if corpus := os.environ.get("OPWEAVE_CORPUS"):
        return [Path(corpus, name) for name in names]
    print("\nNo models to time: pass --models, or set OPWEAVE_CORPUS.")
    return []


def sample_inputs(graph, batch):
    from opweave.runtime.sampling import random_inputs

    open_first = [v for v in graph.inputs if v.shape.rank and not isinstance(v.shape[0], int)]
    sized = graph.with_input_shapes({v.name: [batch, *v.shape[1:]] for v in open_first})
    return list(random_inputs(sized).values())


def measure(path, batch):
    import jax

    import opweave as ow
    from opweave_jax import lower

    jax.numpy.zeros(1).block_until_ready()
    graph = ow.load(path)
    inputs, model = sample_inputs(graph, batch), lower(graph)
    first = seconds(lambda: jax.block_until_ready(model(*inputs)))
    peer = peers.native(path)(path, inputs)
    check(path.name, model(*inputs), peer())

    def loss(params, *inputs):
        return sum((y**2).mean() for y in model.apply(params, *inputs) if y.dtype.kind == "f")

    params, gradient = model.params, jax.jit(jax.grad(loss))
    contestants = {
        "peer": peer,
        "model": lambda: [y.block_until_ready() for y in model(*inputs)],
        "gradient": lambda: jax.block_until_ready(gradient(params, *inputs)),
        "numpy": lambda: ow.evaluate(graph, *inputs),
    }
    return medians(contestants) | {"first": first}


def row(path, batch):
    times = in_fresh_process(measure, path, batch)
    peer, model, *rest = map(milliseconds, times.values())
    return [path.stem, peer, model, times["peer"] / times["model"], *rest]


def main(paths=None, batch=1):
    groups = {"Models": paths} if paths else {k: in_corpus(names) for k, names in GROUPS.items()}
    for title, members in groups.items():
        if members:
            print_table(
                f"{title}, batch {batch}, in ms",
                [
                    *("model", "peer", "`model(x)`", "speed / peer's"),
                    *("weight gradient", "`evaluate`", "first call"),
                ],
                with_means(row(path, batch) for path in members),
            )
