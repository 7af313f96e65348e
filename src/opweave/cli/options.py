"""What several commands take."""

from pathlib import Path

import click

PATH = click.Path(path_type=Path, readable=False)
"""Unchecked, since the library says what is wrong with a file."""

model = click.argument("model", type=PATH)
signature = click.option(
    "--signature", metavar="NAME", help="The entry point of a TFLite file that has several."
)
inputs = click.option(
    "--input",
    "inputs",
    metavar="NAME=FILE.npy",
    multiple=True,
    help="An input, or a .npz file of several. Repeat it for others.",
)
seed = click.option(
    "--seed", metavar="N", type=click.IntRange(min=0), default=0, help="For other random numbers."
)
