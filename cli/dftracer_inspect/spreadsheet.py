"""Writes CSV and TSV in which a name stays text when a spreadsheet opens it."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable
from typing import IO

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?(e[+-]?[0-9]+)?")


def as_text(cell: str) -> str:
    """Puts an apostrophe before what a spreadsheet would run as a formula."""
    return "'" + cell if _FORMULA.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell) else cell


class _UnixLines:
    """Readers take a lone CR for a new row, and csv quotes it only if its rows end in one."""

    def __init__(self, file: IO[str]) -> None:
        self._file = file

    def write(self, row: str) -> None:
        self._file.write(row.removesuffix("\r\n") + "\n")


def write_rows(file: IO[str], rows: Iterable[Iterable[object]], delimiter: str = ",") -> None:
    csv.writer(_UnixLines(file), delimiter=delimiter).writerows(
        [as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
