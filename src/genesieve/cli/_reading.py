"""The options for reading the data. Their docstring is the text of ``--help``."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Group, Parameter

_INPUT = Group("Reading the data", sort_key=2)


@Parameter(name="*", group=_INPUT)
@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read the data.

    Parameters
    ----------
    samples
        Sample sheet, with a row per sample. It is joined by name.
    sample_column
        The sheet's column of sample names, if several could be meant.
    only_listed
        Leave out the samples that the sheet does not list.
    genes
        Whether the table's rows or columns are the genes, if the names do not tell.
    annotations
        Columns or rows of the table that hold no expression; '*' stands for any text.
    keep
        Columns or rows that do hold expression, although they do not look it.
    measure
        Which values to read where each sample has several, such as TPM beside counts.
    decimal
        The table's decimal mark, '.' or ',', if the values do not tell.
    layer
        Layer of an .h5ad or .zarr to read instead of X.
    gene_symbols
        Annotation column that names the genes, in place of their IDs.
    on_disk
        Read an .h5ad or .zarr in blocks, never whole. Files over 1 GiB always are.
    """

    samples: Path | None = None
    sample_column: str | None = None
    only_listed: bool = False
    genes: Literal["rows", "columns"] | None = None
    annotations: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    measure: str | None = None
    decimal: Annotated[Literal[".", ","] | None, Parameter(show_choices=False)] = None
    layer: str | None = None
    gene_symbols: str | None = None
    on_disk: bool = False
