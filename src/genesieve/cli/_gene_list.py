"""Genes that an option gives by name or in a file."""

import re
from collections.abc import Iterable
from pathlib import Path

_FILE = re.compile(r"\.(txt|csv|tsv|xlsx?|gz)(::|$)", re.IGNORECASE)


def files_and_names(given: Iterable[str]) -> tuple[list[Path], list[str]]:
    """Tell the two apart. No gene is named like a file, so a mistyped path is not taken for one."""
    is_file = {text: bool(_FILE.search(text)) or Path(text).is_file() for text in given}
    names = [name for text in is_file if not is_file[text] for name in text.split(",") if name]
    return [Path(text) for text in is_file if is_file[text]], names


def read_gene_list(path: Path, known: Iterable[str]) -> list[str]:
    """Read a line or a column of genes: of several columns, that with most of the `known` names."""
    from genesieve._gene_names import plain
    from genesieve.io._table import read_rows
    from genesieve.io._text import File
    from genesieve.io._vocabulary import GENE_COLUMN, called

    file, names = File.at(path), set(map(plain, known))
    rows = read_rows(file, file.content())
    width = max(len(rows.row(i)) for i in range(len(rows)))
    columns = [rows.row(0)] if len(rows) == 1 else list(map(rows.column, range(width)))
    cells = max(columns, key=lambda cells: len(names.intersection(map(plain, cells))))
    titles = [i for i, cell in enumerate(cells) if called(GENE_COLUMN, cell)]
    return [cell for cell in cells[titles[0] + 1 if titles else 0 :] if cell]
