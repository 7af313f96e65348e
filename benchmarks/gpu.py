"""The three networks on a GPU, beside torch eager and a direct translation."""

import os

from benchmarks import zoo
from benchmarks.timing import (
    check,
    in_fresh_process,
    medians,
    milliseconds,
    print_table,
    seconds,
    with_means,
)

BATCHES = [1, 8, 64]
TOLERANCES = {"exact": 1e-3, "fast": 3e-2}


def on_torch(name, inputs, precision):
    """The forward pass and the weight gradient, in TF32 if and only if ours are."""
    import torch

    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision == "fast"
    module, tensors = zoo.torch_module(name).cuda(), [torch.from_numpy(x).cuda() for x in inputs]

    def finished(results):
        torch.cuda.synchronize()
        return results

    def gradient():
        loss = module(*tensors).square().mean()
        return finished(torch.autograd.grad(loss, list(module.parameters())))

    return torch.inference_mode()(lambda: finished([module(*tensors)])), gradient


def measure(name, batch, precision):
    import jax

    import opweave as ow
    from benchmarks.direct import translated
    from opweave_jax import lower

    inputs, graph = zoo.inputs_for(name, batch), ow.load(zoo.onnx_file(name))
    arrays, model = jax.device_put(inputs), lower(graph, precision=precision)
    params, direct = model.params, translated(graph, precision)
    slopes = jax.jit(jax.grad(lambda params, *x: (model.apply(params, *x)[0] ** 2).mean()))
    first = seconds(lambda: jax.block_until_ready(model(*arrays)))
    forward, gradient = on_torch(name, inputs, precision)
    contestants = {
        "torch": forward,
        "direct": lambda: [y.block_until_ready() for y in direct(*arrays)],
        "model": lambda: [y.block_until_ready() for y in model(*arrays)],
        "torch gradient": gradient,
        "gradient": lambda: jax.block_until_ready(slopes(params, *arrays)),
    }
    expected, tolerance = [y.cpu() for y in forward()], TOLERANCES[precision]
    for contestant in "direct", "model":
        check(f"{name}, {contestant}", contestants[contestant](), expected, tolerance)
    ours, theirs = contestants["gradient"]().values(), [each.cpu() for each in gradient()]
    check(f"{name}, gradient", [zoo.norm(ours)], [zoo.norm(theirs)], tolerance)
    return medians(contestants, rounds=2, budget=0.1) | {"first": first}


def row(name, batch, precision):
    t = in_fresh_process(measure, name, batch, precision)
    return [
        *(name, batch, *(milliseconds(t[each]) for each in ("torch", "direct", "model"))),
        t["torch"] / t["model"],
        *(milliseconds(t[each]) for each in ("torch gradient", "gradient")),
        *(t["torch gradient"] / t["gradient"], milliseconds(t["first"])),
    ]


def platform():
    import jax

    return jax.default_backend()


def main(names=zoo.NAMES):
    # JAX would otherwise take most of the memory, and leave torch none.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    if in_fresh_process(platform) != "gpu":
        print("\nJAX has no GPU to time.")
        return
    for name in names:
        in_fresh_process(zoo.onnx_file, name)
    for precision in TOLERANCES:
        print_table(
            f'Networks on a GPU with precision="{precision}", in ms',
            [
                *("network", "batch", "torch eager", "direct", "`model(x)`", "speed / torch's"),
                *("torch's gradient", "`jit(grad(apply))`", "speed / torch's", "first call"),
            ],
            with_means(row(name, batch, precision) for name in names for batch in BATCHES),
        )
