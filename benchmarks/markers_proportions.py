"""Measure proportions from a reference against true fractions, beside NNLS and nu-SVR.

python benchmarks/markers_proportions.py
"""

import time
import warnings

import anndata as ad
import numpy as np
import pandas as pd
import scanpy as sc
from harness import table
from markers_cases import COHORTS, cohort_references, held_out_references, measured
from markers_priors import cells
from scipy.optimize import nnls
from sklearn.svm import NuSVR
from threadpoolctl import threadpool_limits

import genesieve as gs


def ours(adata, reference, **settings):
    groupby = "cell_type" if isinstance(reference, ad.AnnData) else None
    with warnings.catch_warnings(action="ignore"):
        gs.tl.proportions(adata, reference, groupby, n_jobs=1, **settings)
    return gs.get.proportions_df(adata)


def signature(adata, reference):
    """The linear values and the profiles of the markers that `ours` has just chosen."""
    genes = adata.uns["proportions"]["genes"]["gene"]
    if isinstance(reference, ad.AnnData):
        means = sc.get.aggregate(reference, "cell_type", "mean")
        reference = means.to_df("mean").T
    reference = reference.rename(index=str.upper)
    profiles = reference[~reference.index.duplicated()].loc[genes.str.upper()]
    return adata[:, genes].to_df().astype(float), profiles


def least_squares(profiles, sample):
    return nnls(profiles, sample)[0]


def support_vectors(profiles, sample):
    """As CIBERSORT: standardise both sides, and take the best of three values of nu."""
    profiles, sample = ((x - x.mean()) / x.std() for x in (profiles, sample))
    fits = (NuSVR(nu=nu, kernel="linear").fit(profiles, sample) for nu in (0.25, 0.5, 0.75))
    shares = [(w := fit.coef_[0].clip(min=1e-12)) / w.sum() for fit in fits]
    return min(shares, key=lambda w: np.square(profiles @ w - sample).sum())


def rival(fit, values, profiles):
    rows = [fit(profiles.to_numpy(), sample) for sample in values.to_numpy()]
    return pd.DataFrame(rows, values.index, profiles.columns)


def accuracy(cases):
    rows = []
    for case in cases:
        found = {"ours": ours(case.adata, case.given, log_base=2)}
        logs, profiles = signature(case.adata, case.given)
        found["NNLS"] = rival(least_squares, 2**logs, profiles)
        found["nu-SVR"] = rival(support_vectors, 2**logs, profiles)
        truth = case.truth[found["ours"].columns]
        truth, row = truth.div(truth.sum(axis=1), axis=0), {"data": case.family}
        for method, shares in found.items():
            shares = shares.div(shares.sum(axis=1), axis=0)
            row[f"{method}: Spearman"] = shares.rank().corrwith(truth.rank()).fillna(0).mean()
            row[f"{method}: error"] = (shares - truth).abs().mean().mean()
        ends = gs.get.proportion_intervals_df(case.adata)
        row["covered"] = (
            pd.Series(truth.to_numpy().ravel()).between(ends["low"], ends["high"]).mean()
        )
        rows.append(row | {"width": (ends["high"] - ends["low"]).mean()})
    results = pd.DataFrame(rows)
    means = results.groupby("data", sort=False).mean().reset_index().to_dict("records")
    return [*means, {"data": "all runs", **results.drop(columns="data").mean()}]


def missing_types():
    """How the fit follows the true share of a type that the reference lacks."""
    for family, lacking in (
        ("blood, Shen-Orr", "Neut"),
        ("PBMC, Newman", "Mono"),
        ("blood, SDY420", "Mono"),
        ("blood, SDY420", "B"),
    ):
        (adata, truth), reference = measured(COHORTS[family]), cells("sc_pbmc3k")
        ours(adata, reference[reference.obs["cell_type"] != lacking], log_base=2)
        follows = adata.obs["proportions_fit"].corr(truth[lacking], method="spearman")
        yield {"data": family, "lacking": lacking, "Spearman of fit and share": follows}


def speed():
    """500 samples x 20,000 genes and 20 types. nu-SVR is timed on five samples."""
    rng = np.random.default_rng(0)
    levels = rng.lognormal(3, 1, (20_000, 1)) * rng.lognormal(0, 0.7, (20_000, 20))
    mixed = rng.dirichlet(np.ones(20), 500) @ levels.T * rng.lognormal(0, 0.3, (500, 20_000))
    adata, reference = (
        ad.AnnData(mixed),
        pd.DataFrame(levels).rename(index=str, columns="t{}".format),
    )
    with threadpool_limits(1):
        start = time.process_time()
        ours(adata, reference)
        seconds = time.process_time() - start
        values, profiles = signature(adata, reference)
        start = time.process_time()
        rival(support_vectors, values[:5], profiles)
        theirs = 100 * (time.process_time() - start)
    return {"ours, s": seconds, "nu-SVR, s": theirs, "times faster": theirs / seconds}


if __name__ == "__main__":
    table("Mixtures", accuracy(held_out_references()))
    table("Measured cohorts", accuracy(cohort_references()))
    table("A missing cell type", list(missing_types()))
    table("Speed", [speed()])
