"""Sparse components and modules of format 1."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from genesieve._anndata.columns import gene_names
from genesieve._anndata.components import fitted_samples
from genesieve._anndata.expression import read_matrix
from genesieve._core.matrix import cross, scan
from genesieve._gene_names import MISSING, find_genes

_NO_OUTLIERS = {"outliers": np.array([], dtype=object)}


def _gene_modules(record: Mapping[str, Any], adata: AnnData, key: str) -> Mapping[str, Any]:
    """Modules were only their cores. Their kME and their model come from the values, if at hand."""
    table, params = record["genes"].assign(kme=np.nan, core=True), record["params"]
    symbols, layer = params["gene_symbols"], params["layer"]
    columns = find_genes(
        table["gene"], gene_names(adata, symbols if symbols in adata.var else None)
    )
    rows, present = fitted_samples(adata, params["key"]), columns != MISSING
    has_values = adata.X is not None if layer is None else layer in adata.layers
    if not has_values or rows.sum() < 2 or not present.any():
        return {**_NO_OUTLIERS, "genes": table}

    codes, names = pd.factorize(table["module"])
    values = read_matrix(adata, layer).select(rows, columns[present])
    moments, scores = scan(values), np.asarray(adata.obsm[f"X_{key}"], dtype=np.float64)[rows]
    spread = np.sqrt(np.where(moments.varies, moments.variance, np.nan))
    scores -= scores.mean(axis=0)
    scores /= np.maximum(np.linalg.norm(scores, axis=0), 1e-300) * np.sqrt(len(scores) - 1)
    products = cross(values, scores)[codes[present], np.arange(present.sum())]
    table.loc[present, "kme"] = products / spread
    if not present.all() or adata.n_obs != record["shape"][0]:
        return {**_NO_OUTLIERS, "genes": table}  # the scale of the scores is no longer known

    weights = (codes[:, None] == np.arange(len(names))) * table[["weight"]].to_numpy()
    model = {
        "outcome": "scores",
        "genes": table["gene"].to_numpy(object),
        "var_names": np.array(adata.var_names[columns], dtype=object),
        "names": np.array(names, dtype=object),
        "centre": moments.mean,
        "spread": spread,
        "weights": weights / np.abs(weights).sum(axis=0),
    }
    return {**_NO_OUTLIERS, "genes": table, "model": model}


UPGRADES: dict[str, Callable[..., Mapping[str, Any]]] = {
    "sparse_pca": lambda *_: _NO_OUTLIERS,
    "gene_modules": _gene_modules,
}
