"""Numbers as people write them: decimal commas, grouped thousands, and words for "missing"."""

import math
import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from pyarrow import compute

from genesieve._core.types import Floats, Ints
from genesieve._messages import InputError, arg
from genesieve.io._table import HELD, Table
from genesieve.io._vocabulary import POOL

_MISSING = frozenset(["", "na", "nan", "n/a", "#n/a", "<na>", "null"])
_SWAP_MARKS = str.maketrans(",.", ".,")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([,'’\s]\d{3})+(\.\d*)?")
_NUMBER_LIKE = re.compile(r"[<>≤≥~(=]?\s*[-+−]?[.,]?\d[\d.,'’\s]*([eE][-+−]?\d+)?([-)%*]|\s\D+)?")
_BLOCK_CELLS = 2**16


def is_missing(cell: str) -> bool:
    """Whether a cell says that there is no value."""
    return cell.lower() in _MISSING


def is_number_like(cell: str) -> bool:
    """Whether a cell is meant as a number, even if it cannot be read as one (``<0.5``)."""
    return bool(_NUMBER_LIKE.fullmatch(cell)) or cell.lower().lstrip("-") == "inf"


def to_number(cell: str, decimal: str | None) -> float | None:
    """Read a cell, or give `None`. Without a known `decimal` mark, ``1,234`` cannot be read."""
    text = cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("−", "-")
    text = text.translate(_SWAP_MARKS) if decimal == "," else text
    if _GROUPED.fullmatch(text) and (decimal or "," not in text):
        text = re.sub(r"[,'’\s]", "", text)
    try:
        return None if "_" in text else float(text)
    except ValueError:
        return math.nan if is_missing(text) else None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the mark that most of the telling cells need: ``2,5`` tells, ``1,234`` does not."""
    votes = {".": 0, ",": 0}
    for cell in (cell for cell in cells if "," in cell or "." in cell):
        if len(fitting := [mark for mark in votes if to_number(cell, mark) is not None]) == 1:
            votes[fitting[0]] += 1
        if 100 in votes.values():
            break
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def settle_decimal(table: Table, positions: list[int]) -> str | None:
    """Tell the decimal mark from a sample of the cells. With `None`, a comma is a fault."""
    rows = range(0, len(table), max(1, len(table) * len(positions) // 3000))
    sample = {i: table.row(i) for i in rows}
    if mark := decimal_mark(cells[j] for cells in sample.values() for j in positions):
        return mark
    # Each mark has three digits after it. If it groups thousands, smaller numbers stand bare.
    marked = [(i, j) for i in rows for j in positions if not sample[i][j].isalnum()]
    marked = [(i, j) for i, j in marked if re.search(r"\d[.,]\d", sample[i][j])]
    among = {j for _, j in marked} if len(marked) >= 10 else positions * bool(marked)
    bare = any(re.fullmatch(r"\d\d\d?", cells[j]) for cells in sample.values() for j in among)
    if marked and not bare and "," in sample[marked[0][0]][marked[0][1]]:
        return "," if len(marked) >= 10 else None
    if bare and not table.file.suffix.startswith((".xls", ".ods")):
        raise fault(table, *marked[0], None)
    return None


def read_numbers(
    table: Table, positions: list[int], decimal: str | None, out: Floats
) -> dict[int, list[int]]:
    """Fill `out`. Return the rows whose cell is no number, and so NaN, by column of `out`."""
    faults: dict[int, list[int]] = {}
    at, height = np.array(positions), max(1, _BLOCK_CELLS // len(table.header))
    for start in range(0, len(table), height):
        rows = range(start, min(start + height, len(table)))
        try:
            out[start : rows.stop] = _read_plain(table, rows, at, decimal)
        except (ValueError, IndexError):  # grouped thousands, a rare word for "missing", a fault
            table.take(rows).without_long_rows()
            for i, cells in zip(rows, map(table.row, rows), strict=True):
                if (found := table.lines[i].count(table.separator) + 1) <= max(positions):
                    problem = f"this row has {found:,} of {len(table.header):,} cells."
                    remedy = "Copy the file again if it was cut short, or else fill in NA."
                    raise table.error(i, problem, remedy) from None
                out[i] = values = [to_number(cells[j], decimal) for j in positions]
                for k in (k for k, value in enumerate(values) if value is None):
                    faults.setdefault(k, []).append(i)
    return faults


def _read_plain(table: Table, rows: range, positions: Ints, decimal: str | None) -> Floats:
    """Have Arrow parse the cells as one array, which is as quick for any shape of table."""
    mark = table.separator.encode()
    text = "\v".join([*table.lines[rows.start : rows.stop], ""]).encode()
    codes = np.frombuffer(text, np.uint8)
    ends = np.flatnonzero((codes == mark[0]) | (codes == ord("\v"))).reshape(len(rows), -1)
    # Cells and separators take turns in the array, so the text is not copied.
    offsets = np.zeros(2 * ends.size + 1, np.int32)
    offsets[1::2] = ends.ravel()
    np.add(offsets[1::2], 1, out=offsets[2::2])
    lengths = (offsets[1::2] - offsets[:-1:2]).reshape(ends.shape)
    if np.any(codes[ends[:, -1]] == mark[0]) or lengths[:, len(table.header) :].any():
        raise ValueError("The rows differ in length.")
    # Arrow skips what is marked as null: the separators, other columns, the cells that need no
    # parsing (one digit, as most counts of cells have), and the missing ones.
    last = codes.take(ends - 1)
    digit = (lengths == 1) & (last - ord("0") < 10)
    wanted = (lengths > 0) & ~digit & (np.bincount(positions, minlength=ends.shape[1]) > 0)
    for word in (b"NA", b"null"):
        at = np.flatnonzero(wanted & (last == word[-1]))
        at = at[lengths.flat[at] == len(word)]
        spelled = codes[offsets[2 * at, None] + np.arange(len(word))] == list(word)
        wanted.flat[at[spelled.all(axis=1)]] = False
    valid = np.packbits(wanted.astype("<u2").view(np.uint8), bitorder="little")
    if decimal == ",":
        marks = b".," + HELD.encode(), b",." + mark.replace(b",", b".")
        text = text.translate(bytes.maketrans(*marks))
    buffers = [pa.py_buffer(part) for part in (valid, offsets, text)]
    cells = pa.Array.from_buffers(pa.string(), 2 * ends.size, buffers)
    cells = compute.ascii_trim_whitespace(cells, memory_pool=POOL) if b" " in text else cells
    parsed = cells.cast(pa.float64(), memory_pool=POOL).buffers()[1]
    values = np.where(digit, last - ord("0"), np.nan)
    np.copyto(
        values, np.frombuffer(parsed, count=len(cells))[::2].reshape(ends.shape), where=wanted
    )
    return values.take(positions, axis=1)


def fault(table: Table, i: int, j: int, decimal: str | None) -> InputError:
    """Say why a cell cannot be read."""
    cell, title = table.row(i)[j], table.header[j]
    if decimal is None and to_number(cell, ",") is not None:
        problem = f"the mark in {cell!r} could start the decimals or group the thousands."
        return table.error(i, problem, f"Pass {arg('decimal', '.')} or {arg('decimal', ',')}.")
    return table.error(
        i,
        f"{cell!r} in column {title!r} is not a number with the decimal mark {decimal or '.'!r}.",
        "Correct it, or write NA for a missing value.",
        f"If the column holds no expression, pass {arg('annotations', [title])}.",
    )
