"""Time the panel tools beside their peers, in one run.

python benchmarks/panels_speed.py [few_samples single_cell growth atlas]
"""

import sys
import time
import timeit
import warnings
from functools import partial

import anndata as ad
import harness
import numpy as np
import scanpy as sc
from sklearn.preprocessing import scale
from sklearn.svm import SVC, LinearSVC
from threadpoolctl import threadpool_limits

import genesieve as gs


def cpu(call, repeat):
    """The least CPU time of `call()`. Repeats absorb the warm-up."""
    with threadpool_limits(1):
        return min(timeit.repeat(call, timer=time.process_time, repeat=repeat, number=1))


def select(adata, groupby="label", n_jobs=1, **options):
    gs.tl.ensemble_rfe(adata, groupby, n_jobs=n_jobs, batch_key=False, covariates=False, **options)


def eliminate(model, x, y):
    """One SVM-RFE run over scikit-learn, dropping a fifth of the remaining genes a round."""
    while x.shape[1] > 1:
        weights = (model.fit(x, y).coef_ ** 2).sum(axis=0)
        x = x[:, np.sort(np.argsort(weights)[max(1, x.shape[1] // 5) :])]


def two_classes(n, p):
    """Correlated genes, of which 50 differ between the classes."""
    rng = np.random.default_rng(0)
    y = np.arange(n) % 2
    x = rng.normal(size=(n, p)) + rng.normal(size=(n, 10)) @ rng.normal(size=(10, p)) / 5
    x[:, :50] += 0.8 * y[:, None]
    adata = ad.AnnData(x.astype(np.float32))
    adata.obs["label"] = y
    return adata


def few_samples_row(name, adata, members=5):
    x, y = scale(adata.X.astype(float)), adata.obs["label"].to_numpy()
    draws = np.random.default_rng(0).integers(len(y), size=(members, len(y)))
    loop = cpu(lambda: [eliminate(SVC(kernel="linear"), x[d], y[d]) for d in draws], 1)
    published = partial(select, adata, C=1, class_weight=None)
    ours, peer = cpu(published, 5), loop * 40 / members
    one, two = (harness.seconds(partial(published, n_jobs=n_jobs)) for n_jobs in (1, 2))
    return {
        "input": f"{name}, {adata.n_obs} x {adata.n_vars:,}",
        "SVC loop (s)": peer,
        "C=1 (s)": ours,
        "speed-up (target 25)": peer / ours,
        "two threads (target 1.7)": one / two,
        "defaults (s)": cpu(partial(select, adata), 5),
    }


def few_samples():
    inputs = [("simulated", two_classes(n, p)) for n, p in ((50, 7000), (100, 12000), (200, 22000))]
    if harness.DATA.is_dir():
        inputs += [(n, harness.load_logged(n)) for n in ("leukemia_golub", "prostate_singh_12600")]
    harness.table(
        "Ensemble RFE, 40 bootstraps (the SVC loop is timed on 5 and scaled up)",
        [few_samples_row(*named) for named in inputs],
    )


def single_cell_row(name):
    adata = harness.load_logged(name)
    ours = cpu(partial(select, adata, "cell_type", sample_key=False), 2)
    x, y = adata.X[:, adata.X.getnnz(axis=0) > 0], adata.obs["cell_type"].to_numpy()
    with warnings.catch_warnings(action="ignore"):  # LinearSVC does not always converge
        peer = cpu(lambda: eliminate(LinearSVC(class_weight="balanced"), x, y), 1)
    return {
        "input": f"{name}, {adata.n_obs:,} x {adata.n_vars:,}",
        "defaults, 40 members (s)": ours,
        "one LinearSVC elimination (s)": peer,
        "ratio (target 1)": ours / peer,
    }


def single_cell():
    rows = [single_cell_row(name) for name in ("sc_pbmc3k", "sc_pbmc_sorted_zheng")]
    harness.table("Many classes, sparse cells", rows)


def growth():
    """Time ten times the samples, and ten times the classes."""
    rng, inputs = np.random.default_rng(0), {}
    for n in (100, 1000, 10_000):
        inputs[f"2 classes, {n:,} x 5,000"] = two_classes(n, 5000)
    for k in (10, 100):
        y = np.arange(10 * k) % k
        x = rng.normal(size=(10 * k, 2000)) + 3 * np.eye(k, 2000)[y]
        inputs[f"{k} classes of 10 samples x 2,000"] = ad.AnnData(x, {"label": y.astype(str)})
    rows = [
        {"input": name, "seconds": cpu(partial(select, adata), 1 if "100 classes" in name else 3)}
        for name, adata in inputs.items()
    ]
    harness.table("Defaults as the input grows", rows)


def atlas_ours(n_cells):
    adata = harness.atlas(n_cells)
    seconds = cpu(partial(select, adata, "cell_type", n_genes=100), 2)
    planted = {int(gene.removeprefix("gene")) // 30 for gene in gs.get.panel(adata)}
    return seconds, len(planted & set(range(20)))


def atlas_row(n_cells):
    (ours, covered), peak = harness.in_fresh_process(atlas_ours, n_cells)
    adata = harness.atlas(n_cells)
    peer = cpu(lambda: sc.tl.rank_genes_groups(adata, "cell_type", method="t-test"), 2)
    return {
        "cells": f"{n_cells:,}",
        "defaults (s)": ours,
        "scanpy t-test (s)": peer,
        "ratio (target 10)": ours / peer,
        "types with a planted marker": f"{covered} of 20",
        "peak GiB (target 3)": peak,
    }


def atlas():
    harness.table("100 of 20,000 genes for 20 types", [atlas_row(n) for n in (10_000, 100_000)])


if __name__ == "__main__":
    parts = {f.__name__: f for f in (few_samples, single_cell, growth, atlas)}
    for part in sys.argv[1:] or parts:
        parts[part]()
