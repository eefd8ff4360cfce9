"""Any table as lines of cells under a header, whatever the separator, quoting or container.

A row stays one string, so that the numbers of a large table never become Python objects.
"""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import methodcaller
from statistics import median_low

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from genesieve._messages import InputError, alternatives, arg, listing
from genesieve.io._text import WORKBOOK, File
from genesieve.io._vocabulary import key, tidy

HELD = "\x1f"  # stands for the separator within a cell
_SEPARATORS = "\t;,|"  # of two that give the same cells, the later is likelier to be in one
_SPACED_NUMBERS = re.compile(r"\S+( +([-+.\deE]+|NA|nan|null))+")
_HEAD = 200  # lines that tell the separator and the header


@dataclass(frozen=True, eq=False)
class Table:
    """The lines that are not blank, unquoted, with their numbers in the file."""

    file: File
    separator: str
    lines: list[str]
    numbers: list[int]
    header: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.lines)

    def row(self, i: int) -> list[str]:
        """Return the cells of a row, at least as many as the header has."""
        cells = self.lines[i].split(self.separator)
        return self._tidied(cells + [""] * (len(self.header) - len(cells)))

    def column(self, j: int) -> list[str]:
        """Return the cells of a column."""
        if j == 0:
            return self._first_column.copy()
        starts = map(methodcaller("split", self.separator, j + 1), self.lines)
        return self._tidied([cells[j] if len(cells) > j else "" for cells in starts])

    @cached_property
    def _first_column(self) -> list[str]:
        return self._tidied([line.partition(self.separator)[0] for line in self.lines])

    def _tidied(self, cells: list[str]) -> list[str]:
        if (text := "".join(cells)).isascii() and HELD not in text:
            return list(map(str.strip, cells))
        return [tidy(cell.replace(HELD, self.separator)) for cell in cells]

    def named_columns(self) -> list[tuple[str, Sequence[str]]]:
        """Return every column that has a name or a value, with its name."""
        columns = zip(*map(self.row, range(len(self))), strict=False)
        return [pair for pair in zip(self.header, columns, strict=False) if pair[0] or any(pair[1])]

    def take(self, rows: Sequence[int]) -> "Table":
        """Keep some rows."""
        if rows == range(len(self)):
            return self
        lines, numbers = [self.lines[i] for i in rows], [self.numbers[i] for i in rows]
        return replace(self, lines=lines, numbers=numbers)

    def position(self, name: str, argument: str) -> int:
        """Find the column that the user's `argument` names, in any letter case."""
        for spell in (str, key):
            found = [j for j, text in enumerate(self.header) if spell(text) == spell(str(name))]
            if len(found) > 1:
                raise self.file.error(f"several columns are called {name!r}. Rename all but one.")
            if found:
                return found[0]
        hint = alternatives(name, filter(None, self.header))
        raise self.file.error(f"{arg(argument)} names {name!r}, which is not a column. {hint}")

    def error(self, i: int, problem: str, *remedies: str) -> InputError:
        """Describe a fault of a row."""
        return self.file.error(problem, *remedies, line=self.numbers[i])

    def without_long_rows(self) -> "Table":
        """Return the table, unless a row has values beyond the header."""
        width = len(self.header)
        for i, line in enumerate(self.lines):
            if line.count(self.separator) >= width and (found := extent(self.row(i))) > width:
                problem = f"this row has {found:,} cells but the header names {width:,}."
                raise self.error(i, problem, "Name every column; quote cells with the separator.")
        return self


def read_rows(file: File, content: bytearray | pd.DataFrame, separator: str = "") -> Table:
    """Split the content of a file, or a data frame, into rows."""
    if isinstance(content, pd.DataFrame):
        cells = content.astype(object).where(content.notna(), "").to_numpy().tolist()
        lines, separator = [_joined(row, "\t") for row in [list(content.columns), *cells]], "\t"
    elif content.startswith(WORKBOOK):
        lines, separator = [_joined(row, "\t") for row in _worksheet(file, content)], "\t"
    else:
        lines = file.lines(content)
        separator = separator or _separator(lines[:_HEAD])
        if separator == " " or b'"' in content:
            _unquote(file, lines, separator)
    blank = f" \t\n\u00a0{separator}"
    numbers = [number for number, line in enumerate(lines, 1) if line.lstrip(blank)]
    if not numbers:
        raise file.error("the file is empty.")
    return Table(file, separator, [lines[number - 1] for number in numbers], numbers)


