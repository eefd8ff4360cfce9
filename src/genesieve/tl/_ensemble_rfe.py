"""Choose a small panel of genes that tells classes apart."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

from genesieve import _anndata, _arguments
from genesieve._anndata import ColumnKey, Groups, NamedDesign
from genesieve._core import parallel
from genesieve._core.rfe.ensemble import Problem
from genesieve._core.rfe.panel import Panel, choose_panel, ranks_among
from genesieve._core.rfe.settings import Settings
from genesieve._core.svm.pairs import contrasts
from genesieve._core.types import Floats, Ints, Seed
from genesieve._messages import listing, log
from genesieve.tl._panel_model import PanelModel


def ensemble_rfe(
    adata: AnnData,
    groupby: str,
    *,
    n_genes: int = 20,
    n_bootstraps: int = 40,
    step: float = 0.2,
    aggregation: Literal["linear", "weighted"] = "linear",
    C: float | Literal["auto"] = "auto",
    class_weight: Literal["balanced"] | None = "balanced",
    scale: bool = True,
    groups: Groups = None,
    reference: Any = None,
    sample_key: ColumnKey = None,
    include: Iterable[str] | str | None = None,
    layer: str | None = None,
    mask_var: str | ArrayLike | None = None,
    gene_symbols: str | None = None,
    check_counts: bool = True,
    key_added: str = "ensemble_rfe",
    rng: Seed = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Choose one panel of genes that tells all classes apart and holds up under resampling.

    On each bootstrap sample, linear SVMs are trained and the genes with the smallest squared
    weights are dropped, round after round. The rankings are then summed. Expects normalised
    values, best on a log scale. :func:`~genesieve.tl.stability` tells how such a panel would fare
    on new samples.

    Parameters
    ----------
    adata
        Samples or cells by genes: dense, sparse, backed or Dask.
    groupby
        Column of `adata.obs` with the classes. Samples with a missing label are left out.
    n_genes
        Size of the panel. If there is room, it has a marker of every class.
    n_bootstraps
        Members of the ensemble. 0 is plain SVM-RFE on all samples.
    step
        Each round drops ``max(1, floor(step * remaining))`` genes.
    aggregation
        ``"linear"`` sums the ranks. ``"weighted"`` weighs each member's by the out-of-bag AUC of
        its best 20 genes.
    C
        A number is the `C` of `sklearn.svm.SVC(kernel="linear")`; ``C=1, class_weight=None`` is
        the published method. ``"auto"`` keeps the margin wide in every round, whatever the units.
    class_weight
        ``"balanced"`` makes every class count alike; `None` makes every sample count alike.
    scale
        With a number for `C`, use z-scores. With ``"auto"``, also damp the quietest genes.
    groups
        Use only these classes. A single class is compared with all the others together.
    reference
        Compare each class with this one only, and not with each other. ``"rest"`` pools the
        classes that are not in `groups`.
    sample_key
        Column of `adata.obs` with the donors, which are then resampled in place of the rows.
    include
        Genes that must be in the panel. They come first, and the others complement them.
    layer
        Layer to read instead of `adata.X`.
    mask_var
        The genes to choose from: a boolean array, or the name of such a column of `adata.var`.
    gene_symbols
        Column of `adata.var` with the names to report, and to look for in `include`.
    check_counts
        Refuse values that look like raw counts.
    key_added
        Name under which the result is stored.
    rng
        Seed or generator for the resamples.
    n_jobs
        Number of threads; `None` uses every core.
    progress
        Show progress bars; `None` does so on a terminal or in a notebook.
    copy
        Return a modified copy and leave `adata` as it is.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Sets:

    `.var["{key_added}_rank"]`
        1 is best. Constant and masked genes come last.
    `.var["{key_added}_selected"]`
        True for the panel.
    `.var["{key_added}_frequency"]`
        The share of members that had the gene among their own best `n_genes`.
    `.uns[key_added]["panel"]`
        The table that :func:`~genesieve.get.panel_df` returns.
    `.uns[key_added]["model"]`
        The classifier that :func:`~genesieve.tl.predict` applies.
    `.uns[key_added]["params"]`
        The settings of this run.
    """
    slots = _anndata.Slots(adata, key_added, "ensemble_rfe", copy)
    n_genes = _arguments.integer("n_genes", n_genes, at_least=1)
    settings = Settings.checked(n_bootstraps, step, aggregation, C, class_weight, scale)
    include = [include] if isinstance(include, str) else [] if include is None else include
    included = list(dict.fromkeys(map(str, include)))
    if len(included) > n_genes:
        raise ValueError(
            f"include has {len(included)} genes, more than n_genes={n_genes}. Raise n_genes."
        )
    design = _anndata.read_design(
        adata,
        groupby,
        groups=groups,
        reference=reference,
        sample_key=sample_key,
        fewest=2 if n_bootstraps else 1,
    )

    with parallel.session(n_jobs, progress):
        expression = _anndata.read_values(
            adata,
            design,
            layer=layer,
            mask_var=mask_var,
            gene_symbols=gene_symbols,
            check_counts=check_counts,
        )
        matrix, moments = expression.matrix, expression.moments
        expression.require_genes(n_genes, "n_genes")
        fixed = _locate_included(adata, included, gene_symbols, matrix.columns)
        problem = Problem(matrix, moments, design, design.reference, fixed)
        log(f"Choosing {n_genes} of {matrix.shape[1]:,} genes for {len(design.names)} classes")
        panel = choose_panel(problem, settings, n_genes, np.random.default_rng(rng))

    names = expression.result_names(panel.genes)
    ids = np.array(adata.var_names[matrix.columns[panel.genes]].astype(str), dtype=object)
    model = PanelModel.of(panel, moments, names, ids, design.labels)
    ranks = ranks_among(adata.n_vars, matrix.columns[panel.order])
    return slots.write(
        var={
            f"{key_added}_rank": ranks,
            f"{key_added}_selected": ranks <= n_genes,
            f"{key_added}_frequency": expression.per_gene(panel.frequency, 0.0),
        },
        uns={"panel": _table(panel, model, design), "model": vars(model)},
        design=design,
        params={
            "n_genes": n_genes,
            "n_bootstraps": n_bootstraps,
            "step": step,
            "aggregation": aggregation,
            "C": C,
            "class_weight": class_weight,
            "scale": scale,
            "include": included,
            "layer": layer,
            "mask_var": mask_var,
            "gene_symbols": gene_symbols,
            "rng": rng,
        },
    )


