"""The samples and genes that sparse components are fitted on, and the scores of all samples."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from anndata import AnnData

from genesieve._anndata.columns import read_mask
from genesieve._anndata.design import NamedDesign
from genesieve._anndata.expression import read_matrix
from genesieve._core.matrix import Matrix, adjust_like
from genesieve._core.model import ScoreModel
from genesieve._core.types import Bools, Floats
from genesieve._messages import InputError, arg, listing


def fitted_samples(adata: AnnData, key: str) -> Bools:
    """Mark the samples within the `mask_obs` of the sparse PCA stored under `key`."""
    return np.array(adata.obs.get(f"{key}_fitted", np.ones(adata.n_obs)), dtype=bool)


def searched_genes(adata: AnnData, key: str, params: Mapping[str, Any]) -> Bools:
    """Mark the genes that the sparse PCA stored under `key`, with these `params`, searched."""
    if f"{key}_searched" in adata.var:
        return read_mask(adata, "var", f"{key}_searched")
    mask, selected = params["mask_var"], np.count_nonzero(adata.varm[key], axis=1) > 0
    if mask is None or (isinstance(mask, str) and mask in adata.var):
        return read_mask(adata, "var", mask) | selected
    return selected  # format 1 kept the mask by position, which may no longer hold


def score_everyone(
    adata: AnnData,
    layer: str | None,
    study: NamedDesign,
    adjusted: Matrix,
    model: ScoreModel,
    outliers: list[str],
) -> Floats:
    """Score all samples. Those of the `study` are adjusted like the rows that were fitted.

    The scores of `outliers` are held to the range of the others, lest they shape what is done next.
    """
    if not model.weights.size:
        return np.zeros((adata.n_obs, 0))
    everyone = read_matrix(adata, layer).select(columns=adjusted.columns)
    with np.errstate(invalid="ignore"):
        scores = model.scores(everyone)
    if (broken := ~np.isfinite(scores).all(axis=1)).any():
        raise InputError(
            f"Samples outside {arg('mask_obs')} have NaN or infinite values in the selected genes, "
            f"so they cannot be scored: {listing(adata.obs_names[broken])}.",
            "Impute them or drop them.",
        )
    train = np.searchsorted(np.flatnonzero(study.rows), adjusted.rows)
    if offset := adjust_like(adjusted, study, train, everyone.select(study.rows)).offset:
        per_unit = offset.effects @ (model.weights / model.spread[:, None])
        scores[study.rows] -= offset.factors @ per_unit
    outlying = np.asarray(adata.obs_names.isin(outliers))
    if len(usual := scores[adjusted.rows][~outlying[adjusted.rows]]):
        scores[outlying] = np.clip(scores[outlying], usual.min(axis=0), usual.max(axis=0))
    return scores
