"""A study that comes as a file for each sample, as Salmon, kallisto, RSEM, STAR and HTSeq write."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from anndata import AnnData

from genesieve._core import memory
from genesieve._messages import InputError, alternatives, arg, listing
from genesieve.io._layout import find_expression_table
from genesieve.io._numbers import fault, read_numbers, settle_decimal
from genesieve.io._sheet import annotate
from genesieve.io._table import Table, read_rows
from genesieve.io._text import SMALLER, File
from genesieve.io._vocabulary import GENE_SYMBOL, SUMMARY_ROW, UNIT, called, key, matches, repeated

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
_COUNTS = "numreads|(expected|est|raw|read)?counts?|unstranded"


def files_in(folder: Path, sheet: Path | None) -> list[File]:
    """Find the samples' files in a folder and below it."""
    paths = [path for path in sorted(folder.rglob("[!.]*")) if path.is_file()]
    for kind in _KINDS if not any(".mtx" in path.name for path in paths) else ():
        found = [path for path in paths if re.search(rf"({kind})(\.gz)?$", path.name)]
        if found := [File(path) for path in found if not (sheet and path.samefile(sheet))]:
            return found
    remedy = "For the output of Cell Ranger, use scanpy.read_10x_mtx and save it as .h5ad."
    raise InputError(f"The folder {folder} holds no tables of one sample each.", remedy)


def with_header(rows: Table) -> Table:
    """Find the header of an expression table. STAR and HTSeq write none."""
    first, last = rows.row(0), rows.row(-1)
    if (
        len(first) in (2, 4)
        and first[1].isdecimal()
        and (first[0] == "N_unmapped" or last[0][:2] == "__")
    ):
        return replace(rows, header=["gene", *(_STRANDS if len(first) == 4 else ["count"])])
    return find_expression_table(rows)


def measures_of(table: Table) -> dict[str, int]:
    """Return the columns of a one-sample table, whose names are units alone; none for others."""
    bare = f"({UNIT.pattern.replace('?<![a-z]', '').replace('?![a-z]', '')}|first|second|uq)+"
    columns = {title: j for j, title in enumerate(table.header[:20]) if j and called(bare, title)}
    return columns if len(table.header) <= len(columns) + 8 else {}


def read_study(files: Sequence[File], measure: str | None, decimal: str | None) -> AnnData:
    """Read one measure from each file: by default the counts, of the strand that has the reads."""
    names = [_ENDING.sub("", file.path.name) for file in files]
    if repeated(names) or "" in names:
        names = [file.path.absolute().parent.name for file in files]
    if twice := repeated(names):
        raise InputError(f"Several files would name the samples {listing(twice)}. Rename them.")
    for k, file in enumerate(files):
        rows = read_rows(file, file.content())
        headless = len(rows.row(0)) == 2 and rows.row(0)[1].replace(".", "").isdecimal()
        table = replace(rows, header=["gene", "count"]) if headless else with_header(rows)
        if not (columns := measures_of(table)):
            if len(table.header) != 2 and [*map(key, table.header[-2:-1])] != ["length"]:
                raise file.error("this is not the table of one sample.", "List only those files.")
            columns = {"count": len(table.header) - 1}  # as featureCounts, named after the sample
        table = table.take(np.flatnonzero(~matches(SUMMARY_ROW, table.column(0))).tolist())
        if not k:
            titles = [
                t for t in columns if called(re.escape(key(measure)) if measure else _COUNTS, t)
            ]
            if not titles and (measure or len(columns) > 1):
                raise file.error(
                    f"choose the values with {arg('measure')}.", alternatives(measure, columns)
                )
            titles = _STRANDS if not measure and _STRANDS[1] in columns else titles or [*columns]
            memory.require(8 * len(titles) * len(files) * len(table), "This study", SMALLER)
            X, genes = np.empty((len(titles), len(files), len(table))), table.column(0)
            symbols = [
                (t, table.column(j))
                for j, t in enumerate(table.header)
                if j and called(GENE_SYMBOL, t)
            ]
        if (own := table.column(0)) != genes and sorted(own) == sorted(set(genes)):
            table = table.take(
                list(map({name: i for i, name in enumerate(own)}.__getitem__, genes))
            )
        elif own != genes or not columns.keys() >= set(titles):
            problem = f"its genes or columns differ from those of {files[0].path}."
            raise file.error(problem, "Quantify all samples with one tool and annotation.")
        positions = [columns[title] for title in titles]
        mark = decimal or ("." if table.separator == "\t" else settle_decimal(table, positions))
        for j, faulty in read_numbers(table, positions, mark, X[:, k].T).items():
            raise fault(table, faulty[0], positions[j], mark)
    # In an unstranded library each strand has half of the reads.
    totals = np.nansum(X, axis=(1, 2))
    best = (
        1 + totals[1:].argmax()
        if titles == _STRANDS and max(totals[1:]) > 4 * min(totals[1:])
        else 0
    )
    return AnnData(
        X[best].copy(), annotate(names, []), annotate(genes, symbols), {"measure": titles[best]}
    )