def _locate_included(
    adata: AnnData, included: list[str], gene_symbols: str | None, usable: Ints
) -> Ints:
    """Find the included genes among the `usable` columns."""
    if not included:
        return usable[:0]
    columns = _anndata.locate_genes(adata, included, gene_symbols)
    if (lost := ~np.isin(columns, usable)).any():
        raise ValueError(
            f"include names genes that are constant or outside mask_var: "
            f"{listing(np.array(included)[lost])}. Take them out of include, or widen the mask."
        )
    return usable.searchsorted(columns)


def _table(panel: Panel, model: PanelModel, design: NamedDesign) -> pd.DataFrame:
    highest = model.class_means.argmax(axis=0)
    return pd.DataFrame(
        {
            "gene": model.genes,
            "rank": np.arange(1, len(panel.genes) + 1),
            "frequency": panel.frequency[panel.genes],
            "group": np.array(design.names, dtype=object)[highest],
            "weight": _signed_weights(model.weights, highest, design),
        }
    )


def _signed_weights(weights: Floats, highest: Ints, design: NamedDesign) -> Floats:
    """One weight per gene: towards the second of two classes, or else towards the gene's own."""
    n_classes = len(design.names)
    if n_classes == 2:
        return -weights[0] if design.reference == 1 else weights[0]
    positive, negative = contrasts(n_classes).T[:, :, None]
    towards = (positive == highest).astype(float) - (negative == highest)
    return (towards * weights).sum(axis=0) / (n_classes - 1)
