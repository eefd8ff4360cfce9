"""Measure how panels would hold up on other samples."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

from genesieve import _anndata, _arguments
from genesieve._anndata import ColumnKey, Groups
from genesieve._core import parallel
from genesieve._core.rfe.panel import warn_unconverged
from genesieve._core.rfe.settings import Settings
from genesieve._core.stability.assessment import Assessment, load_pool
from genesieve._core.stability.selectors import BUILT_IN, EnsembleSelector, Selector, custom
from genesieve._core.stability.trials import Experiment
from genesieve._core.types import Seed
from genesieve._messages import log


def stability(
    adata: AnnData,
    groupby: str,
    *,
    selectors: Iterable[str] | Mapping[str, Any] = ("t_test", "rfe", "ensemble_rfe"),
    sizes: Iterable[int] | int = (5, 10, 20, 50, 100),
    n_subsamples: int = 50,
    train_size: float = 0.9,
    sample_key: ColumnKey = None,
    groups: Groups = None,
    reference: Any = None,
    n_bootstraps: int = 40,
    step: float = 0.2,
    C: float | Literal["auto"] = "auto",
    class_weight: Literal["balanced"] | None = "balanced",
    scale: bool = True,
    layer: str | None = None,
    mask_var: str | ArrayLike | None = None,
    gene_symbols: str | None = None,
    check_counts: bool = True,
    key_added: str = "stability",
    rng: Seed = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Compare selectors by how stable their panels are, and how well those classify new samples.

    Every selector chooses panels on the same class-stratified subsamples. A class-balanced linear
    SVM on each panel is then tested on the samples left out. Scaling, selection and training see
    the subsample only. Two controls show what the figures are worth: the same procedure with
    shuffled labels, and panels chosen on disjoint halves.

    Parameters
    ----------
    adata
        Samples or cells by genes, normalised: dense, sparse, backed or Dask. Above 5,000 rows,
        the common classes are first thinned at random.
    groupby
        Column of `adata.obs` with the classes.
    selectors
        Any of ``"t_test"``, ``"rfe"`` (plain SVM-RFE with ``C=1``), ``"ensemble_rfe"``,
        ``"ensemble_rfe_weighted"`` and ``"random"``. Or a dict from your own names to such a name,
        a scikit-learn selector, or a function ``(X, y) -> scores``, where higher is better. `X` is
        unscaled, dense or CSR, with the genes of `mask_var`; `y` numbers the sorted labels from 0.
    sizes
        The panel sizes to try.
    n_subsamples
        How many subsamples to draw. The controls take at most about as long again.
    train_size
        The share of each class, or of its donors, in a subsample.
    sample_key
        Column of `adata.obs` with the donors, which are then never split. Without it, a column
        that looks like one is an error; `False` declares the rows independent.
    groups, reference
        The classes to compare, as in :func:`~genesieve.tl.ensemble_rfe`.
    n_bootstraps, step, C, class_weight, scale
        The settings of the two ensemble selectors, as in :func:`~genesieve.tl.ensemble_rfe`.
    layer
        Layer to read instead of `adata.X`.
    mask_var
        The genes to choose from. A mask that was made with the labels spoils the estimate.
    gene_symbols
        Column of `adata.var` with the names to report.
    check_counts
        Refuse values that look like raw counts.
    key_added
        Name under which the result is stored.
    rng
        Seed or generator for the subsamples.
    n_jobs
        Number of threads; `None` uses every core.
    progress
        Show progress bars; `None` does so on a terminal or in a notebook.
    copy
        Return a modified copy and leave `adata` as it is.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Sets:

    `.uns[key_added]["summary"]`, `.uns[key_added]["bootstraps"]`
        The tables of :func:`~genesieve.get.stability_df` and
        :func:`~genesieve.get.stability_bootstraps_df`.
    `.uns[key_added]["panels"]`, `.uns[key_added]["genes"]`
        Selectors by subsamples by the panels of all sizes, end to end, as positions in `genes`.
    `.uns[key_added]["n_candidates"]`, `.uns[key_added]["params"]`
        The number of genes that could be chosen, and the settings of this run.
    """
    slots = _anndata.Slots(adata, key_added, "stability", copy)
    chosen, sizes = _read_selectors(selectors), _read_sizes(sizes)
    n_subsamples = _arguments.integer("n_subsamples", n_subsamples, at_least=2)
    train_size = _arguments.number("train_size", train_size, above=0, below=1)
    aggregation = "weighted" if EnsembleSelector(weighted=True) in chosen.values() else "linear"
    settings = Settings.checked(n_bootstraps, step, aggregation, C, class_weight, scale)
    design = _anndata.read_design(
        adata, groupby, groups=groups, reference=reference, sample_key=sample_key, fewest=3
    )
    generator = np.random.default_rng(rng)

    with parallel.session(n_jobs, progress):
        expression = _anndata.read_values(
            adata,
            design,
            layer=layer,
            mask_var=mask_var,
            gene_symbols=gene_symbols,
            check_counts=check_counts,
            strict=True,
        )
        n_candidates = expression.matrix.shape[1]
        names = expression.result_names(np.arange(n_candidates))
        if sizes[-1] >= n_candidates:
            raise ValueError(
                f"sizes asks for {sizes[-1]:,} genes, but only {n_candidates:,} are within "
                "mask_var and not constant, and a panel must leave some out. Lower sizes."
            )
        # Constant genes stay, so that the user's own selectors find the columns they expect.
        wanted = np.flatnonzero(_anndata.read_mask(adata, "var", mask_var))
        matrix = _anndata.read_matrix(adata, layer).select(design.rows, wanted)
        block, pool = load_pool(matrix, design, generator)
        experiment = Experiment(block, pool, design.reference, chosen, settings, sizes, train_size)
        log(f"Testing {len(chosen)} selectors on {n_subsamples} subsamples, and two controls")
        assessment = Assessment.run(experiment, n_candidates, n_subsamples, generator)
    if not assessment.converged:
        warn_unconverged()

    panels = np.array([assessment.panels(name) for name in chosen])
    used, places = np.unique(panels, return_inverse=True)
    growth = [row for name in chosen for row in assessment.growth(name)]
    uns = {
        "summary": pd.DataFrame(row for name in chosen for row in assessment.summary(name)),
        "panels": places.reshape(panels.shape).astype(np.int32),
        "genes": names[expression.matrix.columns.searchsorted(wanted[used])],
        "n_candidates": n_candidates,
        "n_classes": pool.n_classes,
    }
    if growth:
        columns = ["selector", "n_genes", "n_bootstraps", "kuncheva"]
        uns["bootstraps"] = pd.DataFrame(growth, columns=columns)
    return slots.write(
        uns=uns,
        design=design,
        params={
            "selectors": list(chosen),
            "sizes": sizes,
            "n_subsamples": n_subsamples,
            "train_size": train_size,
            "n_bootstraps": n_bootstraps,
            "step": step,
            "C": C,
            "class_weight": class_weight,
            "scale": scale,
            "layer": layer,
            "mask_var": mask_var,
            "gene_symbols": gene_symbols,
            "rng": rng,
        },
    )


def _read_selectors(selectors: Iterable[str] | Mapping[str, Any]) -> dict[str, Selector]:
    if not isinstance(selectors, Mapping):
        several = isinstance(selectors, Iterable) and not isinstance(selectors, str)
        names: list[Any] = list(selectors) if several else [selectors]
        if not all(isinstance(name, str) for name in names):
            raise TypeError("Give your own selectors a name: selectors={'mine': selector}.")
        selectors = {name: name for name in names}
    if not selectors:
        raise ValueError("selectors is empty. Name at least one, such as 'ensemble_rfe'.")
    return {
        str(name): BUILT_IN[_arguments.choice("selectors", given, BUILT_IN)]
        if isinstance(given, str)
        else custom(name, given)
        for name, given in selectors.items()
    }


def _read_sizes(sizes: Iterable[int] | int) -> tuple[int, ...]:
    given = sizes if isinstance(sizes, Iterable) else [sizes]
    checked = {_arguments.integer("sizes", size, at_least=1) for size in given}
    if not checked:
        raise ValueError("sizes is empty. Give at least one panel size, such as sizes=[20].")
    return tuple(sorted(checked))
