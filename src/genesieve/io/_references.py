"""Marker lists, references and orthologues, whether they come as objects or as files."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import pandas as pd
from anndata import AnnData

from genesieve.io._expression import read_expression
from genesieve.io._markers import is_reference, read_pairs, read_priors
from genesieve.io._stored import is_anndata
from genesieve.io._text import File

Lists: TypeAlias = Mapping[Any, Iterable[str]] | pd.Series | pd.DataFrame | str | os.PathLike[str]
Reference: TypeAlias = AnnData | pd.DataFrame | str | os.PathLike[str]
Orthologues: TypeAlias = Mapping[str, str] | pd.Series | pd.DataFrame | str | os.PathLike[str]

_STATISTIC = re.compile(r"p.?val|scores?$|log2?.?f(old|c)|weight|cluster$", re.IGNORECASE)


def as_lists(lists: Lists) -> Any:
    """Read a file or a data frame of marker lists. Anything else is returned as it is."""
    if isinstance(lists, pd.Series):  # as from table.groupby("cell_type")["gene"].agg(list)
        return lists.to_dict()
    return read_priors(lists) if isinstance(lists, str | os.PathLike | pd.DataFrame) else lists


def holds_reference(markers: Lists | Reference) -> bool:
    """Whether these are levels by cell type, rather than lists of genes."""
    if isinstance(markers, pd.DataFrame):
        numbers = markers.select_dtypes(["number", "bool"]).columns
        tested = any(_STATISTIC.search(str(name)) for name in numbers)
        return len(numbers) >= max(2, markers.shape[1] - 1) and not tested
    return isinstance(markers, AnnData) or (
        isinstance(markers, str | os.PathLike) and is_reference(markers)
    )


def as_reference(reference: Reference) -> Any:
    """Read a file of labelled cells, or of genes x types. Anything else is returned as it is."""
    if not isinstance(reference, str | os.PathLike):
        return reference
    if is_anndata(File.at(reference)):
        return read_expression(reference)
    return read_expression(reference, genes="rows").to_df().T


def as_orthologues(orthologues: Orthologues | None) -> pd.DataFrame | None:
    """Return a table whose columns name the same genes in two species."""
    if isinstance(orthologues, str | os.PathLike):
        return read_pairs(orthologues)
    if isinstance(orthologues, Mapping | pd.Series):
        return pd.DataFrame(list(orthologues.items()), columns=["from", "to"]).explode("to")
    if isinstance(orthologues, pd.DataFrame):
        return orthologues.reset_index() if orthologues.shape[1] == 1 else orthologues
    if orthologues is not None:
        raise TypeError(
            "orthologues must be a dict, a DataFrame or the path of a table, "
            f"not a {type(orthologues).__name__}."
        )
    return None
