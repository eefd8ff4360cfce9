"""Test a panel in a cohort whose outcomes are known."""

import os
from dataclasses import replace

from anndata import AnnData

from genesieve import _anndata, _arguments
from genesieve._anndata import ColumnKey
from genesieve._anndata.models import PANEL_TOOLS
from genesieve._anndata.predictions import Predictor
from genesieve._anndata.validation import Truth
from genesieve._core import parallel
from genesieve._docs import shared_arguments
from genesieve._messages import InputError, arg
from genesieve.io._model import find_model


@shared_arguments
def validate(
    adata: AnnData,
    trained: AnnData | str | os.PathLike[str],
    groupby: str,
    *,
    key: str | None = None,
    event: str | None = None,
    specificity: float | None = None,
    cutoff: float | None = None,
    sample_key: ColumnKey = None,
    batch_key: ColumnKey = None,
    rescale: bool = False,
    layer: str | None = None,
    gene_symbols: str | None = None,
    check_counts: bool = True,
    key_added: str | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Predict with a panel, and compare with what is known of the samples.

    The known outcomes take no part in the predictions, except in a cut-off that is set for a
    `specificity`. :func:`~genesieve.get.validation_df` and :func:`~genesieve.pl.validation` show
    the result.

    Parameters
    ----------
    adata
        The new samples, which took no part in choosing the panel.
    trained
        The object that holds the panel, or a file from :func:`~genesieve.write_model`.
    groupby
        Column of `adata.obs` with the true classes, spelled as in training, or the true number or
        survival time. Samples of a class that the model does not know are left out and named.
    key
        Where `trained` stores the panel. It may be left out if there is one.
    event
        For survival, the column that is 1 for an event and 0 for a censored time. By default the
        one used in training, if `adata` has it.
    specificity
        With two classes, set the cut-off that gives at least this specificity here, such as 0.9.
        That flatters both shares a little, so test the `cutoff` in another cohort.
    sample_key
        Column of `adata.obs` with the donors. Each then counts once, and the intervals come from
        their spread. `None` takes the column of training, or else looks for one and stops if
        there is; `False` declares that there is none.
    batch_key
        Column of `adata.obs` with the cohorts or sites, for each of which the figures are given
        too. `None` takes the column of training, if `adata` has it.
    cutoff, rescale, layer, gene_symbols, check_counts, key_added
        As in :func:`~genesieve.tl.predict`.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Sets the slots of :func:`~genesieve.tl.predict`, and:

    `.uns["{key}_validation"]`
        The tables of :func:`~genesieve.get.validation_df`, the `cutoff` and the `params`.
    """
    named = find_model(trained, key, PANEL_TOOLS)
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
    slots = _anndata.Slots(adata, f"{predictor.prefix}_validation", "validate")
    if specificity is not None:
        named.require_positive("specificity")
        specificity = _arguments.number("specificity", specificity, above=0, below=1 + 1e-9)
        if cutoff is not None:
            raise InputError(
                f"{arg('specificity')} and {arg('cutoff')} both set the cut-off.", "Pass one."
            )
    truth = Truth.read(adata, named, groupby, event, sample_key, batch_key)

    with parallel.session(n_jobs, progress):
        prediction = predictor.classify()
        truth.refuse_hidden_donors(adata, predictor.values)
        if isinstance(trained, AnnData):
            predictor.warn_of_overlap(trained)
    if specificity is not None:
        predictor = replace(predictor, cutoff=truth.cutoff(prediction, specificity))
    prediction = predictor.with_cutoff(prediction)
    tables = truth.tables(prediction)

    copied = predictor.write_calls(prediction, named.key if adata is trained else "")
    replace(slots, adata=adata if copied is None else copied).write(
        uns={
            **tables,
            "outcome": named.record["model"]["outcome"],
            "cutoff": predictor.cutoff or 0.5,
        },
        params={"key": named.key, "specificity": specificity, "rescale": rescale},
        design=truth.design,
        derived_from=predictor.slots.key,
    )
    return copied
