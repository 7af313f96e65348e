"""The result of a conformance run: a matrix of ops by types, and the failures behind it."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from opweave.conformance.case import OpCase
from opweave.conformance.judging import Status
from opweave.conformance.pages import report_fragment, report_page
from opweave.errors import FormatError

KnownFailures: TypeAlias = str | os.PathLike[str] | Iterable[tuple[str, str, str]]
"""A file with lines such as `Gather-* i64 differs`, or such triples of patterns."""

_STATUSES: tuple[Status, ...] = ("pass", "differs", "crashed", "unsupported")
_TYPE_ORDER = "f64 f32 f16 bf16 i64 i32 i16 i8 u64 u32 u16 u8 boolean".split()  # noqa: SIM905


class Finding(NamedTuple):
    """A failure, shrunk."""

    status: Status
    message: str
    case: OpCase
    script: str
    """Python source that reproduces it."""


class Cell(NamedTuple):
    """How a backend did on one op in one type."""

    op: str
    dtype: str
    tolerance: float
    cases: int
    refusals: Sequence[str]
    """What the backend said of each case that it did not support."""
    findings: Sequence[Finding]
    """The first wrong answer, and the crash that ended the cell's run."""

    @property
    def status(self) -> Status:
        if self.findings:
            return self.findings[-1].status
        return "unsupported" if len(self.refusals) == self.cases else "pass"

    def stem(self, finding: Finding) -> str:
        """A name for a finding that is safe in a path or a link."""
        return re.sub(r"[^\w-]", "_", f"{self.op}_{self.dtype}_{finding.status}")


def read_known_failures(known: KnownFailures) -> list[tuple[str, ...]]:
    if not isinstance(known, str | os.PathLike):
        return list(known)
    patterns = []
    text = Path(known).read_text(encoding="utf-8-sig", errors="replace")
    for number, line in enumerate(text.splitlines(), 1):
        if words := line.partition("#")[0].split():
            if len(words) != 3 or words[2] not in ("differs", "crashed", "*"):
                raise FormatError(
                    f"{known}, line {number}: expected an op, a type, and differs, crashed or *, "
                    f"but found {line!r:.80}"
                )
            patterns.append(tuple(words))
    return patterns


@dataclass(frozen=True, repr=False)
class Report:
    """The result of `run`. `report["Gather-8", "i64"]` is one of its cells."""

    backend: str
    seed: int
    cells: Sequence[Cell]
    known: Sequence[tuple[str, ...]] = ()

    @property
    def failures(self) -> list[tuple[Cell, Finding]]:
        return [(cell, finding) for cell in self.cells for finding in cell.findings]

    @property
    def new_failures(self) -> list[tuple[Cell, Finding]]:
        return [pair for pair in self.failures if not self.is_known(*pair)]

    @property
    def ok(self) -> bool:
        """Whether every failure is a known one, and the backend took at least one case."""
        return not self.new_failures and any(c.status != "unsupported" for c in self.cells)

    def is_known(self, cell: Cell, finding: Finding) -> bool:
        facts = cell.op, cell.dtype, finding.status
        return any(all(map(fnmatchcase, facts, patterns)) for patterns in self.known)

    def is_excused(self, cell: Cell) -> bool:
        """Whether a cell fails, but only in known ways."""
        return bool(cell.findings) and all(self.is_known(cell, each) for each in cell.findings)

    def __getitem__(self, key: tuple[str, str]) -> Cell:
        return {(cell.op, cell.dtype): cell for cell in self.cells}[key]

    @property
    def dtypes(self) -> list[str]:
        return sorted({cell.dtype for cell in self.cells}, key=_TYPE_ORDER.index)

    def rows(self) -> dict[str, list[Cell | None]]:
        """For each op, its cell in each of `dtypes`, or None where it does not take the type."""
        cells, types = {(cell.op, cell.dtype): cell for cell in self.cells}, self.dtypes
        return {op: [cells.get((op, dtype)) for dtype in types] for op, _ in cells}

    @property
    def totals(self) -> dict[Status, int]:
        """How many cells have each status."""
        counts = Counter(cell.status for cell in self.cells)
        return {status: counts[status] for status in _STATUSES}

    def __repr__(self) -> str:
        totals = ", ".join(f"{count:,} {status}" for status, count in self.totals.items() if count)
        news = f"; {len(self.new_failures)} of {len(self.failures)} failures are new"
        return f"{self.backend}: {totals}{news if self.known else ''}"

    def to_json(self) -> str:
        def described(cell: Cell) -> dict[str, Any]:
            findings = [
                {
                    "status": each.status,
                    "known": self.is_known(cell, each),
                    "message": each.message,
                    "case": repr(each.case),
                    "script": f"failures/{cell.stem(each)}.py",
                }
                for each in cell.findings
            ]
            return {"status": cell.status, **cell._asdict(), "findings": findings}

        whole = {"backend": self.backend, "seed": self.seed, "ok": self.ok}
        return json.dumps(whole | {"cells": [described(cell) for cell in self.cells]}, indent=1)

    def to_html(self) -> str:
        """One page that needs no other file."""
        return report_page(self)

    def _repr_html_(self) -> str:
        return report_fragment(self)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write `report.json`, `report.html`, `failures.txt`, and scripts under `failures/`.

        `failures.txt` is in the form that `known` takes.
        """
        failures = self.failures
        listed = [f"{cell.op} {cell.dtype} {each.status}\n" for cell, each in failures]
        files = {"report.json": self.to_json(), "report.html": self.to_html()}
        files["failures.txt"] = "".join(listed)
        files |= {f"failures/{cell.stem(each)}.py": each.script for cell, each in failures}
        for name, text in files.items():
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8", errors="backslashreplace")
