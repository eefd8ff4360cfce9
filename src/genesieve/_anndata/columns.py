"""Labels, masks and gene names from `obs` and `var`."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike, NDArray

from genesieve._core.types import Bools, Ints
from genesieve._gene_names import UNIQUE_NAMES
from genesieve._messages import InputError, alternatives, arg, either, in_python, listing, warn

Axis: TypeAlias = Literal["obs", "var"]
Names: TypeAlias = NDArray[np.object_]


@dataclass(frozen=True, eq=False)
class Labels:
    """The classes that occur in a column, sorted by value whatever the order of its categories."""

    codes: Ints
    """For each sample, the position of its class; -1 where the label is missing."""
    names: list[str]
    values: list[Any]
    """The labels with their own type."""

    @property
    def known(self) -> Bools:
        """The samples that have a label."""
        return self.codes >= 0


def read_column(adata: AnnData, axis: Axis, column: Any, argument: str) -> pd.Series:
    """Return the column that the user's `argument` names."""
    table = getattr(adata, axis)
    if not isinstance(column, str):
        raise TypeError(
            f"{argument} must be the name of a column of adata.{axis}, "
            f"not a {type(column).__name__}."
        )
    if column not in table.columns:
        place = either(f"adata.{axis}", "the sample sheet" if axis == "obs" else "the genes")
        raise InputError(
            f"{arg(argument, column)} is not a column of {place}.",
            alternatives(column, table.columns),
        )
    return table[column]


def read_labels(adata: AnnData, column: str, argument: str = "groupby") -> Labels:
    """Read class or donor labels. Warns if some are missing: the caller leaves those out."""
    found, uniques = pd.factorize(read_column(adata, "obs", column, argument))
    values = uniques.tolist()
    if any(isinstance(v, float) and not v.is_integer() for v in values) and len(values) > 10:
        raise InputError(
            f"{arg(argument, column)} is continuous ({len(values):,} different numbers), but "
            "classes are needed.",
            "Bin it first.",
            in_python(f"For example: adata.obs['bin'] = pd.qcut(adata.obs[{column!r}], 2)"),
        )
    numeric = all(isinstance(v, int | float) for v in values)
    # Integers become floats in a column with a missing value; they still name the same classes.
    values = [int(v) if isinstance(v, float) and v.is_integer() else v for v in values]
    by_name = {str(v): v for v in values if str(v).strip()}
    names = sorted(by_name, key=by_name.__getitem__ if numeric else None)
    if not names:
        raise InputError(
            f"{arg(argument, column)} has only missing values.", "Name another column."
        )
    position = {name: code for code, name in enumerate(names)}
    codes = np.array([*(position.get(str(v), -1) for v in values), -1], dtype=np.intp)[found]
    if missing := np.count_nonzero(codes < 0):
        warn(f"{missing:,} of {len(codes):,} samples have a missing {column!r} and are left out.")
    return Labels(codes, names, [by_name[name] for name in names])


def read_mask(adata: AnnData, axis: Axis, mask: str | ArrayLike | None) -> Bools:
    """Resolve `mask_obs` or `mask_var`: a boolean array, the name of such a column, or `None`."""
    argument, index = f"mask_{axis}", getattr(adata, axis).index
    if mask is None:
        return np.ones(len(index), dtype=bool)
    given: Any = read_column(adata, axis, mask, argument) if isinstance(mask, str) else mask
    if isinstance(given, pd.Series) and given.index.is_unique and index.isin(given.index).all():
        given = given.reindex(index)
    values = np.asarray(given)
    if values.shape != (len(index),) or pd.api.types.infer_dtype(values, skipna=False) != "boolean":
        raise InputError(
            f"{argument} must be True or False for each of the {len(index):,} rows of "
            f"adata.{axis}, but has shape {values.shape} and type {values.dtype}. "
            f"To choose by name, pass adata.{axis}_names.isin(names)."
        )
    if not values.any():
        raise InputError(f"{argument} is False everywhere, so nothing is left to analyse.")
    return values.astype(bool)


def gene_names(adata: AnnData, gene_symbols: str | None = None) -> Names:
    """Name every gene: by the `gene_symbols` column where it has a value, else by `var_names`."""
    names = np.array(adata.var_names.astype(str), dtype=object)
    if gene_symbols is not None:
        symbols = read_column(adata, "var", gene_symbols, "gene_symbols")
        text = np.array(symbols.astype(str), dtype=object)
        given = symbols.notna().to_numpy() & (text != "")
        names[given] = text[given]
    return names


def gene_namings(adata: AnnData, gene_symbols: str | None) -> list[Names]:
    """List the names that a user's genes may go by: `gene_symbols` if given, then `var_names`."""
    return [gene_names(adata, column) for column in dict.fromkeys([gene_symbols, None])]


def locate_genes(adata: AnnData, genes: Iterable[str], gene_symbols: str | None = None) -> Ints:
    """Find the positions in `adata.var` of genes that must all be there."""
    names, wanted = gene_names(adata, gene_symbols), np.array(list(genes), dtype=object)
    refuse_duplicates(wanted, names)
    position = {name: j for j, name in enumerate(names)}
    if missing := [name for name in wanted if name not in position]:
        raise InputError(
            f"{len(missing):,} of the genes are not in {either('adata', 'the data')}: "
            f"{listing(missing)}.",
            f"Check their spelling and {arg('gene_symbols')}.",
            in_python("Or use the object from before subsetting."),
        )
    return np.array([position[name] for name in wanted], dtype=np.intp)


def refuse_duplicates(names: Names, among: Names) -> None:
    """Raise if any of `names` could mean more than one gene."""
    counts = Counter(filter(set(names).__contains__, among))
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise InputError(
            f"Duplicate gene names would make the result ambiguous: {listing(repeated)}.",
            *UNIQUE_NAMES,
        )
