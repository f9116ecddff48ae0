"""A table's columns, found by name and read as numbers in a chosen unit."""

from __future__ import annotations

import csv
import io
import re
import warnings
import zipfile
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from mcgpu.errors import InputError
from mcgpu.tabular import headings
from mcgpu.tabular.layout import MISSING, Layout, find_layout, is_number, split

MAX_BYTES = 2**30
_NUMBER_LIKE = re.compile(r"[-+−(\s]*[\d.,'\s]*\d\.?([eE][-+−]?\d+)?[-)%\s]*")
_BROKEN_ROW = re.compile(
    r'^(?:[^"\n]|"[^"\n]*")*+(?<![^,;\t\n])"[^"\n]*(?:\n[^"\n]*){1,5}"(?![^,;\t\n]).*', re.M
)


def read_table(path: str | PathLike[str], sheet: str | None = None) -> Table:
    """Read the block of numbers in a CSV, text or xlsx file, with the headings above it."""
    return Table.from_lines(read_lines(path, sheet), str(path))


def read_lines(path: str | PathLike[str], sheet: str | None = None) -> list[str]:
    """A file's lines. A worksheet gives its rows, with tabs between the cells."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path}: {'not a' if path.exists() else 'no such'} file")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than 1 GiB; split it into several files")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _worksheet_lines(path, sheet)
    if sheet is not None:
        raise InputError(f"{path} is not a workbook, so it has no sheet {sheet!r}")
    text = path.read_text(encoding="utf-8-sig", errors="replace").replace("\0", "")
    return _BROKEN_ROW.sub(_on_one_line, text).split("\n") if '"' in text else text.split("\n")


def _on_one_line(row: re.Match[str]) -> str:
    """A row with a line break inside a quoted cell, then empty lines to keep the numbering."""
    return row[0].replace("\n", " ") + "\n" * row[0].count("\n")


def _worksheet_lines(path: Path, sheet: str | None) -> list[str]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            sheets = pd.read_excel(path, None, header=None, dtype=str, na_filter=False)
    except (zipfile.BadZipFile, KeyError, ValueError):
        raise InputError(f"{path} is not a readable xlsx workbook") from None
    sheets = {name: cells.fillna("") for name, cells in sheets.items()}  # cells with errors
    texts = {
        name: cells.replace(r"\s+", " ", regex=True).to_csv(sep="\t", header=False, index=False)
        for name, cells in sheets.items()
    }
    if sheet is None:
        tables = [
            name
            for name, cells in sheets.items()
            if sum(any(map(is_number, row)) for row in cells.head(1000).to_numpy()) > 1
        ]
        if len(tables) > 1:
            raise InputError(f"{path} has numbers on the sheets {tables}; choose one as `sheet`")
        sheet = (tables or list(texts))[0]
    if sheet not in texts:
        raise InputError(f"{path} has no sheet {sheet!r}, only {list(texts)}")
    return texts[sheet].splitlines()


@dataclass(frozen=True)
class Table:
    """Columns are addressed by index; ``find`` and ``require`` give the index of a name."""

    source: str
    content: list[str]
    layout: Layout

    @classmethod
    def from_lines(cls, lines: list[str], source: str) -> Table:
        try:
            return cls(source, lines, find_layout(lines))
        except (InputError, csv.Error) as error:
            raise InputError(f"{source}: {error}") from None

    def __len__(self) -> int:
        return len(self.layout.rows)

    @property
    def lines(self) -> list[int]:
        """The line number of each row, from 1."""
        return [i + 1 for i in self.layout.rows]

    @property
    def preamble(self) -> list[str]:
        """Every line above the data."""
        return self.content[: self.layout.rows[0]]

    @property
    def names(self) -> list[str]:
        """Each column's heading as written, or an empty string."""
        return self._heading_rows[1]

    @property
    def groups(self) -> list[str]:
        """The row above the headings."""
        return self._heading_rows[0]

    @cached_property
    def keys(self) -> list[str]:
        """Each heading in one spelling, without its unit."""
        return [headings.key(headings.split_unit(name)[0]) for name in self.names]

    @cached_property
    def units(self) -> list[str]:
        """The unit that each column states, in its heading or below it."""
        pairs = zip(self.names, self._heading_rows[2], strict=True)
        return [headings.split_unit(name)[1] or below.strip("[]()- ") for name, below in pairs]

    def row(self, index: int) -> list[str]:
        return self._padded(split(self.content[self.layout.rows[index]], self.layout.separator))

    def headed_by_first_row(self) -> Table:
        """The same table, where the headings are numbers and were taken for data."""
        layout = replace(self.layout, rows=self.layout.rows[1:], headings=[self.row(0)])
        return replace(self, layout=layout)

    def find(self, *names: str) -> int | None:
        """The column with the first of ``names`` that is present, in any spelling."""
        for name in names:
            found = [i for i, written in enumerate(self.names) if written == name] or [
                i for i, key in enumerate(self.keys) if key and key == headings.key(name)
            ]
            if len(found) > 1:
                raise InputError(f"{self.source} has {len(found)} columns named {name!r}")
            if found:
                return found[0]
        return None

    def require(self, *names: str) -> int:
        column = self.find(*names)
        if column is None:
            present = ", ".join(name for name in self.names[:20] if name) or "none"
            raise InputError(f"{self.source} has no column {names[0]!r}; its headings: {present}")
        return column

    def is_numeric(self, column: int) -> bool:
        """Whether half of a column is meant as numbers, even ones that cannot be read."""
        cells = self._cells[column].dropna()
        if cells.dtype.kind in "fiu":
            return len(cells) > 0
        words = [cell for cell in map(str, cells[:1000]) if not MISSING.fullmatch(cell.strip())]
        return 2 * sum(bool(_NUMBER_LIKE.fullmatch(word)) for word in words) >= max(len(words), 1)

    def text(self, column: int) -> list[str]:
        """A column's cells as written."""
        return (
            self._parse(dtype=str, na_filter=False, usecols=[column])[column].str.strip().tolist()
        )

    def numbers(self, column: int, unit: str | None = None, gaps: bool = False) -> np.ndarray:
        """A column as floats, converted to ``unit`` if its heading states another.

        An empty cell, NaN, infinity or a spreadsheet's error is refused, or is NaN with ``gaps``.
        """
        cells = self._cells[column]
        if cells.dtype.kind in "fiu":
            values = cells.to_numpy(float, copy=True)
        else:
            values = np.array([self._number(row, column, c) for row, c in enumerate(cells)])
        absent = ~np.isfinite(values)
        if absent.any() and not gaps:
            raise InputError(f"{self._place(int(absent.argmax()), column)}: a number is missing")
        values[absent] = np.nan
        if unit is None or not self.units[column]:
            return values
        factor = headings.conversion(self.units[column], unit)
        if factor is None:
            raise InputError(
                f"{self.source}, column {self.names[column]!r}: "
                f"cannot convert {self.units[column]!r} to {unit}"
            )
        return values * factor

    def _number(self, row: int, column: int, cell: object) -> float:
        text, mark = str(cell).strip(), self.layout.decimal
        if MISSING.fullmatch(text):
            return np.nan
        if not is_number(text):
            raise InputError(f"{self._place(row, column)}: {text!r} is not a number")
        if ("," if mark == "." else ".") in text:
            raise InputError(
                f"{self._place(row, column)}: {text!r} is ambiguous, because other numbers "
                f"here mark decimals with {mark!r}"
            )
        return float(text.replace(",", ".").replace("−", "-"))

    def _place(self, row: int, column: int) -> str:
        name = self.names[column] or column + 1
        return f"{self.source}, line {self.lines[row]}, column {name!r}"

    def _padded(self, cells: list[str]) -> list[str]:
        return (cells + [""] * self.layout.width)[: self.layout.width]

    @cached_property
    def _heading_rows(self) -> list[list[str]]:
        """Groups, names and units."""
        rows = [self._padded(row) for row in [[], [], *self.layout.headings]]
        stated = [cell for cell in rows[-1] if cell]
        has_names = sum(map(bool, rows[-2])) > 1 or (self.layout.width == 1 and any(rows[-2]))
        if has_names and 2 * sum(map(headings.is_unit, stated)) >= len(stated):
            return rows[-3:]
        return [*rows[-2:], self._padded([])]

    @cached_property
    def _cells(self) -> pd.DataFrame:
        cells = self._parse(decimal=self.layout.decimal)
        surplus = cells.iloc[:, self.layout.width :].notna().any(axis=1).to_numpy()
        if surplus.any():
            line = self.lines[surplus.argmax()]
            raise InputError(f"{self.source}, line {line} has more columns than the rest")
        return cells

    def _parse(self, **options: object) -> pd.DataFrame:
        separator = self.layout.separator
        lines = [self.content[i].strip(" ") for i in self.layout.rows]
        if separator == ", ":
            lines, separator = [line.replace(", ", "\t") for line in lines], "\t"
        widest = max(self.layout.width, *(line.count(separator) + 1 for line in lines))
        try:  # under a first line of full width, pandas pads every shorter one
            cells = pd.read_csv(
                io.BytesIO("\n".join([separator.join(map(str, range(widest))), *lines]).encode()),
                sep=separator,
                skipinitialspace=True,
                low_memory=False,
                **options,
            )
        except pd.errors.ParserError:
            cells = pd.DataFrame()
        if len(cells) != len(self):
            raise InputError(f"{self.source}: a quotation mark is not closed on its line")
        return cells.rename(columns=int)
