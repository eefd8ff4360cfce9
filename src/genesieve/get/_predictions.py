"""What a panel says of new samples."""

import numpy as np
import pandas as pd
from anndata import AnnData

from genesieve._anndata.models import PANEL_TOOLS, read_model
from genesieve._anndata.predictions import read_prediction
from genesieve._core.model import PanelModel, probabilities
from genesieve._docs import shared_arguments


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
    prefix, record = read_prediction(adata, key)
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
