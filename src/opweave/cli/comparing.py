"""`opweave compare`."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click

from opweave.cli import options
from opweave.cli.arrays import read_inputs
from opweave.display.terminal import say, show, table
from opweave.formats import load


@click.command()
@options.model
@click.option(
    "--against",
    metavar="BACKEND",
    required=True,
    help="litert, litert:xnnpack, openvino, onnxruntime, or any other.",
)
@options.inputs
@click.option(
    "--tolerance",
    metavar="X",
    type=click.FloatRange(min=0),
    help="How far a float may be off, relative to its tensor's largest element.",
)
@click.option(
    "--steps",
    metavar="N",
    type=click.IntRange(min=0),
    default=0,
    help="How far an integer may be off.",
)
@click.option(
    "--cut", metavar="FOLDER", type=options.PATH, help="Save the first layer that differs."
)
@click.option("--all", "every", is_flag=True, help="List every tensor.")
@options.signature
@options.seed
def compare(
    model: Path,
    against: str,
    inputs: Sequence[str],
    tolerance: float | None,
    steps: int,
    cut: Path | None,
    every: bool,
    signature: str | None,
    seed: int,
) -> None:
    """Find the first tensor on which another runtime differs.

    Exits with 1 if there is one. Inputs that are not given are random.
    """
    from opweave import conformance  # which the other commands need not wait for

    given = read_inputs(load(model, signature=signature), inputs) if inputs else {}
    result = conformance.compare(
        model, against, given, tolerance=tolerance, steps=steps, seed=seed, signature=signature
    )
    if every or not result.agrees:
        layers = result.layers if every else result.excerpt()
        show(table(result.headings, (layer.row() for layer in layers)))
        say("")
    say(result)
    if cut is not None and not result.agrees:
        say(f"To reproduce it, run {result.cut(cut)}")
    sys.exit(0 if result.agrees else 1)
