"""The `opweave` command."""

import sys
from collections.abc import Sequence

import click
from rich.console import Console

from opweave.cli.commands import convert, explain, info, run
from opweave.cli.comparing import compare
from opweave.cli.conforming import conformance
from opweave.display.terminal import plain
from opweave.errors import Error
from opweave.limits import limited


@click.group(
    commands=[info, run, convert, compare, conformance, explain],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.option(
    "--limit",
    "limits",
    metavar="NAME=NUMBER",
    multiple=True,
    help="Change a limit on what a model file may ask for.",
)
@click.version_option(package_name="opweave", message="opweave %(version)s")
@click.pass_context
def opweave(context: click.Context, limits: Sequence[str]) -> None:
    """Inspect, run, convert and compare .tflite, .circle, .onnx and OpenVINO .xml models."""
    for setting in limits:
        name, _, number = setting.partition("=")
        try:
            value = int(number)
        except ValueError:
            raise click.UsageError(f"--limit takes NAME=NUMBER, not {setting!r}") from None
        context.with_resource(limited(**{name: value}))


def main() -> None:
    """Run a command. What is wrong with the user's files gets a message, not a traceback."""
    try:
        opweave(prog_name="opweave")
    except (Error, OSError) as error:
        message = str(error)
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}"
        Console(stderr=True).print("[red]Error:[/]", plain(message), soft_wrap=True)
        sys.exit(1)
