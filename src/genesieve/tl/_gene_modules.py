"""Gene modules from a stored sparse PCA."""

from dataclasses import replace

import numpy as np
import pandas as pd
from anndata import AnnData

from genesieve import _anndata, _arguments
from genesieve._anndata.components import fitted_samples, score_everyone, searched_genes
from genesieve._anndata.models import store_scores
from genesieve._core import parallel
from genesieve._core.matrix import adjust
from genesieve._core.model import ScoreModel
from genesieve._core.modules.clustering import FullModule, find_modules
from genesieve._docs import shared_arguments
from genesieve._messages import InputError, warn


@shared_arguments
def gene_modules(
    adata: AnnData,
    n_modules: int | None = None,
    *,
    sample_key: _anndata.ColumnKey = None,
    batch_key: _anndata.ColumnKey = None,
    covariates: _anndata.Covariates = None,
    key: str = "sparse_pca",
    key_added: str = "gene_modules",
    n_jobs: int | None = None,
    progress: bool | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Grow each sparse component into a full module, and score the modules in every sample.

    Any gene that :func:`~genesieve.tl.sparse_pca` searched may join the one module that it marks
    best, if it stands out from the other genes there. A gene that moves against a module belongs
    to it, with a negative weight. The layer, gene names and samples are those of the sparse PCA.

    Parameters
    ----------
    adata
        Holds the result of :func:`~genesieve.tl.sparse_pca`.
    n_modules
        Form this many cores from the selected genes, by Ward's method on their loadings. By
        default each component is a core, unless it has one gene or is a slice of an earlier one.
    sample_key, batch_key, covariates
        As for :func:`~genesieve.tl.sparse_pca`, and by default the same.
    key
        Name under which the sparse PCA is stored.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Sets:

    `.var[key_added]`
        The module of each gene (`M1`, `M2`, ...); missing where unassigned.
    `.var["{key_added}_searched"]`
        The genes that could have joined a module.
    `.obsm["X_{key_added}"]`
        Samples by modules: the weighted mean of the genes' z-scores, which are relative to the
        samples that the sparse PCA was fitted on, and adjusted for batches and covariates.
    `.uns[key_added]`
        The table of `genes`, the `model` that :func:`~genesieve.tl.predict` applies, and `params`.
    """
    var, obsm = [key_added, f"{key_added}_searched"], [f"X_{key_added}"]
    slots = _anndata.Slots(adata, key_added, "gene_modules", copy, var=var, obsm=obsm)
    if n_modules is not None:
        n_modules = _arguments.integer("n_modules", n_modules, at_least=1)
    stored = _anndata.read_result(adata, key, "sparse_pca", all_genes=True)
    params, outliers = stored["params"], list(map(str, stored["outliers"]))
    source = {"layer": params["layer"], "gene_symbols": params["gene_symbols"]}
    declared = {"sample_key": sample_key, "batch_key": batch_key, "covariates": covariates}
    study = _anndata.read_design(adata, **_anndata.inherited(params, **declared))
    fitted = (fitted_samples(adata, key) & ~adata.obs_names.isin(outliers))[study.rows]
    if fitted.sum() < 2:
        raise InputError(
            f"The samples that {key!r} was fitted on are no longer in the data.",
            "Form the modules before subsetting.",
        )

    with parallel.session(n_jobs, progress):
        searched, design = searched_genes(adata, key, params), study.keeping(fitted)
        data = _anndata.read_values(adata, design, mask_var=searched, check_counts=False, **source)
        adjusted, moments = adjust(data.matrix, data.moments, design)
        adjusted, moments = adjusted.select(columns=moments.varies), moments.select(moments.varies)
        loadings = np.asarray(adata.varm[key])[adjusted.columns]
        modules = find_modules(adjusted, moments, design, loadings, params["scale"], n_modules)

        genes, table = _table(modules)
        weights = np.zeros((len(genes), len(modules)))
        weights[np.arange(len(genes)), table["module"]] = table["weight"]
        weights /= np.abs(weights).sum(axis=0)
        model = ScoreModel(moments.mean[genes], np.sqrt(moments.variance[genes]), weights)
        members = adjusted.select(columns=genes)
        scores = score_everyone(adata, source["layer"], study, members, model, outliers)

    if not modules:
        warn("There are no modules: sparse PCA found no set of genes that move together.")
    names = np.array([f"M{k + 1}" for k in range(len(modules))], dtype=object)
    codes = np.full(adata.n_vars, -1)
    codes[members.columns] = table["module"]
    table.insert(
        1, "gene", data.result_names(np.searchsorted(data.matrix.columns, members.columns))
    )
    return slots.write(
        design=replace(design, outliers=outliers),
        params={"n_modules": n_modules, "key": key, **source},
        uns={
            "genes": table.assign(module=names[table["module"]]),
            "model": store_scores(model, names, adata, members.columns, source["gene_symbols"]),
        },
        var={
            var[0]: pd.Categorical.from_codes(codes, list(names)),
            var[1]: np.isin(np.arange(adata.n_vars), adjusted.columns),
        },
        obsm={obsm[0]: scores},
        derived_from=key,
    )


def _table(modules: list[FullModule]) -> tuple[np.ndarray, pd.DataFrame]:
    """List the members' positions, and their rows with each module's number."""

    def joined(field: str, dtype: type) -> np.ndarray:
        return np.concatenate([np.zeros(0, dtype), *(getattr(m, field) for m in modules)])

    return joined("genes", np.intp), pd.DataFrame(
        {
            "module": np.repeat(np.arange(len(modules)), [len(m.genes) for m in modules]),
            "weight": joined("weights", float),
            "kme": joined("kme", float),
            "core": joined("core", bool),
        }
    )
