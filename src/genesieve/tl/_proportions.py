"""Estimate the cell composition of bulk samples from a reference."""

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

from genesieve import _anndata
from genesieve._anndata.marker_results import score_columns, text_frame
from genesieve._anndata.reference import LogBase, read_profiles, read_scale
from genesieve._core import deconvolution, parallel
from genesieve._core.matrix import scan
from genesieve._docs import shared_arguments
from genesieve._messages import InputError, arg, listing, log, warn
from genesieve.io._references import Orthologues, Reference, as_orthologues, as_reference

_NO_FIT, _LOW_FIT = 0.05, 0.3  # a change of platform alone leaves 0.45 to 0.8
_POOR_FIT = 2 / 3  # of the median sample's


@shared_arguments
def proportions(
    adata: AnnData,
    reference: Reference,
    groupby: str | None = None,
    *,
    log_base: LogBase = None,
    reference_log_base: LogBase = None,
    reference_layer: str | None = None,
    orthologues: Orthologues | None = None,
    layer: str | None = None,
    mask_var: str | ArrayLike | None = None,
    gene_symbols: str | None = None,
    key_added: str = "proportions",
    n_jobs: int | None = None,
    progress: bool | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Estimate the share of each of a reference's cell types in each sample.

    Each type's 50 most specific genes are weighed by how well they follow it in this cohort. How
    samples differ from one another is fitted to each gene's ratio to its cohort mean, in which the
    difference between the platforms cancels. The cohort's mean composition has no such protection,
    and **is the less certain part**: all samples can be too high or too low for a type together.

    A reference of raw counts tells how much RNA a cell of each type holds, and gives shares of
    cells. One that is normalised gives shares of RNA.

    Parameters
    ----------
    adata
        Samples by genes: counts or other linear values, or logs of a stated base. Pass all the
        samples of a cohort together, and all their genes.
    reference
        An AnnData of cells, or a table of genes x cell types, or the path of either. It should
        have every abundant type of the tissue, as the shares sum to one over its types.
    groupby
        Column of the reference's `obs` with the cell types.
    log_base, reference_log_base
        The base of the logs, or `False` for linear values. `None` takes values as linear if they
        are counts or pass 30, and else reads the base that `scanpy.pp.log1p` stored or stops.
    reference_layer
        Layer of the reference to read instead of its `X`, such as that with its counts.
    orthologues
        For a reference of another species: a dict from its genes to those of the data, or a
        DataFrame or path with a column for each species.
    gene_symbols
        Column of `adata.var` whose names the reference may use, beside `adata.var_names`.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Sets:

    `.obsm[key_added]`, `.obsm["{key_added}_low"]`, `.obsm["{key_added}_high"]`
        The shares and their 95% intervals, samples by cell types.
        :func:`~genesieve.get.proportions_df` and :func:`~genesieve.get.proportion_intervals_df`
        label them.
    `.obs["{key_added}_{cell type}"]`
        The shares again, for scanpy's plots. A slash in a type's name becomes an underscore.
    `.obs["{key_added}_fit"]`
        The share of the sample's expression that the reference accounts for. It falls where the
        sample holds a cell type that the reference lacks.
    `.uns[key_added]["cohort"]`
        The table that :func:`~genesieve.get.cell_types_df` returns.
    `.uns[key_added]["genes"]`
        Each `cell_type`'s markers: the `gene`, its `agreement` with the fit over the samples, and
        its `weight`.
    `.uns[key_added]["cell_types"]`, `.uns[key_added]["params"]`
        The name of each column, and the settings of this run.
    """
    tables = [key_added, f"{key_added}_low", f"{key_added}_high"]
    slots = _anndata.Slots(adata, key_added, "proportions", copy, obsm=tables)
    wanted = _anndata.read_mask(adata, "var", mask_var)
    names = _anndata.gene_names(adata, gene_symbols)
    with parallel.session(n_jobs, progress):
        matrix = _anndata.read_matrix(adata, layer).select(columns=wanted)
        moments = scan(matrix)
        _anndata.require_finite(moments.squares, names[wanted])
        scale = read_scale(adata, matrix, moments, log_base, "log_base")
        profiles = read_profiles(
            adata,
            as_reference(reference),
            groupby,
            wanted,
            gene_symbols=gene_symbols,
            orthologues=as_orthologues(orthologues),
            layer=reference_layer,
            log_base=reference_log_base,
        )
        types, markers = profiles.cell_types, deconvolution.specific_genes(profiles.values)
        columns = score_columns(key_added, [*types, "fit"])
        if alike := [name for name, genes in zip(types, markers, strict=True) if not len(genes)]:
            raise InputError(
                f"In the reference, no gene of the data is higher in {listing(alike)} than in all "
                "other cell types, so those cannot be told apart.",
                "Merge them with their closest types, or leave them out.",
            )
        log(f"Fitting {len(types)} cell types to {adata.n_obs:,} samples")
        shared, genes = np.searchsorted(matrix.columns, profiles.genes), np.concatenate(markers)
        levels, means = deconvolution.relative_levels(matrix, scale, shared[genes])
        if (empty := ~levels.any(axis=1)).any():
            raise InputError(
                "These samples express none of the reference's markers: "
                f"{listing(adata.obs_names[empty])}.",
                "Remove them.",
            )
        found = deconvolution.deconvolve(levels, means[shared], profiles.values, markers)

    _check_fit(adata.obs_names, found, scale.base)
    sizes, labels = [len(own) for own in markers], np.array(types, dtype=object)
    by_type = np.split(found.agreement, np.cumsum(sizes)[:-1])
    cohort = {
        "cell_type": labels,
        "n_genes": np.array(sizes),
        "mean": found.cohort.value[0],
        "mean_low": found.cohort.low[0],
        "mean_high": found.cohort.high[0],
        "agreement": np.array([np.median(own) for own in by_type]),
    }
    weights = {
        "cell_type": labels.repeat(sizes),
        "gene": names[profiles.genes[genes]],
        "agreement": found.agreement,
        "weight": found.weights,
    }
    shares = found.samples
    return slots.write(
        obsm=dict(zip(tables, (shares.value, shares.low, shares.high), strict=True)),
        obs=dict(zip(columns, [*shares.value.T.copy(), found.explained], strict=True)),
        uns={"cell_types": labels, "cohort": text_frame(cohort), "genes": text_frame(weights)},
        params={
            "reference_groupby": groupby,
            "log_base": scale.base or False,
            "reference_log_base": reference_log_base,
            "reference_layer": reference_layer,
            "layer": layer,
            "mask_var": mask_var if isinstance(mask_var, str) else None,
            "gene_symbols": gene_symbols,
        },
    )


def _check_fit(samples: pd.Index, found: deconvolution.Composition, log_base: float | None) -> None:
    """Say where the reference does not account for the values."""
    usual = np.median(found.explained)
    cause = f"The reference accounts for only {usual:.0%} of the median sample's expression"
    mask = f"If a few genes such as globins fill the samples, drop them with {arg('mask_var')}."
    if usual < _NO_FIT and log_base:
        raise InputError(
            f"{cause}, once logs to the base {log_base:.3g} are undone.",
            f"State the right {arg('log_base')}.",
            f"Or, if the values are linear, pass {arg('log_base', False)}.",
            mask,
        )
    if usual < _LOW_FIT:
        warn(
            f"{cause}. It may be of another tissue or lack an abundant cell type, and then these "
            "proportions are wrong.",
            mask,
        )
        return
    poor = found.explained < _POOR_FIT * usual
    if (poor := poor | (found.consistent < _POOR_FIT * np.median(found.consistent))).any():
        warn(
            f"The reference fits these samples far worse than the others: "
            f"{listing(samples[poor], 20)}. They may hold a cell type that it lacks, which "
            "makes their proportions too high, or have their genes in another order."
        )
