"""`opweave info`, `run`, `convert` and `explain`."""

from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np
from rich.console import Console

from opweave import display
from opweave.cli import options
from opweave.cli.arrays import read_inputs
from opweave.display.terminal import results_table, say, show
from opweave.errors import UnsupportedError
from opweave.formats import load, save
from opweave.formats.arrays import save_arrays
from opweave.kernels import HOST
from opweave.passes import optimize
from opweave.runtime.arguments import conformed, in_order
from opweave.runtime.backends import find_backend
from opweave.runtime.sampling import random_inputs


@click.command()
@options.model
@options.signature
@click.option("--nodes", is_flag=True, help="Print every node instead.")
def info(model: Path, signature: str | None, nodes: bool) -> None:
    """Show a model's inputs, outputs and ops."""
    graph = load(model, signature=signature)
    if nodes:
        say(graph)
    else:
        show(display.graph_summary(graph))


@click.command()
@options.model
@options.inputs
@click.option("--backend", metavar="NAME", default="numpy", help="numpy, jax, torch, or any other.")
@click.option("--output", metavar="FILE.npz", type=options.PATH, help="Save the outputs.")
@options.signature
@options.seed
def run(
    model: Path,
    inputs: Sequence[str],
    backend: str,
    output: Path | None,
    signature: str | None,
    seed: int,
) -> None:
    """Run a model. Inputs that are not given are random."""
    if output is not None and output.suffix.lower() != ".npz":
        raise click.BadParameter("its name must end in .npz", param_hint="'--output'")
    prepare = find_backend(backend)
    graph = load(model, signature=signature)
    given = read_inputs(graph, inputs)
    pairs = zip(graph.inputs, in_order(graph, [random_inputs(graph, seed, given)]), strict=True)
    arrays = [conformed(HOST, value, array) for value, array in pairs]
    try:
        results = prepare(graph)(*arrays)
    except NotImplementedError as error:
        raise UnsupportedError(f"{backend} refuses the model: {error}") from None
    named = {value.name: np.asarray(y) for value, y in zip(graph.outputs, results, strict=True)}
    if output is not None:
        save_arrays(output, named)
    show(results_table(named))
    if drawn := [repr(value.name) for value in graph.inputs if value.name not in given]:
        say(f"\nRandom samples stand in for {', '.join(drawn)}.")


@click.command()
@options.model
@click.argument("target", metavar="OUT.xml", type=options.PATH)
@click.option("--optimize", "optimizing", is_flag=True, help="Run the standard passes first.")
@options.signature
def convert(model: Path, target: Path, optimizing: bool, signature: str | None) -> None:
    """Save a model as OpenVINO IR.

    The weights go into a .bin file beside OUT.xml.
    """
    graph = load(model, signature=signature)
    save(optimize(graph) if optimizing else graph, target)


@click.command()
@click.argument("op")
def explain(op: str) -> None:
    """Show what an op means, and how the formats differ on it.

    OP is such as Gather, Gather-1, gather_nd or CONV_2D.
    """
    Console().print(display.explain(op))
