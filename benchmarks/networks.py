"""ResNet-18, MobileNetV2 and MiniLM through each interface, beside every peer."""

import logging
import time

from benchmarks import peers, zoo
from benchmarks.timing import (
    check,
    in_fresh_process,
    medians,
    milliseconds,
    peak_megabytes,
    print_table,
    seconds,
    with_means,
)

BATCHES = [1, 8]


def forward(name, batch):
    import jax

    import opweave as ow
    from benchmarks.direct import translated
    from opweave_jax import lower

    path, inputs = zoo.onnx_file(name), zoo.inputs_for(name, batch)
    jax.numpy.zeros(1).block_until_ready()
    before, start = peak_megabytes(), time.perf_counter()
    graph = ow.load(path)
    model = lower(graph)
    jax.block_until_ready(model(*inputs))
    first = {"first": time.perf_counter() - start, "memory": peak_megabytes() - before}

    params, direct, fast = model.params, translated(graph), lower(graph, precision="fast")
    one_by_one = jax.jit(jax.vmap(lambda *row: model(*(x[None] for x in row))[0][0]))
    contestants = {
        "onnxruntime": peers.onnxruntime(path, inputs),
        "OpenVINO": peers.openvino(path, inputs),
        "direct": lambda: jax.block_until_ready(direct(*inputs)),
        "model": lambda: jax.block_until_ready(model(*inputs)),
        "apply": lambda: jax.block_until_ready(model.apply(params, *inputs)),
        "vmap": lambda: [one_by_one(*inputs).block_until_ready()],
    }
    expected = contestants["onnxruntime"]()
    for contestant, run in contestants.items():
        check(f"{name}, {contestant}", run(), expected)
    first["error"] = check(f"{name}, fast", fast(*inputs), expected, tolerance=0.1)
    contestants["fast"] = lambda: jax.block_until_ready(fast(*inputs))
    return first | medians(contestants)


def gradient(name, batch):
    import jax
    import torch

    import opweave as ow
    from opweave_jax import lower

    inputs, module = zoo.inputs_for(name, batch), zoo.torch_module(name)
    model = lower(ow.load(zoo.onnx_file(name)))
    params = model.params
    ours = jax.jit(jax.grad(lambda params, *x: (model.apply(params, *x)[0] ** 2).mean()))

    def theirs():
        loss = module(*map(torch.from_numpy, inputs)).square().mean()
        return torch.autograd.grad(loss, list(module.parameters()))

    first = seconds(lambda: jax.block_until_ready(ours(params, *inputs)))
    check(f"{name}, gradient", [zoo.norm(ours(params, *inputs).values())], [zoo.norm(theirs())])
    contestants = {"torch": theirs, "ours": lambda: jax.block_until_ready(ours(params, *inputs))}
    return {"first": first} | medians(contestants)


def on_numpy(name):
    import tracemalloc

    import onnx
    from onnx.reference import ReferenceEvaluator
    from onnxscript import ir, optimizer

    import opweave as ow

    logging.disable(logging.WARNING)
    path, inputs = zoo.onnx_file(name), zoo.inputs_for(name, 1)
    graph, reference = ow.load(path), ReferenceEvaluator(onnx.load(path))
    feeds = dict(zip(reference.input_names, inputs, strict=True))
    check(f"{name}, evaluate", ow.evaluate(graph, *inputs), reference.run(None, feeds))
    contestants = {
        "reference": lambda: reference.run(None, feeds),
        "evaluate": lambda: ow.evaluate(graph, *inputs),
        "onnxscript": lambda: optimizer.optimize(ir.load(path)),
        "optimize": lambda: ow.optimize(ow.load(path)),
    }
    times = medians(contestants)
    tracemalloc.start()
    ow.evaluate(graph, *inputs)
    peak = tracemalloc.get_traced_memory()[1]
    return times | {"peak": peak, "live": largest_live_set(graph, inputs)}


def largest_live_set(graph, inputs):
    """The most bytes that intermediate values need at one time, in the graph's own order."""
    from opweave.runtime.schedule import schedule

    shapes = {value.name: x.shape for value, x in zip(graph.inputs, inputs, strict=True)}
    live, largest = {}, 0
    for node, _, dead, *_ in schedule(graph.with_input_shapes(shapes)).steps:
        live |= {value: value.shape.size * value.dtype.itemsize for value in node.outputs}
        largest = max(largest, sum(live.values()))
        for value in dead:
            live.pop(value, None)
    return largest


def print_forward(cases):
    timed = [(*case, in_fresh_process(forward, *case)) for case in cases]
    print_table(
        "Networks forward, in ms",
        [
            *("network", "batch", "onnxruntime", "OpenVINO", "direct", "`model(x)`"),
            *("speed / faster peer's", "speed / direct"),
        ],
        with_means(
            [
                *(name, batch),
                *(milliseconds(t[each]) for each in ("onnxruntime", "OpenVINO", "direct", "model")),
                min(t["onnxruntime"], t["OpenVINO"]) / t["model"],
                t["direct"] / t["model"],
            ]
            for name, batch, t in timed
        ),
    )
    print_table(
        "The other interfaces, in ms",
        [
            *("network", "batch", "`apply`", "`vmap`", '`"fast"`', "its speed-up"),
            *("its relative error", "load and first call", "its peak MB"),
        ],
        with_means(
            [
                *(name, batch),
                *(milliseconds(t[each]) for each in ("apply", "vmap", "fast")),
                t["model"] / t["fast"],
                *(f"{t['error']:.0e}", milliseconds(t["first"]), f"{t['memory']:.0f}"),
            ]
            for name, batch, t in timed
        ),
    )


def print_gradients(cases):
    timed = [(*case, in_fresh_process(gradient, *case)) for case in cases]
    print_table(
        "Weight gradients, in ms",
        ["network", "batch", "torch eager", "`jit(grad(apply))`", "speed / torch's", "first call"],
        with_means(
            [
                *(name, batch, milliseconds(t["torch"]), milliseconds(t["ours"])),
                *(t["torch"] / t["ours"], milliseconds(t["first"])),
            ]
            for name, batch, t in timed
        ),
    )


def print_on_numpy(names):
    timed = [(name, in_fresh_process(on_numpy, name)) for name in names]
    print_table(
        "On NumPy at batch 1, in ms",
        [
            *("network", "onnx.reference", "`evaluate`", "speed-up", "peak memory / live set"),
            *("onnxscript's load and optimize", "ours", "speed-up"),
        ],
        with_means(
            [
                *(name, milliseconds(t["reference"]), milliseconds(t["evaluate"])),
                *(t["reference"] / t["evaluate"], t["peak"] / t["live"]),
                *(milliseconds(t["onnxscript"]), milliseconds(t["optimize"])),
                t["onnxscript"] / t["optimize"],
            ]
            for name, t in timed
        ),
    )


def main(names=zoo.NAMES):
    for name in names:
        in_fresh_process(zoo.onnx_file, name)
    cases = [(name, batch) for name in names for batch in BATCHES]
    print_forward(cases)
    print_gradients(cases)
    print_on_numpy(names)
