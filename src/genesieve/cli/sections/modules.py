"""The work of ``genesieve modules``, and its section of the report."""

from typing import Any

import pandas as pd
from anndata import AnnData

from genesieve import _anndata, get, pl, tl
from genesieve._messages import alternatives
from genesieve.cli._job import Job, Outputs
from genesieve.cli._report import Plot, Section, Table, first, params_of, with_samples

OUTPUTS = Outputs(
    "Gene modules",
    ("modules.csv", "module_scores.csv", "modules.png", "scores.png"),
)


def add(
    job: Job,
    adata: AnnData,
    *,
    n_modules: int | None = None,
    groupby: str | None = None,
    fit_on: str | None = None,
    sample_key: str | None = None,
    **options: Any,
) -> None:
    """Find modules and, with `groupby`, compare them between conditions."""
    if groupby is not None and fit_on is not None:
        labels = _anndata.read_labels(adata, groupby)
        if fit_on not in labels.names:
            hint = alternatives(fit_on, labels.names)
            raise ValueError(f"--fit-on {fit_on!r} is not a condition in {groupby!r}. {hint}")
        options["mask_obs"] = labels.codes == labels.names.index(fit_on)
    job.step("Finding modules")
    tl.sparse_pca(adata, rng=job.running.seed, **job.shared, **options)
    tl.gene_modules(adata, n_modules, **job.running.workers)
    genes = get.modules_df(adata)
    by_module = genes.groupby("module", sort=False, observed=True)
    fit, settings = adata.uns["sparse_pca"], params_of(adata, "sparse_pca", "gene_modules")
    findings = [
        *(_describe_module(str(name), rows) for name, rows in by_module),
        f"The components explain {fit['variance_ratio'].sum():.1%} of the variance. At penalty "
        f"{fit['penalty']:.3g}, no solution is more than {max(fit['gap'], 1e-4):.2%} better.",
    ]
    tables = [
        Table(
            genes,
            "modules.csv",
            "Each module's genes, strongest first. A negative weight marks a gene that falls as "
            "its module rises.",
        ),
        Table(
            with_samples(get.module_scores_df(adata)),
            "module_scores.csv",
            "Each sample's score for each module: the weighted mean of its genes' z-scores.",
        ),
    ]
    if groupby is not None:
        job.step("Comparing the conditions")
        tl.compare_modules(
            adata, groupby, sample_key=sample_key, rng=job.running.seed, **job.running.workers
        )
        comparison = get.module_comparison_df(adata)
        differing = comparison.loc[comparison["p_adjusted"] < 0.05, "module"].unique()
        findings.append(
            f"Co-expression differs with {groupby} (adjusted p < 0.05) in: {first(differing)}"
        )
        meaning = (
            "coexpression is the mean correlation between the module's genes within a condition. "
            "The p-values test, by permutation, whether it is the same in all conditions."
        )
        tables.insert(1, Table(comparison, "module_comparison.csv", meaning))
        settings |= params_of(adata, "compare_modules")
    advice = (
        "A module is a set of genes that rise and fall together across the samples. Its cause may "
        "be a pathway or a cell type, but also a batch, sex or RNA quality: compare its scores "
        "with what you know of the samples."
    )
    plots = [
        Plot.of(
            pl.modules(adata, groupby, show=False),
            "modules.png",
            "Correlations between the genes, in module order",
            "Each block on the diagonal is a module. Red genes rise together; blue ones move in "
            "opposite directions.",
        ),
        Plot.of(
            pl.sparse_pca(adata, groupby, show=False),
            "scores.png",
            "The samples on the first components",
            "Each point is a sample. A component that a few outlying samples drive says little "
            "about the rest.",
        ),
    ]
    job.add(Section("Modules", findings, advice, plots, tables, settings))


def _describe_module(name: str, genes: pd.DataFrame) -> str:
    rising, falling = (genes.loc[genes["weight"] * sign > 0, "gene"] for sign in (1, -1))
    against = f"; against them {first(falling, 3)}" if len(falling) else ""
    return f"{name}, {len(genes)} genes: {first(rising, 7)}{against}"
