"""How long a model takes from its file to its first result, for every file in the corpus."""

import statistics

from benchmarks.forward import in_corpus, sample_inputs
from benchmarks.timing import in_fresh_process, milliseconds, print_table, seconds

_FORMATS = ".circle", ".onnx", ".tflite", ".xml"
_LISTED = 5


def measure(path):
    """None for a file that is refused, or that cannot run on random inputs of the least size."""
    import jax

    import opweave as ow
    from opweave_jax import lower

    jax.numpy.zeros(1).block_until_ready()
    try:
        inputs = sample_inputs(ow.load(path), 1)
        return seconds(lambda: jax.block_until_ready(lower(ow.load(path))(*inputs)))
    except ow.Error:
        return None


def main(paths=None):
    if not paths:
        files = (path for root in in_corpus([""]) for path in root.glob("*/*"))
        paths = sorted(path for path in files if path.suffix in _FORMATS)
    times = {path.stem: t for path in paths if (t := in_fresh_process(measure, path))}
    if times:
        slowest = sorted(times, key=times.get, reverse=True)[:_LISTED]
        rows = [[name, milliseconds(times[name])] for name in slowest]
        median = [f"median of {len(times)}", milliseconds(statistics.median(times.values()))]
        print_table("Load and first call, in ms", ["model", "time"], [*rows, median])
