"""Where the numbers are in a text file: its separator, its block of data and its headings."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from mcgpu.errors import InputError

NUMBER = re.compile(r"[-+−]?(\d+(\.\d*|,\d+)?|[.,]\d+)([eE][-+−]?\d+)?")
MISSING = re.compile(r"|-+|n/?a|null|none|[-+]?(nan|inf|infinity|∞)|#[a-z/0]+[!?]?", re.I)

# In order of preference. A comma with a space separates numbers that have decimal commas.
_SEPARATORS = ("\t", ";", ",", ", ", " ")
_SAMPLED_LINES = 120
_SAMPLED_CHARACTERS = 2000


@dataclass(frozen=True)
class Layout:
    """How to read a file's lines. ``rows`` are the indices of those that hold data."""

    separator: str
    decimal: str
    rows: list[int]
    headings: list[list[str]]
    width: int


def split(line: str, separator: str) -> list[str]:
    """The cells of one line."""
    if separator == ", ":
        line, separator = line.replace(", ", "\t"), "\t"
    elif separator == " ":
        line = line.strip()
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell))


def find_layout(lines: list[str]) -> Layout:
    """Find the one block of numbers among titles, instrument settings and footers."""
    filled = [i for i, line in enumerate(lines) if line.strip(' \t,;"')]
    sampled = filled[:: len(filled) // _SAMPLED_LINES + 1] + filled[-1:]
    sample = [lines[i][:_SAMPLED_CHARACTERS] for i in sampled]
    separator = max(_SEPARATORS, key=lambda s: sum(_digits(split(x, s)) for x in sample if s in x))
    numeric = _numeric_columns([split(line, separator) for line in sample])
    if not numeric:
        raise InputError("no table of numbers found; save it as xlsx, or as UTF-8 CSV or text")

    def cells(position: int) -> list[str]:
        return split(lines[filled[position]], separator)

    def is_data(position: int) -> bool:
        return not lines[filled[position]].startswith("#") and _is_data(cells(position), numeric)

    positions = range(len(filled))
    first = next((p for p in positions if is_data(p)), None)
    if first is None:
        raise InputError("no table of numbers found outside comments")
    last = next(p for p in reversed(positions) if _count(cells(p)) >= min(2, len(numeric)))
    # Damaged rows at either end belong to the block, so that they are reported and not dropped.
    top = first
    while top > 0 and _is_damaged(cells(top - 1), numeric):
        top -= 1
    if top > 0 and _used(cells(top - 1)) > numeric[-1] and not _count(cells(top - 1)):
        first = top
    while last + 1 < len(filled) and filled[last + 1] == filled[last] + 1:
        if not _count(cells(last + 1)):
            break
        last += 1

    rows = [i for i in filled[first : last + 1] if not re.match(r"#(?![A-Z\d])", lines[i])]
    body = {i: split(lines[i], separator) for i in rows[:: len(rows) // 50 + 1]}
    width = max(_used(row) for row in body.values())
    headings = _headings([lines[i] for i in filled[max(first - 3, 0) : first]], separator, width)
    width = max([width, *(_used(row) for row in headings[-1:])])
    return Layout(separator, _decimal_mark(body, separator), rows, headings, width)


def _digits(cells: list[str]) -> int:
    """How much of a line reads as numbers, if it splits at all."""
    return sum(len(cell) for cell in cells if is_number(cell)) if len(cells) > 1 else 0


def _count(cells: list[str]) -> int:
    return sum(map(is_number, cells))


def _used(cells: list[str]) -> int:
    """The number of cells, less empty ones at the end."""
    return max((i + 1 for i, cell in enumerate(cells) if cell), default=0)


def _numeric_columns(sample: list[list[str]]) -> tuple[int, ...]:
    """The columns that hold numbers in the typical row."""
    weights: Counter[tuple[int, ...]] = Counter()
    for cells in reversed(sample):
        columns = tuple(i for i, cell in enumerate(cells) if is_number(cell))
        weights[columns] += len(columns) ** 2
    return weights.most_common(1)[0][0] if weights else ()


def _is_data(cells: list[str], numeric: tuple[int, ...]) -> bool:
    leads = len(cells) > numeric[0] and is_number(cells[numeric[0]])
    return leads and _count(cells) >= min(2, len(numeric))


def _is_damaged(cells: list[str], numeric: tuple[int, ...]) -> bool:
    """Whether a line is a row of data with a gap or a typing error, rather than a heading."""
    lead = cells[numeric[0]] if len(cells) > numeric[0] else "?"
    return bool(_count(cells) and (MISSING.fullmatch(lead) or re.search(r"\d", lead)))


def _headings(above: list[str], separator: str, width: int) -> list[list[str]]:
    """The lines just above the data that have a cell for each column."""
    headings: list[list[str]] = []
    for line in reversed(above):
        if separator == " ":
            line = re.sub(r"(?<=\w) (?=[(\[])", "", line.replace("\t", " "))
        cells = split(line.lstrip("# "), "," if separator == ", " else separator)
        if separator == " " and len(cells) != width:
            break
        if len(cells) < width:
            if len(cells) > 1 and not headings and not line.startswith("#"):
                raise InputError(
                    f"the heading {line.strip()!r} has {len(cells)} columns but the numbers have "
                    f"{width}; with decimal commas, separate columns by semicolons"
                )
            break
        if _used(cells) < min(2, width) and not headings:
            break
        headings.insert(0, cells)
    return headings


def _decimal_mark(body: dict[int, list[str]], separator: str) -> str:
    numbers = [(i, cell) for i, cells in body.items() for cell in cells if is_number(cell)]
    commas = [(i, cell) for i, cell in numbers if "," in cell]
    if len(commas) <= sum("." in cell for _, cell in numbers):
        return "."
    grouped = all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) for _, cell in commas)
    if grouped and separator != ";" and len(commas) < len(numbers):
        raise InputError(
            f"the comma in {commas[0][1]!r} on line {commas[0][0] + 1} may mark decimals or "
            "thousands; save the numbers with decimal points and without grouping"
        )
    return ","