def _joined(cells: Iterable[object], separator: str) -> str:
    """Spell a row. A workbook holds the ID 7157 as the float 7157.0."""
    texts = (str(cell).removesuffix(".0" if isinstance(cell, float) else "") for cell in cells)
    return separator.join([text.replace(separator, HELD) for text in texts])


def _worksheet(file: File, content: bytearray) -> Sequence[Sequence[object]]:
    """Read the worksheet that is named, or else the only visible one that holds a table."""
    try:
        if content.startswith(b"PK"):
            file.require_room(
                sum(p.file_size for p in zipfile.ZipFile(io.BytesIO(content)).filelist)
            )
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if file.worksheet not in (None, *book.sheet_names):
            hint = alternatives(file.worksheet, book.sheet_names)
            raise file.error(f"there is no such worksheet. {hint}")
        plain = (SheetVisibleEnum.Visible, SheetTypeEnum.WorkSheet)
        names = [
            sheet.name for sheet in book.sheets_metadata if (sheet.visible, sheet.typ) == plain
        ]
        names = [file.worksheet] if file.worksheet else names
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    except (CalamineError, zipfile.BadZipFile) as error:
        remedy = "Unpack it if it is a zip archive, or else save it again."
        raise file.error(f"this workbook cannot be opened ({error}).", remedy) from None
    used = [sheet for sheet in sheets if sheet.height]
    tables = [sheet for sheet in used if min(sheet.height, sheet.width) > 1] or used
    if len(tables) > 1:
        raise file.error(
            f"several worksheets could be meant: {listing((sheet.name for sheet in tables), 12)}. "
            f"Name one after the path, as in '{file}::{tables[0].name}'."
        )
    return tables[0].to_python(skip_empty_area=False) if tables else []


