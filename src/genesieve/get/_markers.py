"""Refined marker lists, the scores made from them, and cell proportions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from genesieve import _anndata
from genesieve._docs import shared_arguments

_VERDICTS = ["trust", "trust_level", "closest", "refined", "note"]


@shared_arguments
def markers(adata: AnnData, *, key: str = "markerpen") -> dict[str, list[str]]:
    """Return each cell type's refined genes, most specific first.

    Parameters
    ----------
    adata
        An object on which :func:`~genesieve.tl.markerpen` has run.

    Returns
    -------
    A dict that `scanpy.pl.dotplot` takes as it is. Cell types that were skipped are left out.
    """
    table = markers_df(adata, key=key)
    chosen = table[table["status"].isin(["kept", "added"])]
    return {
        str(name): rows["gene"].tolist() for name, rows in chosen.groupby("cell_type", sort=False)
    }


@shared_arguments
def markers_df(adata: AnnData, *, key: str = "markerpen") -> pd.DataFrame:
    """Account for every prior gene and every added gene.

    Parameters
    ----------
    adata
        An object on which :func:`~genesieve.tl.markerpen` has run.

    Returns
    -------
    For each cell type, a row per marker, most specific first, and then one per prior gene left out.

    `cell_type`, `gene`
        The gene is spelled as in the data, if it is there.
    `loading`
        Its entry in the list's unit vector; 0 if it was dropped.
    `status`
        ``"kept"``, ``"added"``, ``"dropped"`` or ``"not measured"``.
    `specificity`
        How much more it follows this cell type than the others.
    `prior_name`
        The gene as the prior spelled it; empty if it was added.
    `frequency`
        With `n_bootstraps`, the share of the resamples that chose it.
    `weight`
        Its share in the type's abundance score. A gene counts by how surely it is chosen. The
        default method leaves a share to the whole prior, so a dropped gene keeps a little.
    `reason`
        Why it is not on the list; empty if it is.
    """
    return _anndata.read_result(adata, key, "markerpen")["genes"].reset_index(drop=True)


@shared_arguments
def abundance_df(adata: AnnData, *, key: str = "abundance") -> pd.DataFrame:
    """Return the relative scores: mean z-scores, which are not proportions.

    Parameters
    ----------
    adata
        An object on which :func:`~genesieve.tl.abundance` has run.

    Returns
    -------
    A row per sample and a column per cell type. Compare values within a column only.
    """
    return _by_type(adata, key, "abundance")


@shared_arguments
def proportions_df(adata: AnnData, *, key: str = "proportions") -> pd.DataFrame:
    """Return the estimated cell composition of each sample.

    Parameters
    ----------
    adata
        An object on which :func:`~genesieve.tl.proportions` has run.

    Returns
    -------
    A row per sample and a column per cell type. Each row sums to one.
    """
    return _by_type(adata, key, "proportions")


@shared_arguments
def proportion_intervals_df(adata: AnnData, *, key: str = "proportions") -> pd.DataFrame:
    """Return each estimated proportion with its interval.

    Parameters
    ----------
    adata
        An object on which :func:`~genesieve.tl.proportions` has run.

    Returns
    -------
    A row for each `sample` and `cell_type`.

    `proportion`, `low`, `high`
        The estimate and its 95% interval. Most of the width is the error of the cohort's mean
        composition, which all samples share, so samples with overlapping intervals can differ.
    `fit`
        The share of the sample's expression that the reference accounts for.
    """
    shares = proportions_df(adata, key=key)
    n_samples, n_types = shares.shape
    return pd.DataFrame(
        {
            "sample": shares.index.repeat(n_types),
            "cell_type": np.tile(shares.columns, n_samples),
            "proportion": shares.to_numpy().ravel(),
            "low": np.ravel(adata.obsm[f"{key}_low"]),
            "high": np.ravel(adata.obsm[f"{key}_high"]),
            "fit": np.repeat(adata.obs[f"{key}_fit"].to_numpy(), n_types),
        }
    )


def cell_types_df(adata: AnnData, *, key: str | None = None) -> pd.DataFrame:
    """Say for each cell type how far its result can be trusted.

    Parameters
    ----------
    adata
        An object on which :func:`~genesieve.tl.markerpen`, :func:`~genesieve.tl.abundance` or
        :func:`~genesieve.tl.proportions` has run.
    key
        Where the result is stored. By default that of the first of those tools that has run.

    Returns
    -------
    A row for each `cell_type`, with the `n_genes` behind it. For marker lists and their scores:

    `trust`, `trust_level`
        From 0 to 1: how closely the prior's best genes follow the type, discounted as its score
        resembles another's. It is ``"low"`` below 0.4 or if the list was not refined, and
        ``"high"`` from 0.55. Missing for lists that were scored without refinement.
    `closest`
        The cell type whose score is most like this one's.
    `refined`, `note`
        Whether the data chose the list and, if not, why.

    For proportions:

    `mean`, `mean_low`, `mean_high`
        The cohort's mean share, and its 95% interval.
    `agreement`
        The median correlation of the type's markers with their fitted values. The higher it is,
        the more the differences between samples can be trusted. Missing for under five samples.
    """
    tools = ("markerpen", "abundance", "proportions")
    if key is None:
        keys = [_anndata.find_key(adata, None, tool) for tool in tools]
        key = next((name for name in keys if name in adata.uns), keys[0])
    record = _anndata.read_result(adata, key, *tools)
    if record["tool"] == "proportions":
        return record["cohort"].reset_index(drop=True)
    if record["tool"] == "markerpen":
        sizes = {name: len(genes) for name, genes in markers(adata, key=key).items()}
    else:
        counts = (
            record["n_genes"] if "n_genes" in record else (record["model"]["weights"] > 0).sum(0)
        )
        sizes = dict(zip(_cell_types(record), counts, strict=True))
    table = pd.DataFrame({"cell_type": list(sizes), "n_genes": list(sizes.values())})
    fits = record.get("fits", pd.DataFrame({"cell_type": list(sizes)}))
    return table.merge(fits.reindex(columns=["cell_type", *_VERDICTS]), how="left")


def _cell_types(record: Mapping[str, Any]) -> list[str]:
    """Scores that `tl.predict` made with a result of `tl.markerpen` have only the model's names."""
    return list(record["cell_types"] if "cell_types" in record else record["model"]["names"])


def _by_type(adata: AnnData, key: str, tool: str) -> pd.DataFrame:
    columns = pd.Index(_cell_types(_anndata.read_result(adata, key, tool)), name="cell_type")
    return pd.DataFrame(np.array(adata.obsm[key]), index=adata.obs_names.copy(), columns=columns)
