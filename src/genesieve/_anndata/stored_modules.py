"""Stored modules, found by name among the genes of any AnnData, and renamed."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from genesieve import _arguments
from genesieve._anndata.columns import gene_namings
from genesieve._core.modules.clustering import Module
from genesieve._core.types import Bools
from genesieve._gene_names import MISSING, find_genes
from genesieve._messages import InputError, alternatives, arg


def measured_genes(
    table: pd.DataFrame, adata: AnnData, gene_symbols: str | None, usable: Bools | None = None
) -> dict[str, pd.DataFrame]:
    """Give each module of `table` the rows whose gene is in `adata`, with its `column` there."""
    columns = find_genes(table["gene"], *gene_namings(adata, gene_symbols))
    if usable is not None:
        columns[~usable[columns]] = MISSING
    return {
        str(name): rows[rows["column"] != MISSING].drop_duplicates("column")
        for name, rows in table.assign(column=columns).groupby("module", sort=False, observed=True)
    }


def chosen_modules(
    adata: AnnData,
    record: Mapping[str, Any],
    modules: str | Iterable[str] | None,
    n_genes: int | None,
) -> dict[str, pd.DataFrame]:
    """Narrow `measured_genes` to the user's `modules` and `n_genes`. Empty modules are left out."""
    if n_genes is not None:
        n_genes = _arguments.integer("n_genes", n_genes, at_least=1)
    found = measured_genes(record["genes"], adata, record["params"]["gene_symbols"])
    if modules is not None:
        wanted = [modules] if isinstance(modules, str) or not np.iterable(modules) else modules
        names = [find_module(list(found), name, "modules") for name in wanted]
        found = {name: found[name] for name in names}
    return {name: rows[:n_genes] for name, rows in found.items() if len(rows)}


def as_module(rows: pd.DataFrame) -> Module:
    """Turn rows from `measured_genes` into what the core takes."""
    return Module(rows["column"].to_numpy(np.intp), rows["weight"].to_numpy(np.float64))


def module_names(record: Mapping[str, Any]) -> list[str]:
    """List the modules of a stored result, in order."""
    return [str(name) for name in record["genes"]["module"].unique()]


def find_module(present: list[str], wanted: object, argument: str) -> str:
    """Return the module that the user means: ``M3`` also stands for ``M3 Microglia``."""
    fitting = [name for name in present if name == wanted]
    fitting = fitting or [name for name in present if wanted in name.split(" ", 1)]
    if len(fitting) != 1:
        raise InputError(
            f"{arg(argument)} names {wanted!r}, which is not one module.",
            alternatives(wanted, fitting or present),
        )
    return fitting[0]


def rename(adata: AnnData, key: str, names: Mapping[str, str]) -> None:
    """Rename modules in the result `key`, and in all that was derived from it."""

    def renamed(old: Any) -> Any:
        return np.array([names.get(name, name) for name in old], dtype=object)

    if adata.is_view:
        adata.obs = adata.obs.copy()  # detaches it, so that its parent keeps its names
    for name, record in list(adata.uns.items()):
        if (
            isinstance(record, Mapping)
            and "tool" in record
            and key in (name, record.get("derived_from"))
        ):
            changed: dict[str, Any] = {
                field: table.assign(**{column: renamed(table[column])})
                for field, table in record.items()
                for column in ("module", "score")
                if isinstance(table, pd.DataFrame) and column in table
            }
            if "model" in record:
                changed["model"] = {**record["model"], "names": renamed(record["model"]["names"])}
            adata.uns[name] = {**record, **changed}
    if f"var:{key}" in list(adata.uns[key]["slots"]):
        adata.var[key] = adata.var[key].astype("category").cat.rename_categories(names)
