"""Pages and tables for the terminal. All of it is plain text, since names come from model files."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich import box
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from opweave.display import page
from opweave.ir import TensorType, dtypes
from opweave.markup import one_line, printable

_FIRST_FEW = 4
_ENDLESS = 10_000


def plain(text: object) -> Text:
    """Text in which neither markup nor a terminal's control characters have any effect."""
    return Text(printable(text))


def say(text: object) -> None:
    """Print plain text, and leave it to the terminal to wrap it."""
    Console().print(plain(text), soft_wrap=True)


def show(renderable: RenderableType) -> None:
    """Print tables. In a file or a pipe no name is folded, so that a search finds it."""
    console = Console()
    if not console.is_terminal:
        console.width = _ENDLESS
    console.print(renderable)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    columns = (Column(plain(heading), overflow="fold") for heading in headings)
    result = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        result.add_row(*(Text(one_line(cell)) for cell in row))
    return result


def rendered(blocks: Iterable[page.Block]) -> Group:
    """The blocks of a page, with an empty line between each two."""
    spaced = [part for block in blocks for part in (Text(), _rendered(block))]
    return Group(*spaced[1:])


def _rendered(block: page.Block) -> RenderableType:
    match block:
        case page.Heading(text):
            return Text(printable(text), style="bold")
        case page.Prose() | str():
            return plain(block)
        case page.Table(headings, rows):
            return table(headings, rows)
    return Padding(plain(block.text), (0, 0, 0, 2), expand=False)


def as_text(renderable: RenderableType) -> str:
    console = Console(width=120, color_system=None, force_jupyter=False)
    with console.capture() as capture:
        console.print(renderable)
    return "\n".join(line.rstrip() for line in capture.get().splitlines())


def results_table(results: Mapping[str, NDArray[Any]]) -> Table:
    """Each array's type, range and first few elements."""
    rows = (
        [name, TensorType(array.dtype, array.shape), *_figures(array)]
        for name, array in results.items()
    )
    return table(["output", "type", "min", "mean", "max", "values"], rows)


def _figures(array: NDArray[Any]) -> list[str]:
    if not array.size:
        return []
    # An index or a token is no use unless it has all of its digits.
    is_float = dtypes.is_float(array.dtype)
    numbers = array.astype(np.float64) if is_float else array
    with np.errstate(all="ignore"):
        mean = f"{array.astype(np.float64).mean():.4g}"
    elements = numbers.min(), numbers.max(), *numbers.flat[:_FIRST_FEW]
    least, greatest, *first = (f"{x:.4g}" if is_float else str(x) for x in elements)
    return [least, mean, greatest, " ".join([*first, "..."] if array.size > _FIRST_FEW else first)]
