"""Apply a stored panel to another cohort."""

from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData

from genesieve import _anndata
from genesieve._core import parallel
from genesieve._core.classifier import Classifier
from genesieve._core.matrix import Block, Matrix, Moments, scan
from genesieve._core.rfe.settings import z_scores
from genesieve._core.types import Bools, Floats, Ints
from genesieve._gene_names import MISSING, find_genes
from genesieve._messages import listing, warn
from genesieve.tl._panel_model import PanelModel

_FEWEST_TO_RESCALE = 4


def predict(
    adata: AnnData,
    trained: AnnData,
    *,
    key: str = "ensemble_rfe",
    rescale: bool = False,
    layer: str | None = None,
    gene_symbols: str | None = None,
    check_counts: bool = True,
    key_added: str | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Classify new samples with the panel that :func:`~genesieve.tl.ensemble_rfe` stored.

    Genes are matched by name and scaled as in training. Missing genes are named in a warning and
    favour no class. A cohort is refused if it lacks genes that carry most of the model's weight,
    or is plainly on another scale.

    Parameters
    ----------
    adata
        The new samples, normalised as the training samples were.
    trained
        The object that holds the panel.
    key
        Where `trained` stores it.
    rescale
        Standardise each gene within the new cohort, which removes a shift between platforms or
        batches. It assumes that the classes are about as common as in training.
    layer
        Layer to read instead of `adata.X`.
    gene_symbols
        Column of `adata.var` in which to look for the genes, beside `adata.var_names`.
    check_counts
        Refuse values that look like raw counts.
    key_added
        Prefix of the slots to write; by default `key`.
    n_jobs
        Number of threads; `None` uses every core.
    progress
        Show progress bars; `None` does so on a terminal or in a notebook.
    copy
        Return a modified copy and leave `adata` as it is.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Sets:

    `.obs["{key}_predicted"]`
        The class with the highest score.
    `.obsm["{key}_scores"]`
        Samples by classes: each class's smallest SVM margin against any other. Above 1 is a clear
        call and near 0 a doubtful one. They are not probabilities.
    `.uns["{key}_predicted"]`
        The `classes` of those columns, the `missing` genes and the `params`.
    """
    prefix = key if key_added is None else key_added
    slots = _anndata.Slots(adata, f"{prefix}_predicted", "predict", copy)
    model = PanelModel(**_anndata.read_result(trained, key, "ensemble_rfe")["model"])
    columns = _match(model, adata, gene_symbols)
    measured = columns != MISSING
    _check_missing(model, measured, adata)

    with parallel.session(n_jobs, progress):
        values = Matrix.of(
            _anndata.read_matrix(adata, layer).select(None, columns[measured]).load()
        )
        moments = scan(values)
        _anndata.require_finite(moments.squares, model.genes[measured])
        maybe_counts = not np.any(moments.high % 1) and not model.whole_numbers and adata.n_obs > 1
        if check_counts and maybe_counts:
            _anndata.read_values(adata, layer=layer)  # which judges by all genes
        _check_scale(model, measured, moments, rescale)
        classifier = model.classifier(measured, z_scores(moments) if rescale else None)
        scores = np.vstack(list(values.map_blocks(partial(_score, classifier))))

    predicted = pd.Categorical.from_codes(scores.argmax(axis=1), model.classes.tolist())
    return slots.write(
        obs={slots.key: predicted},
        obsm={f"{prefix}_scores": scores},
        uns={"classes": model.classes, "missing": model.genes[~measured]},
        params={"key": key, "rescale": rescale, "layer": layer, "gene_symbols": gene_symbols},
        derived_from=key if adata is trained else "",
    )


def _score(classifier: Classifier, block: Block, _: slice) -> Floats:
    return classifier.scores(block)


def _match(model: PanelModel, adata: AnnData, gene_symbols: str | None) -> Ints:
    """Find the panel's genes by the names it reports or, failing that, by its `var_names`."""
    namings = _anndata.gene_namings(adata, gene_symbols)
    columns = find_genes(model.genes, *namings)
    # Row numbers, which anndata uses where there are no names, identify nothing.
    retry = (columns == MISSING) & np.array([not name.isdigit() for name in model.var_names])
    columns[retry] = find_genes(model.var_names[retry], *namings)
    return columns


def _check_missing(model: PanelModel, measured: Bools, adata: AnnData) -> None:
    if measured.all():
        return
    lost = model.share_lost(measured)
    found = (
        f"{np.sum(~measured)} of the panel's {len(measured)} genes are missing, with {lost:.0%} of "
        f"its weight: {listing(model.genes[~measured], 50)}."
    )
    remedy = "choose the panel again with mask_var=trained.var_names.isin(adata.var_names)."
    if lost > 0.5 or not measured.any():
        raise ValueError(
            f"{found} The new genes are named like {listing(adata.var_names[:3])}. If they have "
            f"other names in a column of var, pass it as gene_symbols; otherwise {remedy}"
        )
    warn(f"{found} Predicting without them. To do better, {remedy}")


def _check_scale(model: PanelModel, measured: Bools, moments: Moments, rescale: bool) -> None:
    remedy = (
        "Normalise it as the training data were or, if its classes are about as common as in "
        "training, pass rescale=True to standardise it on its own."
    )
    if rescale:
        if moments.counts.sum() < _FEWEST_TO_RESCALE:
            raise ValueError(
                f"rescale=True needs a cohort of at least {_FEWEST_TO_RESCALE} samples, but there "
                f"are {moments.counts.sum()}. Normalise them as the training data were instead."
            )
    elif evidence := model.other_scale(moments, measured):
        raise ValueError(f"The new cohort is on another scale: {evidence}. {remedy}")
    elif model.offset(moments, measured) > 0.25:
        warn(
            f"The new cohort is shifted against the training data, which biases the calls. {remedy}"
        )
