"""Apply a stored model to new samples."""

import os

from anndata import AnnData

from genesieve._anndata.models import PANEL_TOOLS, SCORE_TOOLS
from genesieve._anndata.predictions import Predictor
from genesieve._core import parallel
from genesieve._core.model import PanelModel
from genesieve._docs import shared_arguments
from genesieve.io._model import find_model


@shared_arguments
def predict(
    adata: AnnData,
    trained: AnnData | str | os.PathLike[str],
    *,
    key: str | None = None,
    rescale: bool = False,
    cutoff: float | None = None,
    layer: str | None = None,
    gene_symbols: str | None = None,
    check_counts: bool = True,
    key_added: str | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Score new samples, or a single one, with a panel, with modules or with markers.

    A panel reads each sample alone, by the order of its genes among a few reference genes. So
    neither the other samples nor the unit, the log or the depth change a call. (A risk that was
    trained on logs needs logs, to any base.) Without the references it reads the values themselves
    if they are on the training scale, or else the order within the panel. It stops at values that
    it cannot trust, such as those centred by gene, and an empty sample gets no call.

    Modules and markers are scored on the scale of the cohort that they were found in, so the new
    values must be normalised as those were.

    Genes are matched by name. Missing ones are named in a warning, unless they carry most of the
    weight, which is an error.

    Parameters
    ----------
    adata
        The new samples: dense, sparse, backed or Dask.
    trained
        The object that holds the result, or a file from :func:`~genesieve.write_model`.
    key
        Where `trained` stores it. It may be left out if there is one panel, or else one result
        with a model.
    rescale
        Standardise each gene within the new cohort. That removes more of a difference between
        platforms, but is right only if the cohort is a mix like the training samples.
    cutoff
        With two classes, call the positive one where its probability exceeds this, and not 0.5.
        :func:`~genesieve.tl.validate` finds the cut-off for a given specificity.
    layer
        Layer to read. By default the one trained on, or `adata.X` if `adata` has no layers.
        ``"X"`` is `adata.X`.
    gene_symbols
        Column of `adata.var` in which to look for the genes, beside `adata.var_names`. By default
        the one used in training, if `adata` has it.
    check_counts
        Refuse values that look like raw counts, where values and not ranks are read.
    key_added
        Prefix of the slots to write; by default `key`.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. For a panel it sets these slots, which
    :func:`~genesieve.get.predictions_df` gives as one table with probabilities:

    `.obs["{key}_predicted"]`
        The likeliest class, or the score for a number or survival. Missing for an empty sample.
    `.obs["{key}_confidence"]`
        How much the sample looks like that class at all: a correlation, at most 1.
    `.obsm["{key}_scores"]`
        Samples by classes: each class's smallest log-odds against any other, so that the call's
        is positive. For a number or survival, one column with the score.
    `.uns["{key}_predicted"]`
        The `classes` of those columns, the `missing` genes, the `rule` applied and the `params`.

    For modules and markers it sets the scores that :func:`~genesieve.get.module_scores_df` or
    :func:`~genesieve.get.abundance_df` returns.
    """
    named = find_model(trained, key, PANEL_TOOLS + SCORE_TOOLS)
    predictor = Predictor.of(
        adata,
        named,
        key_added,
        copy,
        layer=layer,
        gene_symbols=gene_symbols,
        rescale=rescale,
        check_counts=check_counts,
        cutoff=cutoff,
    )
    with parallel.session(n_jobs, progress):
        if not isinstance(named.model, PanelModel):
            return predictor.write_scores(predictor.score())
        prediction = predictor.with_cutoff(predictor.classify())
    return predictor.write_calls(prediction, named.key if adata is trained else "")
