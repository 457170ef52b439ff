"""Results go to standard output, and all else to standard error.

Names and messages come from a database, so they pass through `text`, which leaves neither
markup nor a control character for a terminal to act on.
"""

import json
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.text import Text

from cdc_assets.cli.json_lines import emit, is_json
from cdc_assets.model.errors import Problem

_UNPRINTABLE = ("Cc", "Cf", "Cs", "Zl", "Zp")


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def printable(value: str, *, lines: bool = False) -> str:
    """With `lines`, line breaks are kept."""
    return "".join(
        ascii(letter)[1:-1]
        if unicodedata.category(letter) in _UNPRINTABLE and not (lines and letter == "\n")
        else letter
        for letter in value
    )


def text(value: str, style: str = "", *, lines: bool = False) -> Text:
    return Text.assemble((printable(value, lines=lines), style))


def problem_text(problem: Problem, subject: str = "") -> Text:
    cause = _about(subject, problem.message, "red")
    return Text.assemble(cause, "\n", text(problem.remedy, lines=True))


def warning_text(warning: str, subject: str = "") -> Text:
    return _about(subject, warning, "yellow")


def show(*parts: Text | str, indent: int = 0) -> None:
    _print(console(), parts, indent)


def note(*parts: Text | str) -> None:
    if is_json():
        whole = Text.assemble(*map(_as_text, parts))
        colours = {word for span in whole.spans for word in str(span.style).split()}
        level = "ERROR" if "red" in colours else "WARNING" if "yellow" in colours else "INFO"
        if whole.plain.strip():
            emit(level, "cdc_assets.cli", whole.plain)
    else:
        _print(console(stderr=True), parts, 0)


def is_animated() -> bool:
    """Whether standard error is a terminal on which something may move."""
    return not is_json() and console(stderr=True).is_interactive


def show_json(result: Any) -> None:
    print(json.dumps(result, indent=2), flush=True)


def aligned(rows: Sequence[Sequence[Text | str]], right: Collection[int] = ()) -> list[Text]:
    """One line for each row, in columns. Nothing is cut off or wrapped."""
    cells = [[_as_text(cell) for cell in row] for row in rows]
    widths = [max(cell.cell_len for cell in column) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        line = Text()
        for index, (cell, width) in enumerate(zip(row, widths, strict=True)):
            padding = " " * (width - cell.cell_len)
            line += Text.assemble(*((padding, cell) if index in right else (cell, padding)), "  ")
        line.rstrip()
        lines.append(line)
    return lines


@contextmanager
def spinner(message: str) -> Iterator[None]:
    """Shown on a terminal only."""
    if not is_animated():
        yield
        return
    with console(stderr=True).status(text(message), refresh_per_second=4):
        yield


def _about(subject: str, message: str, style: str) -> Text:
    is_named = not subject or message.startswith(f"{subject} ")
    heading = "" if is_named else text(f"{subject}: ", "bold")
    return Text.assemble(heading, text(message, style, lines=True))


def _as_text(part: Text | str) -> Text:
    return part if isinstance(part, Text) else text(part)


def _print(to: Console, parts: Sequence[Text | str], indent: int) -> None:
    # The terminal does the wrapping, so that a remedy's SQL can be pasted whole.
    for line in Text.assemble(*map(_as_text, parts)).split(allow_blank=True):
        to.print(Text(" " * indent) + line, soft_wrap=True)
