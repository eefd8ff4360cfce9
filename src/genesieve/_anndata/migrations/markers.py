"""Marker lists and abundance scores of format 1."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData


def _markerpen(record: Mapping[str, Any], _adata: AnnData, _key: str) -> Mapping[str, Any]:
    """Score by plain means as then, and claim no proof where the published program did not run."""
    genes, fits = record["genes"], record["fits"]
    listed, absent = genes["status"].isin(["kept", "added"]), genes["status"] == "not measured"
    sizes = listed.groupby(genes["cell_type"], observed=True).transform("sum")
    reasons = np.where(listed, "", np.where(absent, "not in the data", "not recorded"))
    proved = fits["refined"].to_numpy(dtype=bool) & (record["params"]["penalty"] != "auto")
    return {
        "genes": genes.assign(
            weight=(listed / sizes.clip(lower=1)).mask(absent), reason=reasons.astype(object)
        ),
        "fits": fits.assign(
            **{name: fits[name].where(proved) for name in ("objective", "bound", "gap")},
            converged=pd.arrays.BooleanArray(fits["converged"].to_numpy(dtype=bool), ~proved),
            trust=np.nan,
            trust_level="",
            closest="",
            background_weight=0.0,
        ),
        "background": np.array([], dtype=object),
        "outliers": np.array([], dtype=object),
    }


UPGRADES: dict[str, Callable[..., Mapping[str, Any]]] = {"markerpen": _markerpen}
