"""What a panel says of new samples."""

from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from genesieve import _arguments
from genesieve._anndata.models import PANEL_TOOLS, read_model
from genesieve._anndata.predictions import read_derived
from genesieve._core.model import PanelModel, probabilities
from genesieve._docs import shared_arguments
from genesieve._messages import InputError, arg

_TABLES = {
    "batch": ("by_batch", arg("batch_key")),
    "donor": ("by_donor", arg("sample_key")),
    "call": ("confusion", "a model of classes"),
    "probability": ("calibration", "probabilities, and samples of at least two classes"),
}


@shared_arguments
def predictions_df(adata: AnnData, *, key: str | None = None) -> pd.DataFrame:
    """Return the calls that :func:`~genesieve.tl.predict` made with a panel.

    Parameters
    ----------
    adata
        The samples that were scored.
    key
        The key of the panel, or the `key_added`. It may be left out if there is one prediction.

    Returns
    -------
    A row per sample, all missing where no call could be made.

    `predicted`
        The likeliest class.
    `confidence`
        How much the sample looks like that class at all: the correlation of its genes with the
        class's. It is low for a type that training lacked, however sure the choice among the
        known ones is.
    a column per class
        Its probability, if all classes were equally common beforehand. A panel from version 0.1
        gives none. A class named like another column gets the prefix ``"p_"``.
    `score`
        For a number or survival, in place of `predicted` and the probabilities: the expected value,
        or the risk in standard deviations of the training samples.

    With two classes, ``table.attrs["positive"]`` names the positive one.
    """
    prefix, record = read_derived(adata, key, "predicted", "predict")
    predicted, scores = adata.obs[f"{prefix}_predicted"], np.asarray(adata.obsm[f"{prefix}_scores"])
    confidence = adata.obs.get(f"{prefix}_confidence", np.nan)
    if record["outcome"] != "classes":
        return pd.DataFrame({"score": predicted, "confidence": confidence})
    classes = record["classes"].tolist()
    table = pd.DataFrame({"predicted": predicted, "confidence": confidence})
    names = [f"p_{name}" if name in table else name for name in classes]
    shares = probabilities(scores) if record["calibrated"] else np.full(scores.shape, np.nan)
    table = pd.concat(
        [table, pd.DataFrame(shares, table.index, pd.Index(names, dtype=object))], axis=1
    )
    if len(classes) == 2:
        table.attrs["positive"] = classes[record["positive"]]
    return table


@shared_arguments
def reference_genes(adata: AnnData, *, key: str | None = None) -> list[str]:
    """Name the genes that a targeted assay should measure beside the panel.

    They are quiet genes at the panel's own levels, against which each sample is read.

    Parameters
    ----------
    adata
        Holds the panel.
    key
        Where it is stored. It may be left out if there is one panel.

    Returns
    -------
    Up to 20 names. There are none if the panel needs none, as in most single-cell data.
    """
    named = read_model(adata, key, PANEL_TOOLS)
    assert isinstance(named.model, PanelModel)
    return named.genes[named.model.n_panel :].tolist()


@shared_arguments
def validation_df(
    adata: AnnData,
    *,
    key: str | None = None,
    by: Literal["batch", "donor", "call", "probability"] | None = None,
) -> pd.DataFrame:
    """Return the figures of :func:`~genesieve.tl.validate`.

    Parameters
    ----------
    adata
        The validation cohort.
    key
        The key of the panel, or the `key_added`. It may be left out if there is one validation.
    by
        ``"batch"`` gives the same figures for each batch, and ``"donor"`` each donor's recall or
        score. For classes, ``"call"`` gives the confusion matrix, true classes by calls, and
        ``"probability"`` the calibration: the share `observed` beside the mean `probability`, in
        bins, with the classes weighted to be as common as the model expects.

    Returns
    -------
    A row per class, or one for a number or survival. Columns that end in `_low` and `_high` bound
    a 95% interval.

    `group`, `n`, `n_donors`, `no_call`
        The class, its samples and donors, and the samples that were empty.
    `recall`
        The share of the class that is called so: the sensitivity. No call is a miss.
    `auc`
        The chance that a sample of the class gets a higher probability of it than another does.
    `specificity`
        The share of the other samples that are called something else.
    `precision`
        The share of the calls of this class that are right, in this cohort's mix.
    `positive`, `cutoff`
        With two classes: which is the positive one, and the probability above which each is called.
    `concordance`
        For a number or survival: the share of pairs of samples that the score orders rightly.
    `correlation`, `absolute_error`, `bias`
        For a number: Pearson's, and the means of the errors' sizes and of the errors.
    `n_events`, `p_value`
        For survival: the log-rank test between the samples above and below the median score.
    """
    record = read_derived(adata, key, "validation", "validate")[1]
    if by is None:
        table = record["summary"].reset_index(drop=True)
        if "positive" in table:
            table["cutoff"] = np.where(table["positive"], record["cutoff"], 1 - record["cutoff"])
        return table
    name, needs = _TABLES[_arguments.choice("by", by, _TABLES)]
    if name not in record:
        raise InputError(f"This validation has no table by {by}, which needs {needs}.")
    table = record[name].reset_index(drop=True)
    if by != "call":
        return table
    classes = record["summary"]["group"].astype(str).tolist()
    counts = (
        table.astype({"group": str, "predicted": str})
        .set_index(["group", "predicted"])["n"]
        .unstack(fill_value=0)
    )
    counts = counts.reindex(index=classes, columns=classes + [""] * ("" in counts), fill_value=0)
    return counts.rename(columns={"": "no call"})
