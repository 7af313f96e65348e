"""Run some suites of the benchmark, or all of them."""

import argparse
import importlib
from pathlib import Path

ON_FILES = ["loading", "first_calls", "forward", "quantized"]
SUITES = ["startup", *ON_FILES, "networks", "gpu", "indexing", "ops", "graphs"]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}")
parser.add_argument(
    "--models", nargs="+", type=Path, help=f"your own files, for {', '.join(ON_FILES)}"
)
parser.add_argument("--batch", type=int, default=1, help="the size given to an open first axis")

if __name__ == "__main__":
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"there is no suite {min(unknown)!r}")
    for suite in arguments.suites or SUITES:
        module = importlib.import_module(f"benchmarks.{suite}")
        if suite == "forward":
            module.main(arguments.models, arguments.batch)
        elif suite in ON_FILES:
            module.main(arguments.models)
        else:
            module.main()
