"""Measure how well the scores of marker lists track true fractions, and how specific genes are.

python benchmarks/markers_quality.py [--variants]
"""

import argparse
import warnings
from functools import cache, partial
from types import SimpleNamespace
from unittest.mock import patch

import anndata as ad
import numpy as np
import pandas as pd
import scanpy as sc
from harness import load_logged, table
from markers_cases import cohort_lists, held_out_lists
from markers_priors import BRAIN, cells, published, refined_in_r, whole_file

import genesieve as gs
from genesieve._core.markerpen import auto, lists, samples


def refined(adata, priors, **settings):
    with warnings.catch_warnings(action="ignore"):
        gs.tl.markerpen(adata, priors, n_jobs=1, **settings)
    return gs.get.markers(adata)


def zscores(adata):
    values = adata.to_df().astype(float)
    return (values - values.mean()) / values.std().clip(lower=1e-12)


def plain(adata, priors):
    genes = list({gene for genes in priors.values() for gene in genes})
    z = zscores(adata[:, genes])
    return pd.DataFrame({name: z[genes].mean(axis=1) for name, genes in priors.items()})


def ours(adata, priors, **settings):
    refined(adata, priors, **settings)
    gs.tl.abundance(adata, n_jobs=1)
    return gs.get.abundance_df(adata)


def linear_model(adata, priors):
    """Regress each sample's z-scores on all the lists and take the t values, as decoupler's MLM."""
    z = zscores(adata).to_numpy().T
    design = np.column_stack([*(adata.var_names.isin(g) for g in priors.values()), np.ones(len(z))])
    coefficients, squares = np.linalg.lstsq(design, z)[:2]
    return pd.DataFrame((coefficients[:-1] / np.sqrt(squares)).T, adata.obs_names, list(priors))


def program_on_capped(adata, priors, **settings):
    """The published program on the default's matrix, whose leading eigenvalues are capped."""
    z = zscores(adata) / np.sqrt(adata.n_obs - 1)
    values, vectors = np.linalg.eigh(z @ z.T)
    shrink = np.sqrt(np.minimum(1, 0.01 * adata.n_vars / np.maximum(values, 1e-9)))
    capped = pd.DataFrame((vectors * shrink) @ vectors.T @ z.to_numpy(), z.index, z.columns)
    return plain(adata, priors | refined(ad.AnnData(capped), priors, **settings))


def gains(cases, score=ours):
    """A row per case and cell type: the Spearman correlation with the truth, and its rise."""
    rows = []
    for case in cases:
        before, after = plain(case.adata, case.given), score(case.adata, case.given)
        trust = gs.get.cell_types_df(case.adata).set_index("cell_type") if score is ours else None
        for name in case.truth.columns.intersection(list(case.given)):
            old, new = (
                case.truth[name].corr(scores.get(name, before[name]), method="spearman")
                for scores in (before, after)
            )
            level = trust["trust_level"].get(name) if score is ours else None
            rows.append((case.family, new, new - old, level))
    return pd.DataFrame(rows, columns=["family", "accuracy", "gain", "trust"])


def compared(cases, methods):
    """A row per method: the mean gain of each family and of the families, and the worst loss."""
    rows = []
    for method, results in methods:
        means = results.groupby("family", sort=False)["gain"].mean()
        means = {**means, "mean": means.mean(), "worst": results["gain"].min()}
        rows.append(
            {"method": method}
            | {name: f"{value:+.3f}" for name, value in means.items()}
            | {"lose over 0.1": f"{(results['gain'] < -0.1).sum()} of {len(results)}"}
        )
    table(cases, rows)


