"""Time every tool, table, plot and estimator on inputs of five shapes, each beside a baseline.

Times are CPU seconds on one thread.
"""

import argparse
import io
import os
import time
import timeit
import warnings
from functools import partial
from pathlib import Path

import anndata as ad
import harness
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import genesieve as gs


def dense(n_obs, n_vars, n_types):
    """Each class raises 30 genes of its own, which also vary together within it."""
    rng = np.random.default_rng(7)
    types = np.arange(n_obs) % n_types
    x = rng.standard_normal((n_obs, n_vars), dtype=np.float32) + 6
    for t in range(max(n_types, 5)):
        x[:, 30 * t : 30 * (t + 1)] += ((types == t) + rng.normal(size=n_obs))[:, None]
    adata = ad.AnnData(x)
    adata.obs["cell_type"] = pd.Categorical([f"type {t}" for t in types])
    adata.var_names = [f"gene{j}" for j in range(n_vars)]
    return adata


INPUTS = {
    "small": partial(dense, 60, 2000, 2),
    "wide": partial(dense, 240, 30_000, 2),
    "tall": partial(dense, 20_000, 1000, 3),
    "sparse": partial(harness.atlas, 20_000, 15_000, 8, seed=7),
    "many classes": partial(harness.atlas, 10_000, 5000, 30, 300, seed=7),
}


PANEL = {"panel", "panel_df", "reference_genes"}
ASSAY = {"panel_types_df", "panel_pairs_df", "substitutes_df", "panel_expression", "panel_gain"}


def priors(adata):
    """Twenty true markers and five wrong ones for each of up to ten types."""
    types = range(min(10, max(5, adata.obs["cell_type"].nunique())))
    wrong = adata.var_names[-50:]
    return {f"type {t}": [*adata.var_names[30 * t :][:20], *wrong[5 * t :][:5]] for t in types}


def calls(adata):
    """Name, call, and the name of its baseline; in an order in which they can run."""
    tl, markers, labels = gs.tl, priors(adata), adata.obs["cell_type"]
    size = max(20, 2 * labels.nunique())

    tested, shares = adata.copy(), ad.AnnData(np.expm1(adata.X[:500]), var=adata.var[[]])
    reference = ad.AnnData(np.expm1(adata.X[:2000]), adata.obs[:2000], adata.var[[]])

    def every(module, use):
        """Call each function on the object that has its result."""
        homes = {"proportions": shares, "proportion": shares, "validation": tested}
        homes |= {"predictions": tested}
        apart = {"correlation_df", "stability_batches_df"}

        def call(name):
            function = getattr(module, name)
            key = "design_panel" if name in ASSAY else "ensemble_rfe" if name in PANEL else None
            return use(
                partial(function, key=key) if key else function,
                homes.get(name.split("_")[0], adata),
            )

        return lambda: [call(name) for name in module.__all__ if name not in apart]

    def draw(plot, data):
        from matplotlib import pyplot

        np.ravel(plot(data, show=False))[0].figure.savefig(io.BytesIO())
        pyplot.close()

    return [
        ("tl.ensemble_rfe", lambda: tl.ensemble_rfe(adata, "cell_type", n_genes=size), "RFE"),
        ("tl.predict", lambda: tl.predict(tested, adata, key="ensemble_rfe"), "scores"),
        (
            "tl.validate",
            lambda: tl.validate(tested, adata, "cell_type", key="ensemble_rfe"),
            "scores",
        ),
        ("tl.design_panel", lambda: tl.design_panel(adata, "cell_type", n_genes=size), "RFE"),
        ("tl.stability", lambda: tl.stability(adata, "cell_type", n_subsamples=2), "RFE"),
        ("tl.sparse_pca", lambda: tl.sparse_pca(adata), "PCA"),
        ("tl.gene_modules", lambda: tl.gene_modules(adata), "scores"),
        ("tl.compare_modules", lambda: tl.compare_modules(adata, "cell_type"), "permutations"),
        ("tl.enrich_modules", lambda: tl.enrich_modules(adata, markers, rename=False), "scores"),
        ("tl.associate", lambda: tl.associate(adata, "cell_type", key="gene_modules"), "scores"),
        ("tl.module_preservation", lambda: tl.module_preservation(adata, adata), "permutations"),
        ("tl.markerpen", lambda: tl.markerpen(adata, markers), "PCA"),
        ("tl.abundance", lambda: tl.abundance(adata), "scores"),
        ("tl.proportions", lambda: tl.proportions(shares, reference, "cell_type"), "PCA"),
        ("EnsembleRFE.fit", lambda: gs.estimators.EnsembleRFE(size).fit(adata.X, labels), "RFE"),
        ("FantopePCA.fit", lambda: gs.estimators.FantopePCA().fit(adata.X), "PCA"),
        ("all of get", every(gs.get, lambda table, data: table(data)), "scores"),
        ("all of pl", every(gs.pl, draw), "figures"),
    ]


def seconds(call, repeat=3):
    return min(timeit.repeat(call, timer=time.process_time, repeat=repeat, number=1))


def baselines(adata):
    """Seconds taken by what users would otherwise run. See docs/performance.md."""
    import scanpy as sc
    from matplotlib import pyplot
    from sklearn.feature_selection import RFE
    from sklearn.svm import LinearSVC

    codes, markers = adata.obs["cell_type"].cat.codes.to_numpy(), priors(adata)
    modules = [adata[:10_000, genes].to_df().to_numpy() for genes in gs.get.modules(adata).values()]

    def permutation():
        labels = np.random.default_rng().permutation(codes[:10_000])
        return [np.corrcoef(x[labels == c].T) for x in modules for c in np.unique(labels)]

    def figure():
        pyplot.plot([0, 1])
        pyplot.savefig(io.BytesIO())
        pyplot.close()

    def scores():
        for genes in markers.values():
            sc.tl.score_genes(adata, genes)

    rfe = RFE(LinearSVC(C=0.01), n_features_to_select=20, step=0.2)
    return {
        "RFE": seconds(lambda: rfe.fit(adata.X, codes), 1),
        "PCA": seconds(lambda: sc.pp.pca(adata), 1),
        "scores": seconds(scores, 2),
        "permutations": 999 * seconds(permutation),
        "figures": len(gs.pl.__all__) * seconds(figure),
    }


def measure(name):
    warnings.simplefilter("ignore")
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    threadpool_limits(1)
    adata, rows = INPUTS[name](), []
    for label, call, baseline in calls(adata):
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        first = seconds(call, 1)
        warm = first if first > 5 else seconds(call, 1 if first > 1 else 3)
        times = {"first (s)": first, "warm (s)": warm, "peak (GiB)": harness.peak_gib()}
        rows.append({"call": label, **times, "baseline": baseline})
    others = baselines(adata)
    for row in rows:
        row["baseline / warm"] = others[row["baseline"]] / row["warm (s)"]
    return adata.shape, rows


def main(names=tuple(INPUTS)):
    for name in names:
        (shape, rows), _ = harness.in_fresh_process(measure, name)
        harness.table("{}: {:,} x {:,}".format(name.capitalize(), *shape), rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="*", help=f"any of: {', '.join(INPUTS)}")
    main(parser.parse_args().inputs or INPUTS)