def _separator(head: list[str]) -> str:
    """Choose the separator that splits the most lines into the same number of cells."""
    lines = [line for line in head if line.strip() and not line.startswith("# ")] or head
    lines = [re.sub(r'"[^"]*"', "x", line) for line in lines[: 2**18 // (len(lines[-1]) + 1) + 9]]

    def agreement(separator: str) -> float:
        counts = Counter(line.count(separator) for line in lines)
        usual = max(counts, key=lambda count: (count > 0, counts[count]))
        # R writes a header that is one cell short.
        return counts[usual] + 0.5 * (usual > 1 and usual - 1 in counts) if usual else 0

    best = max(_SEPARATORS, key=lambda mark: (agreement(mark), lines[-1].count(mark)))
    # Names hold spaces too, so these separate only where nothing else could.
    split, spaced = sum(best in line for line in lines), agreement(" ")
    numbers = _SPACED_NUMBERS.fullmatch(lines[-1]) and spaced >= agreement(best)
    return " " if spaced > len(lines) / 2 and (numbers or spaced >= 2 * split) else best


def _unquote(file: File, lines: list[str], separator: str) -> None:
    """Rewrite `lines` without quoting. A cell that spans lines leaves the later ones empty."""

    def width(line: str) -> int:
        return re.sub(r'"[^"]*"', "", line).count(separator)

    quoted_name = re.compile(f'"[^"{separator}]*"[{separator}]')  # as R begins each row
    usual = median_low(map(width, [line for line in lines[:20] if line] or [""]))
    for i, line in enumerate(lines):
        if '"' not in line and separator != " ":
            continue
        name = separator != " " and quoted_name.match(line)
        if name and line.find('"', name.end()) < 0:
            lines[i] = line.replace('"', "", 2)
            continue
        # The csv module is slow, so it sees only the quoted start of a line that closes its quotes.
        cut = -1 if line.count('"') % 2 else line.find(separator, line.rfind('"') + 1)
        start, rest = (line, "") if cut < 0 else (line[:cut], line[cut:])
        if separator == " ":
            start, rest = start.strip(), "".join(f" {cell}" for cell in rest.split())
            start, rest = (start, rest) if start else (rest[1:], "")
        source = [start] + ([f"\n{text}" for text in lines[i + 1 : i + _HEAD]] if cut < 0 else [])
        reader = csv.reader([*source, "\0"], delimiter=separator, skipinitialspace=True)
        try:
            cells = next(reader)
        except csv.Error:  # a cell of over 128 KiB
            cells = ["\0"]
        taken = lines[i + 1 : i + reader.line_num]
        swallows = width(line) >= usual and any(text and width(text) == usual for text in taken)
        if swallows and separator == "\t":  # no cell holds tabs, so the mark is a stray one
            lines[i] = line.replace('"', "")
        elif (swallows and width(line) == usual > 0) or "\0" in "".join(cells[-1:]):
            problem = 'a quotation mark (") is not closed in its row. Remove or close it.'
            raise file.error(problem, line=i + 1)
        else:
            lines[i : i + 1 + len(taken)] = [_joined(cells, separator) + rest] + [""] * len(taken)


def find_table(
    rows: Table,
    is_header: Callable[[list[str]], bool],
    is_data: Callable[[list[str]], bool] = lambda cells: False,
) -> Table:
    """Split rows into a header and a body, below any titles and comments.

    The header is the first row that `is_header` recognises among those about as full as the
    body's, or else the first full row that is not data.
    """
    mark = rows.separator
    while rows.lines[len(rows) // 2][0] == mark:  # an empty column on the left, but for titles
        last = max((i for i, line in enumerate(rows.lines) if line[0] != mark), default=-1)
        if last >= len(rows) / 2 or any(_filled(rows.row(i)) > 1 for i in range(last + 1)):
            break
        rows = rows.take(range(last + 1, len(rows)))
        rows = replace(rows, lines=[line[1:] for line in rows.lines])
    n_head = min(len(rows), _HEAD, 2**15 // len(rows.lines[len(rows) // 2]) + 20)
    n_head += next(i for i, line in enumerate([*rows.lines[:_HEAD], " "]) if line[0] != "#")
    head = [rows.row(i) for i in range(min(n_head, len(rows)))]
    body = [cells for cells in head[len(head) // 2 :] if not _is_comment(cells)] or head
    usual = max(median_low(map(_filled, body)), min(2, max(map(_filled, head))))

    data = (i for i, cells in enumerate(head) if _filled(cells) >= min(usual, 3) and is_data(cells))
    above = range(next(data, len(head)))
    usable = [i for i in above if not head[i][0].startswith("# ") or is_header(head[i])]
    nearly = [i for i in usable if _filled(head[i]) >= usual - 1]
    known = [i for i in nearly if is_header(head[i])]
    full = [i for i in nearly if _filled(head[i]) >= usual]
    # A title can be a known word too, so one that is a cell short yields to a full row.
    choices = [i for i in known if i in full] or (known if usual > 2 else []) or full or nearly[-1:]
    if not choices:
        raise rows.file.error(
            "there is no header above the values. Add a row that names the columns. If their "
            "names are numbers, call the first column 'gene' or 'sample'."
        )
    at, titles = choices[0], rows.lines[choices[0]]
    header = [head[at][0].removeprefix("#").strip(), *head[at][1 : extent(head[at])]]
    below = [
        i
        for i, line in enumerate(rows.lines)
        if i > at and line != titles and not (line[0] == "#" and _is_comment(rows.row(i)))
    ]
    if not below:
        raise rows.file.error("there is a header but no rows below it.")
    # R's write.table omits the corner. After a name such as "gene", the last may be missing.
    body = [rows.row(i) for i in below[:20]]
    longer = sum(extent(cells) == len(header) + 1 for cells in body) > 0.9 * len(body)
    numbered = (
        c[0].isdigit() or any(cell and c[0].startswith(cell) for cell in c[1:]) for c in body
    )
    if header[0] and longer and (not is_header(header[:1]) or all(numbered)):
        header = ["", *header]
    return replace(rows.take(below), header=header)


def are_row_numbers(cells: Sequence[str]) -> bool:
    """Whether a column counts the rows, from 0 as pandas does or from 1 as R does."""
    return any(all(cell == str(i) for i, cell in enumerate(cells, first)) for first in (0, 1))


def extent(cells: list[str]) -> int:
    """Count the cells up to the last that holds text."""
    return next((j for j in range(len(cells), 0, -1) if cells[j - 1]), 0)


def _filled(cells: list[str]) -> int:
    """Count the cells that hold text, and the corner, which a header may leave empty."""
    return len(cells) - cells[1:].count("")


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("# ") or (cells[0].startswith("#") and _filled(cells) == 1)
