"""Expression tables that state their own layout: GCT and GEO series matrices."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from genesieve.io._table import Table, extent

Columns: TypeAlias = list[tuple[str, Sequence[str]]]


@dataclass(frozen=True, eq=False)
class Layout:
    """The parts of an expression table. Columns that none of them names are empty."""

    table: Table
    number_columns: list[int]
    text_columns: list[int]
    text_rows: Columns = field(default_factory=list)
    """Each has a name, and a cell for each column of the header."""
    name_column: int = 0
    genes_down: bool = True


def stated_layout(rows: Table) -> Layout | None:
    """Return the layout if the rows have one of these formats."""
    if rows.row(0)[0] in ("#1.2", "#1.3"):
        return _gct(rows)
    return _series_matrix(rows) if is_series_matrix(rows) else None


def is_series_matrix(rows: Table) -> bool:
    """Whether the rows are those of GEO."""
    return rows.lines[0].lower().startswith(("!series_", "!sample_"))


def _below(rows: Table, header: int, body: range) -> Table:
    return replace(rows.take(body), header=rows.row(header)[: extent(rows.row(header))])


def _gct(rows: Table) -> Layout:
    """Line 2 counts the genes and samples and, in version 1.3, the annotations of each."""
    sizes = list(filter(None, rows.row(1))) if len(rows) > 3 else []
    if len(sizes) not in (2, 4) or not all(map(str.isdecimal, sizes)):
        raise rows.file.error("a GCT file has its numbers of rows and columns here.", line=2)
    n_genes, n_samples, about_genes, about_samples = [*map(int, sizes), 1, 0][:4]
    table = _below(rows, 2, range(3 + about_samples, len(rows)))
    values = list(range(1 + about_genes, len(table.header)))
    if (len(table), len(values)) != (n_genes, n_samples) or not (n_genes and n_samples):
        problem = f"{n_genes:,} genes and {n_samples:,} samples are announced, but the table has"
        remedy = "If the file was cut short, copy it again; if it was edited, correct this line."
        raise rows.error(1, f"{problem} {len(table):,} and {len(values):,}.", remedy)
    notes = _below(rows, 2, range(3, 3 + about_samples))
    described: Columns = [(cells[0], cells) for cells in map(notes.row, range(about_samples))]
    return Layout(table, values, list(range(1, 1 + about_genes)), described)


def _series_matrix(rows: Table) -> Layout:
    marks = [cell.lower() for cell in rows.column(0)]
    if not {"!series_matrix_table_begin", "!series_matrix_table_end"} <= set(marks):
        raise rows.file.error(
            "the GEO series matrix ends before its table does. Download it again."
        )
    begin, end = marks.index("!series_matrix_table_begin"), marks.index("!series_matrix_table_end")
    if end - begin < 3:
        raise rows.file.error(
            "this GEO series matrix holds no values, as is usual for sequencing studies.",
            "Read the count table among the series' supplementary files, with this as its sheet.",
        )
    table, fields = _below(rows, begin + 1, range(begin + 2, end)), dict(geo_samples(rows))
    place = {name: i for i, name in enumerate(fields.pop("geo_accession", table.header[1:]))}
    if sorted(place) != sorted(table.header[1:]):
        raise rows.file.error("the table's samples are not those of !Sample_geo_accession.")
    order = [0, *(place[name] for name in table.header[1:])]
    notes: Columns = [(name, [cells[i] for i in order]) for name, cells in fields.items()]
    return Layout(table, list(range(1, len(table.header))), [], notes)


def geo_samples(rows: Table) -> Columns:
    """Give a column for each characteristic, and for the other sample fields that vary.

    A sample that lacks a characteristic has its later ones moved up, so one line may mix several.
    """
    lines = [rows.row(i) for i, line in enumerate(rows.lines) if line[:8].lower() == "!sample_"]
    n = max(map(extent, lines), default=1) - 1
    varying: Columns = []
    traits: dict[str, list[str]] = {}
    for title, *cells in lines:
        title, cells = title[8:], (cells + [""] * n)[:n]
        if title.startswith("characteristics"):
            channel = "" if title.endswith("ch1") else f"_{title[-3:]}"
            for i, (name, colon, value) in enumerate(cell.partition(":") for cell in cells):
                name, value = (name.strip() + channel, value.strip()) if colon else (title, name)
                if value:
                    column = traits.setdefault(name, [""] * n)
                    column[i] = f"{column[i]}; {value}" if column[i] else value
        elif len(set(cells)) > min(n - 1, 1) and not title.startswith("supplementary"):
            varying.append((title.removesuffix("_ch1"), cells))
    return [*traits.items(), *varying]
