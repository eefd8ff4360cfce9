"""Stored scores, and their associations with traits."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from anndata import AnnData

from genesieve import _anndata, get
from genesieve._docs import shared_arguments

SCORE_TABLES = {
    "gene_modules": "module_scores_df",
    "abundance": "abundance_df",
    "proportions": "proportions_df",
    "predict": "predictions_df",
}


def stored_scores(adata: AnnData, key: str) -> tuple[pd.DataFrame, Mapping[str, Any]]:
    """Return the scores stored under `key`, as samples x named columns, and their record."""
    record = _anndata.read_result(adata, key, *SCORE_TABLES)
    table = getattr(get, SCORE_TABLES[record["tool"]])(adata, key=key)
    if "predicted" in table and record["tool"] == "predict":
        table = table.drop(columns=["predicted", "confidence"], errors="ignore")
    return table.select_dtypes("number"), record


@shared_arguments
def associations_df(adata: AnnData, *, key: str = "associate") -> pd.DataFrame:
    """Tabulate each score's association with each trait.

    Parameters
    ----------
    adata
        Holds the result of :func:`~genesieve.tl.associate`.

    Returns
    -------
    A row for each `score`, `trait` and `group`, with:

    `group`, `versus`
        The classes compared; `versus` is ``"rest"`` if the trait has more than two. Both are empty
        for a numeric trait.
    `n`
        The independent samples, or the donors.
    `effect`, `effect_low`, `effect_high`
        How much higher the score is in `group`, or for each unit of a numeric trait, and its 95%
        interval.
    `correlation`
        Between score and trait, once batches and covariates are removed from both.
    `p_value`, `p_adjusted`
        Before and after Benjamini-Hochberg adjustment over the whole table.
    """
    record = _anndata.read_result(adata, key, "associate", all_samples=True)
    return record["table"].reset_index(drop=True)