def variants(cases):
    """Leave out one step at a time, and run the published program."""
    for method, change in {
        "values not winsorised": patch.object(samples, "_MOST_EXTREMES", 0),
        "components not capped": patch.object(auto, "_LARGEST_SHARE", 1),
        "no regression on the other types": patch.object(auto, "_RIDGE", 1e3),
        "no genes added": patch.object(auto, "_MOST_ADDED", 0),
        "no false discovery rate": patch.object(auto, "_FALSE_DISCOVERIES", np.inf),
        "chosen genes count equally": patch.object(
            auto, "special", SimpleNamespace(ndtr=np.ones_like, betainc=auto.special.betainc)
        ),
        "no share for the prior": patch.object(auto, "_PRIOR_WORTH", 0),
        "no background": patch.object(lists, "_BACKGROUND", 0),
    }.items():
        with change:
            yield method, gains(cases)
    # On 20 samples a search of all genes runs into chance correlations, and takes many minutes.
    largest = [case for case in cases if case.adata.n_obs > 100]
    for method, score in (("program", ours), ("program on the capped matrix", program_on_capped)):
        yield (
            f"{method}, 0.2, priors only",
            gains(cases, partial(score, penalty=0.2, candidates=[])),
        )
        yield f"{method}, 0.45, all genes", gains(largest, partial(score, penalty=0.45))


def added_by_chance(cases):
    """The genes that a list adds in a small cohort, once those outside the priors are shuffled."""
    counts = []
    for case in cases:
        if case.adata.n_obs < 30:
            adata = case.adata.copy()
            free = ~adata.var_names.isin([g for genes in case.given.values() for g in genes])
            adata.X[:, free] = np.random.default_rng(0).permuted(adata.X[:, free], axis=0)
            refined(adata, case.given)
            counts.append((gs.get.markers_df(adata)["status"] == "added").sum() / len(case.given))
    return np.mean(counts)


def by_trust(results):
    return [
        {
            "trust": level,
            "scores": len(accuracy),
            "mean accuracy": accuracy.mean(),
            "lowest": accuracy.min(),
            "below 0": int((accuracy < 0).sum()),
        }
        for level, accuracy in results.groupby("trust")["accuracy"]
    ]


@cache
def specific_genes():
    """Genes x types: whether single brain cells have it twice as high there as in any other."""
    adata = cells("sc_brain_darmanis").copy()
    sc.pp.filter_genes(adata, min_cells=10)
    sc.pp.normalize_total(adata)
    means = adata.to_df().groupby(adata.obs["cell_type"].astype(str)).mean().T
    return pd.DataFrame({t: means[t] > 2 * means.drop(columns=t).max(axis=1) for t in BRAIN})


def specific_share(lists):
    """The share of specific genes, among those that the single cells express."""
    return pd.concat(specific_genes()[t].reindex(g).dropna() for t, g in lists.items()).mean()


def brain_specificity(priors):
    brain = load_logged("bulk_rosmap_markerpen")
    priors = {t: [g for g in genes if g in brain.var_names] for t, genes in priors.items()}
    found = refined(brain, priors)
    added = {t: [g for g in genes if g not in priors[t]] for t, genes in found.items()}
    return {
        "prior": specific_share(priors),
        "refined": specific_share(found),
        "added genes": specific_share(added),
        "added": sum(map(len, added.values())),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variants", action="store_true", help="also leave out each step")
    with_variants = parser.parse_args().variants
    for title, cases in (("Mixtures", held_out_lists()), ("Measured cohorts", cohort_lists())):
        cases = list(cases)
        methods = [("default", gains(cases)), ("linear model (MLM)", gains(cases, linear_model))]
        if with_variants and title == "Measured cohorts":
            methods += variants(cases)
            with patch.object(auto, "_FALSE_DISCOVERIES", np.inf):
                uncontrolled = added_by_chance(cases)
            row = {"default": added_by_chance(cases), "no false discovery rate": uncontrolled}
            table("Shuffled genes that a list adds", [row])
        compared(f"{title}: gain over the prior's mean z-score", methods)
        table(f"{title}: accuracy by trust", by_trust(methods[0][1]))
    sources = {"Qiu et al.": whole_file("brain"), "PanglaoDB": published("PanglaoDB", BRAIN)}
    table(
        "Share of specific markers in the brain",
        [{"lists": name, **brain_specificity(priors)} for name, priors in sources.items()],
    )
    if in_r := refined_in_r():
        print(f"\nThe lists refined in R: {specific_share(in_r):.3f}")


if __name__ == "__main__":
    main()
