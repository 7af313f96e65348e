"""`opweave compare`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from opweave.cli.arrays import read_inputs
from opweave.display.terminal import plain, table
from opweave.formats import load


def compare(
    model: Annotated[Path, typer.Argument(help="The model file.", show_default=False)],
    against: Annotated[
        str, typer.Option(help="litert, litert:xnnpack, openvino, onnxruntime, or any backend.")
    ],
    inputs: Annotated[
        list[str] | None,
        typer.Option(
            "--input", metavar="NAME=FILE.npy", help="An input, or a .npz file of several."
        ),
    ] = None,
    tolerance: Annotated[
        float | None, typer.Option(min=0, help="For floats, relative to a tensor's largest.")
    ] = None,
    steps: Annotated[int, typer.Option(min=0, help="How far integers may be off.")] = 0,
    cut: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Save the first layer that differs.")
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="List every tensor.")] = False,
    signature: Annotated[
        str | None, typer.Option(help="The entry point of a TFLite file that has several.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="For the inputs that are not given.")] = 0,
) -> None:
    """Find the first tensor on which another runtime differs. Exits with 1 if there is one."""
    from opweave import conformance  # which the other commands need not wait for

    given = read_inputs(load(model, signature=signature), inputs) if inputs else {}
    result = conformance.compare(
        model, against, given, tolerance=tolerance, steps=steps, seed=seed, signature=signature
    )
    console = Console()
    if every or not result.agrees:
        layers = result.layers if every else result.excerpt()
        console.print(table(result.headings, (layer.row() for layer in layers)), "")
    console.print(plain(result), soft_wrap=True)
    if cut is not None and not result.agrees:
        console.print(plain(f"To reproduce it, run {result.cut(cut)}"), soft_wrap=True)
    raise typer.Exit(0 if result.agrees else 1)
