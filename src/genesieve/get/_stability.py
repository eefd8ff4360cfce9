"""How stable and how accurate each selector's panels are."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from genesieve import _anndata
from genesieve._core.stability.statistics import Kuncheva
from genesieve._core.types import Ints
from genesieve._docs import shared_arguments
from genesieve._messages import InputError

_LACKING = {
    "batches": ("no batch that was left out", "with a batch_key"),
    "recall": ("no recall by class", "on classes"),
    "bootstraps": ("no ensemble", "with 'ensemble_rfe' or its weighted form among the selectors"),
}


@shared_arguments
def stability_df(adata: AnnData, *, key: str = "stability") -> pd.DataFrame:
    """Sum up each selector at each panel size.

    Parameters
    ----------
    adata
        An object on which :func:`~genesieve.tl.stability` has run.

    Returns
    -------
    A row per `selector` and `n_genes`.

    `bcr_new_batch`, `auc_new_batch`
        With a `batch_key`: the accuracy in a batch that was left out whole. Read these first.
    `kuncheva`, `bcr`, `auc`
        The mean overlap between panels (0 by chance, 1 if identical), and the balanced
        classification rate and ROC area on the samples left out. For a number or survival,
        `concordance` takes the place of `bcr` throughout, and there is no `auc`.
    `*_low`, `*_high`
        Their 95% intervals, which allow for the overlap between subsamples.
    `kuncheva_shuffled`, `bcr_shuffled`
        The same with shuffled labels: what the overlap between subsamples gives by itself.
    `kuncheva_halves`
        The overlap between panels from disjoint halves: what a second study of half the size
        would confirm.
    `recommended`
        True for the selector's smallest size whose BCR is within one standard error of its best,
        among those whose intervals lie above chance. A selector may have none.
    """
    return _table(adata, key, "summary")


@shared_arguments
def stability_batches_df(adata: AnnData, *, key: str = "stability") -> pd.DataFrame:
    """List the accuracy in each batch, of panels that were chosen and trained on the others.

    Parameters
    ----------
    adata
        An object on which :func:`~genesieve.tl.stability` has run with a `batch_key`.

    Returns
    -------
    A row per `selector`, `n_genes` and `batch`, with its `n` samples and their `bcr` and `auc`, or
    `concordance`. A batch with one class is not tested. More than 20 are left out in 20 groups.
    """
    return _table(adata, key, "batches")


@shared_arguments
def stability_recall_df(adata: AnnData, *, key: str = "stability") -> pd.DataFrame:
    """List how well each class is recognised among the samples left out.

    Parameters
    ----------
    adata
        An object on which :func:`~genesieve.tl.stability` has run on classes.

    Returns
    -------
    A row per `selector`, `n_genes` and class (`group`), with its `n` samples, the share of them
    that is called rightly (`recall`, from `recall_low` to `recall_high`; with a `batch_key` also
    `recall_new_batch`), and the class that it is most often `confused_with`, or ``""``.
    """
    return _table(adata, key, "recall")


@shared_arguments
def stability_confusion_df(adata: AnnData, *, key: str = "stability") -> pd.DataFrame:
    """List the pairs of classes that stay confused.

    Parameters
    ----------
    adata
        An object on which :func:`~genesieve.tl.stability` has run on classes.

    Returns
    -------
    A row per `selector`, `n_genes`, true class (`group`) and other class that it was ever
    `predicted` as, the worst first. `share` is the part of the group's left-out samples that was;
    with a `batch_key`, `share_new_batch` is that in a left-out batch.
    """
    recall = _table(adata, key, "recall")
    if "confusion" in _anndata.read_result(adata, key, "stability"):
        return _table(adata, key, "confusion")
    shares = dict.fromkeys(["share_new_batch"] * ("recall_new_batch" in recall) + ["share"], 0.0)
    return recall.loc[[], ["selector", "n_genes", "group"]].assign(predicted="", **shares)


@shared_arguments
def stability_pairs_df(adata: AnnData, *, key: str = "stability") -> pd.DataFrame:
    """List the Kuncheva index of every two subsamples.

    Parameters
    ----------
    adata
        An object on which :func:`~genesieve.tl.stability` has run.

    Returns
    -------
    A row per `selector`, `n_genes` and pair of subsamples (`first`, `second`), with `kuncheva`.
    """
    result, tables = _anndata.read_result(adata, key, "stability"), []
    include = result["params"].get("include")
    n_included = 0 if include is None else len(include)
    for labels, panels, _ in _panels(result):
        first, second = np.triu_indices(len(panels), 1)
        size = panels.shape[1]
        fixed = size if labels["selector"] in _lists(result) else n_included
        index = Kuncheva(size, fixed, result["n_candidates"]).all_pairs(panels)[first, second]
        tables.append(pd.DataFrame({**labels, "first": first, "second": second, "kuncheva": index}))
    return pd.concat(tables, ignore_index=True)


@shared_arguments
def stability_genes_df(adata: AnnData, *, key: str = "stability") -> pd.DataFrame:
    """List how often each gene was chosen.

    Parameters
    ----------
    adata
        An object on which :func:`~genesieve.tl.stability` has run.

    Returns
    -------
    A row per `selector`, `n_genes` and `gene` that was ever chosen, with the share of subsamples
    that chose it as `frequency`; the most frequent first.
    """
    result, tables = _anndata.read_result(adata, key, "stability"), []
    for labels, panels, names in _panels(result):
        genes, counts = np.unique(panels, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        columns = {"gene": names[genes[order]], "frequency": counts[order] / len(panels)}
        tables.append(pd.DataFrame({**labels, **columns}))
    return pd.concat(tables, ignore_index=True)


@shared_arguments
def stability_bootstraps_df(adata: AnnData, *, key: str = "stability") -> pd.DataFrame:
    """List the stability that smaller ensembles would have had.

    Parameters
    ----------
    adata
        An object on which :func:`~genesieve.tl.stability` has run with an ensemble selector.

    Returns
    -------
    A row per ensemble `selector`, `n_genes` and `n_bootstraps`, with `kuncheva`.
    """
    return _table(adata, key, "bootstraps")


def _table(adata: AnnData, key: str, name: str) -> pd.DataFrame:
    result = _anndata.read_result(adata, key, "stability")
    if name not in result:
        lack, remedy = _LACKING[name]
        raise InputError(f"The result {key!r} has {lack}.", f"Run gs.tl.stability again {remedy}.")
    return result[name].reset_index(drop=True)


def _lists(result: Mapping[str, Any]) -> dict[str, _anndata.Names]:
    by_name = result["lists"].groupby("selector", observed=True) if "lists" in result else ()
    return {name: rows["gene"].to_numpy(dtype=object) for name, rows in by_name}


def _panels(result: Mapping[str, Any]) -> Iterator[tuple[dict[str, Any], Ints, _anndata.Names]]:
    """Yield the labels of each selector and size, its subsamples x genes, and the genes' names."""
    params, lists, chosen = result["params"], _lists(result), iter(result.get("panels", ()))
    for name in map(str, params["selectors"]):
        if name in lists:
            names = lists[name]
            by_size = [np.tile(np.arange(len(names)), (params["n_subsamples"], 1))]
        else:
            names = result["genes"]
            by_size = np.split(next(chosen), np.cumsum(params["sizes"])[:-1], axis=1)
        for panels in by_size:
            yield {"selector": name, "n_genes": panels.shape[1]}, panels, names
