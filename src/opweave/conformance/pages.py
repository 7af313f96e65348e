"""Reports and comparisons as HTML."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element

from opweave.markup import document, fragment, one_line, tag

if TYPE_CHECKING:
    from opweave.conformance.comparison import Comparison
    from opweave.conformance.report import Cell, Finding, Report

_FINDINGS_IN_A_NOTEBOOK = 5

# Tints are translucent and text keeps its colour, so that any notebook theme will do.
_STYLE = """
.opweave-report { font: 14px/1.5 system-ui, sans-serif }
.opweave-report p { margin: .4em 0 }
.opweave-report .scroll { overflow-x: auto; margin: .8em 0 }
.opweave-report table { border-collapse: separate; border-spacing: 2px; font-size: 12px }
.opweave-report tr { background: none !important }
.opweave-report th, .opweave-report td { padding: 2px 8px; border-radius: 3px; text-align: center }
.opweave-report th { font-weight: 600 }
.opweave-report th:first-child, .opweave-report .text { text-align: left }
.opweave-report .text:first-child { overflow-wrap: anywhere; min-width: 12em }
.opweave-report a { color: inherit }
.opweave-report .pass, .opweave-report .agrees { background: #2da44e30 }
.opweave-report .differs, .opweave-report .born { background: #f0883e80; font-weight: 600 }
.opweave-report .inherited, .opweave-report .fused { background: #d4a72c38 }
.opweave-report .crashed { background: #e5393599; font-weight: 600 }
.opweave-report .unsupported { background: #8884 }
.opweave-report .known { font-weight: 400; font-style: italic; opacity: .7 }
.opweave-report .legend span { padding: 2px 8px; border-radius: 3px; margin-right: 4px }
.opweave-report pre {
  background: #8882; padding: 8px 12px; border-radius: 4px; overflow-x: auto; font-size: 12px
}
.opweave-report summary { cursor: pointer }
"""

_PAGE_STYLE = """
body { margin: 2em auto; padding: 0 1em; max-width: 78em }
h1 { font-size: 1.6em }
h2 { font-size: 1.2em; margin-top: 2em }
h3 { font-size: 1em; margin: 0 }
body .opweave-report .scroll { overflow-x: visible }
thead th { position: sticky; top: 0; background: Canvas; z-index: 1 }
body .opweave-report table { table-layout: fixed; width: 0 }
body .opweave-report td, body .opweave-report th { padding: 2px 0; width: 6.5em }
body .opweave-report th:first-child { width: 14em; overflow-wrap: anywhere }
section { border-top: 1px solid #8884; padding: .8em .5em; overflow-wrap: anywhere }
section:target { background: #d4a72c20 }
"""


def report_page(report: "Report") -> str:
    """The matrix, with links to every failure."""
    title = f"Conformance of {report.backend}"
    findings = [_section(report, *pair) for pair in report.failures]
    heading = [tag("h2", f"Failures: {len(findings):,}")] if findings else []
    body = _styled(tag("h1", title), *_matrix(report, linked=True), *heading, *findings)
    return document(title, body, _PAGE_STYLE)


def report_fragment(report: "Report") -> str:
    """The matrix and the first few failures."""
    findings = (_section(report, *pair) for pair in report.failures[:_FINDINGS_IN_A_NOTEBOOK])
    return _styled(*_matrix(report, linked=False), *findings)


def comparison_fragment(comparison: "Comparison") -> str:
    """The verdict, and the layers that bear on it."""
    shown, total = comparison.excerpt(), len(comparison.layers)
    rows = [
        [
            tag("td", one_line(text), class_=text if heading == "verdict" else "text")
            for heading, text in zip(comparison.headings, layer.row(), strict=True)
        ]
        for layer in shown
    ]
    lines = [tag("p", line) for line in repr(comparison).splitlines()]
    rest = [tag("p", f"{len(shown)} of {total} tensors are shown.")] if len(shown) < total else []
    return _styled(*lines, _table(comparison.headings, rows), *rest)


def _styled(*parts: Element) -> str:
    return fragment(tag("style", _STYLE), tag("div", *parts, class_="opweave-report"))


def _table(headings: Sequence[str], rows: Iterable[Iterable[Element]]) -> Element:
    head = tag("thead", tag("tr", *(tag("th", each) for each in headings)))
    body = tag("tbody", *(tag("tr", *row) for row in rows))
    return tag("div", tag("table", head, body), class_="scroll")


def _matrix(report: "Report", linked: bool) -> list[Element]:
    legend = [tag("span", f"{n:,} {status}", class_=status) for status, n in report.totals.items()]
    rows = [
        [tag("th", op), *(_box(report, cell, linked) for cell in cells)]
        for op, cells in report.rows().items()
    ]
    cases = sum(cell.cases for cell in report.cells)
    notes = [
        f"{cases:,} cases of {len(rows)} ops on {report.backend}, from seed {report.seed}.",
        "A blank means that the op does not take the type.",
    ]
    if any(map(_is_starred, report.cells)):
        notes.append("A star means that some cases were refused.")
    if report.known:
        notes.append(f"Known failures are in italics; {len(report.new_failures)} are new.")
    return [
        tag("p", *legend, class_="legend"),
        tag("p", " ".join(notes)),
        _table(["op", *report.dtypes], rows),
    ]


def _is_starred(cell: "Cell") -> bool:
    return cell.status == "pass" and bool(cell.refusals)


def _box(report: "Report", cell: "Cell | None", linked: bool) -> Element:
    if cell is None:
        return tag("td")
    content: Element | str = f"{cell.status}*" if _is_starred(cell) else cell.status
    if linked and cell.findings:
        content = tag("a", content, href=f"#{cell.stem(cell.findings[-1])}")
    messages = [each.message for each in cell.findings] or cell.refusals[:1]
    hint = "\n".join([f"{cell.cases} cases, tolerance {cell.tolerance:g}", *messages])
    look = f"{cell.status} known" if report.is_excused(cell) else cell.status
    return tag("td", content, class_=look, title=hint)


def _section(report: "Report", cell: "Cell", finding: "Finding") -> Element:
    known = " (known)" if report.is_known(cell, finding) else ""
    return tag(
        "section",
        tag("h3", f"{cell.op} in {cell.dtype}: {finding.status}{known}"),
        tag("p", finding.message),
        tag("pre", repr(finding.case)),
        tag("details", tag("summary", "Script that reproduces it"), tag("pre", finding.script)),
        id=cell.stem(finding),
    )
