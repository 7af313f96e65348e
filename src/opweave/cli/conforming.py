"""`opweave conformance`."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from opweave.cli import options
from opweave.display.accounts import find_op
from opweave.display.terminal import plain, say, show
from opweave.ir import Op

if TYPE_CHECKING:
    from opweave.conformance import Cell, Report

_MARKS = {
    "pass": (".", "green"),
    "differs": ("D", "bold yellow"),
    "crashed": ("C", "bold red"),
    "unsupported": ("-", "dim"),
}
_FAILURES_LISTED = 10


@click.command()
@click.option(
    "--backend", metavar="NAME", required=True, help="strict, torch, jax, openvino, or any other."
)
@click.option("--ops", metavar="Tile,Gather-8", multiple=True, help="All by default.")
@click.option("--dtypes", metavar="f32,i64", multiple=True, help="All by default.")
@options.seed
@click.option(
    "--examples", metavar="N", type=click.IntRange(min=1), default=100, help="Cases for each op."
)
@click.option(
    "--known", metavar="FILE", type=options.PATH, help="Failures that do not fail the run."
)
@click.option(
    "--output",
    metavar="FOLDER",
    type=click.Path(file_okay=False, path_type=Path),
    default="conformance-report",
    help="For the page, the JSON and the scripts.",
)
@click.option("--pedantic", is_flag=True, help="Also check what the specification leaves open.")
@click.option(
    "--timeout", metavar="SECONDS", type=float, default=30, help="After which a case has hung."
)
def conformance(
    backend: str,
    ops: Sequence[str],
    dtypes: Sequence[str],
    seed: int,
    examples: int,
    known: Path | None,
    output: Path,
    pedantic: bool,
    timeout: float,
) -> None:
    """Test a backend on every op and type.

    Exits with 1 if a failure is not a known one.
    """
    from opweave.conformance import run  # which the other commands need not wait for

    # Otherwise a new failure would fail one run, and be a known one in the next.
    if known is not None and known.resolve() == (output / "failures.txt").resolve():
        raise click.UsageError(f"this run overwrites {known}; give --known a copy of it")
    report = run(
        backend,
        [_as_selection(name) for name in _words(ops)] if ops else None,
        _words(dtypes) if dtypes else None,
        seed=seed,
        examples=examples,
        known=known or (),
        pedantic=pedantic,
        timeout=timeout,
        track=_with_progress,
    )
    report.save(output)
    show(_matrix(report))
    for cell, finding in report.new_failures[:_FAILURES_LISTED]:
        say(f"{cell.op} {cell.dtype}: {finding.message}")
    if unlisted := len(report.new_failures[_FAILURES_LISTED:]):
        say(f"... and {unlisted:,} more")
    if not report.ok and not report.failures:
        say(f"Nothing could be tested: {report.cells[0].refusals[0]}")
    say(f"{report}. See {output / 'report.html'}")
    sys.exit(0 if report.ok else 1)


def _words(lists: Sequence[str]) -> list[str]:
    return " ".join(lists).replace(",", " ").split()


def _as_selection(name: str) -> str:
    """From any spelling that `explain` takes. Without a version, it stands for all of them."""
    op = find_op(name)
    return op.label() if "-" in name else op.name


def _with_progress(ops: list[type[Op]]) -> Iterator[type[Op]]:
    from rich import progress  # slow to import

    console = Console(stderr=True)
    with progress.Progress(
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        "{task.description}",
        console=console,
        transient=True,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task("")
        for op in bar.track(ops, task_id=task):
            bar.update(task, description=op.label())
            yield op


def _matrix(report: "Report") -> Table:
    def mark(cell: "Cell | None") -> Text:
        if cell is None:
            return Text()
        letter, style = _MARKS[cell.status]
        return Text(letter.lower(), "dim") if report.is_excused(cell) else Text(letter, style)

    legend = "  ".join(f"{letter} {status}" for status, (letter, _) in _MARKS.items())
    matrix = Table(
        Column("op", overflow="fold"),
        *(Column(name[:4], justify="center", no_wrap=True) for name in report.dtypes),
        box=box.SIMPLE_HEAD,
        show_edge=False,
        padding=0,
        caption=f"{legend}  d, c known" if report.known else legend,
        min_width=len(legend),
    )
    for op, cells in report.rows().items():
        matrix.add_row(plain(op), *map(mark, cells))
    return matrix
