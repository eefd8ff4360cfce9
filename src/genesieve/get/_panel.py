"""The genes of a panel."""

import pandas as pd
from anndata import AnnData

from genesieve import _anndata, _arguments
from genesieve._anndata.models import PANEL_TOOLS
from genesieve._docs import shared_arguments
from genesieve._messages import InputError, arg


@shared_arguments
def panel(adata: AnnData, *, key: str | None = None, n_genes: int | None = None) -> list[str]:
    """Return the names of the panel's genes, best first.

    Parameters
    ----------
    adata
        An object on which :func:`~genesieve.tl.ensemble_rfe` or
        :func:`~genesieve.tl.design_panel` has run.
    key
        Name under which the result is stored. It may be left out if there is one panel.
    n_genes
        Return only so many of the best.

    Returns
    -------
    A list that `scanpy.pl.dotplot` takes as it is.
    """
    genes = panel_df(adata, key=key)["gene"].tolist()
    if n_genes is not None and _arguments.integer("n_genes", n_genes, at_least=1) > len(genes):
        raise InputError(
            f"{arg('n_genes', n_genes)} is more than the panel's {len(genes)} genes.",
            "Choose a larger panel.",
        )
    return genes[:n_genes]


@shared_arguments
def panel_df(adata: AnnData, *, key: str | None = None) -> pd.DataFrame:
    """Describe each gene of the panel, best first.

    Effects are measured within batches and covariates. They flatter the genes, which were chosen
    for them on the same samples.

    Parameters
    ----------
    adata
        An object on which :func:`~genesieve.tl.ensemble_rfe` or
        :func:`~genesieve.tl.design_panel` has run.
    key
        Name under which the result is stored. It may be left out if there is one panel.

    Returns
    -------
    A row per gene. :func:`~genesieve.tl.design_panel` describes the further columns that it adds.

    `gene`, `rank`
        1 is best.
    `frequency`
        The share of bootstrap samples whose own panel has the gene; `ensemble_rfe` only.
    `group`
        The class in which the gene is highest. For a number it is ``"high values"`` or
        ``"low values"``, and for survival ``"high risk"`` or ``"low risk"``.
    `weight`
        The gene's weight in the model; small if it adds little to the others.
    `effect`
        For classes, `difference` in standard deviations within the classes (Cohen's d). For a
        number, Spearman's correlation. For survival, the log hazard ratio per standard deviation.
    `difference`
        For classes, the difference of the means: on logs, the log fold change.
    `positive`
        The class that a positive `weight`, `effect` and `difference` speak for. With more than two
        classes there is no such column, and they speak for `group` against the others.
    """
    record = _anndata.read_result(adata, _anndata.find_key(adata, key, *PANEL_TOOLS), *PANEL_TOOLS)
    return record["panel"].reset_index(drop=True)
