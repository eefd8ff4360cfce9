"""A study that comes as a file for each sample, as Salmon, kallisto, RSEM, STAR and HTSeq write."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from genesieve._core import memory
from genesieve._messages import InputError, arg, listing
from genesieve.io import _vocabulary as words
from genesieve.io._layout import find_expression_table, name_columns
from genesieve.io._numbers import fault, is_number_like, read_numbers, settle_decimal
from genesieve.io._sheet import annotate
from genesieve.io._table import Table, read_rows
from genesieve.io._text import SMALLER, File
from genesieve.io._vocabulary import called, key, matches

# Of the files in a folder, the first of these kinds that it has are read.
_KINDS = (
    r"quant\.genes\.sf|genes\.results|ReadsPerGene\.out\.tab|star_gene_counts\.tsv",
    r"\.sf|isoforms\.results|abundance\.tsv",
    r"\.(counts?|tab|tsv|txt|csv)",
)
_ENDING = re.compile(
    r"([._-]?(quant|abundance|ReadsPerGene|htseq|featureCounts|counts?)|[._](genes|isoforms|results"
    r"|rsem|out|sf|tab|tsv|txt|csv|gz|rna_seq|augmented_star_gene))+$"
)
_STRANDS = ["unstranded", "stranded_first", "stranded_second"]
_COUNTS = "numreads|(expected|est|raw|read)?counts?"
_BY_PRODUCTS = (  # other numbers of featureCounts, RSEM, StringTie, Cufflinks and TCGA
    r"start|end|reference|isopct.*|scaled_estimate|(posterior|pme|reads_per)_.*"
    r"|(fpkm|tpm)_(conf|ci|coefficient)_.*"
)


def files_in(folder: Path, sheet: Path | None) -> list[File]:
    """Find the samples' files in a folder and below it."""
    paths = [path for path in sorted(folder.rglob("[!.]*")) if path.is_file()]
    for kind in _KINDS if not any(".mtx" in path.name for path in paths) else ():
        fitting = [path for path in paths if re.search(rf"({kind})(\.gz)?$", path.name)]
        if found := [File(path) for path in fitting if not (sheet and path.samefile(sheet))]:
            return found
    remedy = "For the output of Cell Ranger, use scanpy.read_10x_mtx and save it as .h5ad."
    raise InputError(f"The folder {folder} holds no tables of one sample each.", remedy)


def with_header(rows: Table) -> Table:
    """Find the header of an expression table. STAR and HTSeq write none."""
    first = rows.row(0)
    summed = first[0] == "N_unmapped" or rows.lines[-1].startswith("__")
    if summed and len(first) in (2, 4) and first[1].isdecimal():
        return replace(rows, header=["gene", *(_STRANDS if len(first) == 4 else ["count"])])
    return find_expression_table(rows)


def measures_of(table: Table) -> dict[str, int]:
    """Return the columns of a one-sample table, which are named by units alone; else nothing."""
    cells = zip(table.header, table.row(len(table) // 2), strict=False)
    numbers = {title: j for j, (title, cell) in enumerate(cells) if is_number_like(cell)}
    units = {t: j for t, j in numbers.items() if called(f"(({words.UNITS})(first|second|uq)?)+", t)}
    others = [title for title in numbers if title not in units]
    return units if matches(f"{words.STATISTIC}|{_BY_PRODUCTS}", others).all() else {}


def read_study(files: Sequence[File], measure: str | None, decimal: str | None) -> AnnData:
    """Read one measure from each file: by default the counts, of the strand that has the reads."""
    names, tables = _sample_names(files), map(_read_sample, files)
    first, columns = next(tables)
    titles = _choose(first.file, list(columns), measure)
    genes, *_ = name_columns(first).values()
    memory.require(8 * len(titles) * len(files) * len(genes), "Reading this study", SMALLER)
    X = np.empty((len(titles), len(files), len(genes)))
    for k, (table, own) in enumerate(chain([(first, columns)], tables)):
        listed, *_ = name_columns(table).values()
        if listed != genes and sorted(listed) == sorted(set(genes)):
            table = table.take(pd.Index(listed).get_indexer(genes).tolist())
        elif listed != genes or own.keys() != columns.keys():
            problem = f"{table.file.path} has other genes or columns than {files[0].path}."
            raise InputError(problem, "Quantify all with one tool and annotation.")
        positions = [own[title] for title in titles]
        mark = decimal or settle_decimal(table, positions)
        for j, faulty in read_numbers(table, positions, mark, X[:, k].T).items():
            raise fault(table, faulty[0], positions[j], mark)
    totals, best = np.nansum(X, axis=(1, 2)), 0
    if titles == _STRANDS and max(totals[1:]) > 4 * min(totals[1:]):  # unstranded, each has half
        best = 1 + int(totals[1:].argmax())
    symbols = [
        (t, first.column(j))
        for j, t in enumerate(first.header)
        if j and called(words.GENE_SYMBOL, t)
    ]
    obs, var = annotate(names, []), annotate(genes, symbols)
    return AnnData(X[best].copy(), obs, var, {"measure": titles[best]})


def _sample_names(files: Sequence[File]) -> list[str]:
    """Name the samples after their files or, as with Salmon's quant.sf, after their folders."""
    for parts in zip(*(file.path.absolute().parts[::-1] for file in files), strict=False):
        if all(names := [_ENDING.sub("", part) for part in parts]) and not words.repeated(names):
            return names
    twice = listing(words.repeated(file.path.name for file in files))
    raise InputError(f"Several files would give a sample the same name: {twice}. Rename them.")


def _read_sample(file: File) -> tuple[Table, dict[str, int]]:
    """Return the rows of genes, and the columns of values by their unit."""
    rows = read_rows(file, file.content())
    bare = (
        len(top := rows.row(0)) == 2
        and is_number_like(top[1])
        and not called(words.ID_COLUMN, top[0])
    )
    table = replace(rows, header=["gene", "count"]) if bare else with_header(rows)
    if not (columns := measures_of(table)):
        # featureCounts, for one, names its only column of values after the sample.
        if len(table.header) != 2 and table.header[-2:-1] != ["Length"]:
            raise file.error("this is not the table of one sample.", "List only those files.")
        columns = {"value": len(table.header) - 1}
    genes = np.flatnonzero(~matches(words.SUMMARY_ROW, table.column(0)))
    return table.take(genes.tolist()), columns


def _choose(file: File, titles: list[str], measure: str | None) -> list[str]:
    """Return the one column that is meant, or those of STAR among which the strand decides."""
    wanted = key(measure or "counts")
    if wanted in ("count", "counts"):
        fitting = [title for title in titles if called(_COUNTS, title)]
        fitting = _STRANDS if set(_STRANDS) <= set(titles) else fitting or titles
    else:
        fitting = [t for t in titles if key(t) == wanted] or [t for t in titles if wanted in key(t)]
    if len(fitting) != 1 and fitting != _STRANDS:
        problem = f"the sample is measured as {listing(titles, 10)}."
        raise file.error(problem, f"Choose one with {arg('measure')}.")
    return fitting
