"""Qiu, Lei and Roeder: sparse PCA against PCA, and its solvers against each other."""

import time
import warnings

import harness
import numpy as np
from matplotlib import pyplot as plt
from sklearn.decomposition import PCA
from sklearn.metrics import silhouette_score

import genesieve as gs


def _penalty(adata):
    """The authors' choice for their spiked model."""
    return 0.5 * np.sqrt(np.log(adata.n_vars) / adata.n_obs)


def clusters(out):
    adata = gs.datasets.three_clusters()
    gs.tl.sparse_pca(adata, 2, scale=False)
    pca = PCA(2, svd_solver="full").fit(adata.X)
    fits = {
        "PCA": (pca.transform(adata.X), pca.components_.T),
        "sparse PCA": (adata.obsm["X_sparse_pca"], adata.varm["sparse_pca"]),
    }
    figure, axes = plt.subplots(1, 2, figsize=(8, 3.6), layout="constrained")
    rows = []
    for axis, (name, (scores, loadings)) in zip(axes, fits.items(), strict=True):
        axis.scatter(*scores.T, c=[f"C{k}" for k in adata.obs["cluster"].cat.codes], s=8)
        axis.set(title=name, xlabel="component 1", ylabel="component 2")
        rows.append(
            {
                "method": name,
                "genes used": int(loadings.any(axis=1).sum()),
                "weight on the two markers": float((loadings[:2] ** 2).sum() / 2),
                "silhouette": float(silhouette_score(scores, adata.obs["cluster"])),
            }
        )
    figure.savefig(out / "spca_clusters.png", dpi=90)
    harness.table("Three clusters", rows)


def consistency(sizes=(1000, 2000, 5000), n_draws=5):
    cosines = {"PCA": [], "sparse PCA, published penalty": [], "sparse PCA, automatic": []}
    for p in sizes:
        for seed in range(n_draws):
            adata = gs.datasets.johnstone_lu(p, rng=seed)
            truth = adata.varm["true_loadings"][:, 0]
            pca = PCA(1, svd_solver="arpack", random_state=0).fit(adata.X)
            cosines["PCA"].append(abs(pca.components_[0] @ truth))
            published = {"n_comps": 1, "penalty": _penalty(adata)}
            for name, options in (("published penalty", published), ("automatic", {"tol": 0.05})):
                with warnings.catch_warnings(action="ignore"):  # auto may take the data for noise
                    gs.tl.sparse_pca(adata, scale=False, **options)
                found = np.abs(truth @ adata.varm["sparse_pca"])
                cosines[f"sparse PCA, {name}"].append(found.max(initial=0))
    means = {name: np.reshape(c, (-1, n_draws)).mean(axis=1) for name, c in cosines.items()}
    rows = [{"genes": p, **{n: means[n][i] for n in means}} for i, p in enumerate(sizes)]
    harness.table(f"Johnstone-Lu: mean cosine in {n_draws} draws", rows)


def solvers(out, n=200, p=800):
    adata = gs.datasets.spiked(n, p)
    figure, axis = plt.subplots(figsize=(5.5, 3.8), layout="constrained")
    options = {"penalty": _penalty(adata), "scale": False, "n_jobs": 1}
    truth, rows = adata.varm["true_loadings"], []
    gs.tl.sparse_pca(adata, 2, tol=1e-5, key_added="exact", **options)
    optimum = adata.uns["exact"]["bound"]
    for solver in ("admm", "proximal", "subgradient", "auto"):
        with warnings.catch_warnings(action="ignore", category=gs.ConvergenceWarning):
            gs.tl.sparse_pca(adata[:, :50].copy(), 2, solver=solver, **options)  # warm-up
            start = time.perf_counter()
            gs.tl.sparse_pca(adata, 2, solver=solver, **options)
        seconds, factor = time.perf_counter() - start, adata.varm["sparse_pca_factor"]
        history = gs.get.convergence_df(adata)
        error = 1 - history["objective"] / optimum
        axis.loglog(history["seconds"], error, marker=".", label=solver)
        rows.append(
            {
                "solver": solver,
                "seconds": seconds,
                "relative error of the objective": error.iloc[-1],
                "distance to the true projector": np.linalg.norm(
                    factor @ factor.T - truth @ truth.T
                ),
            }
        )
    axis.set(xlabel="seconds", ylabel="relative error of the objective")
    axis.legend()
    figure.savefig(out / "spca_solvers.png", dpi=90)
    harness.table(f"Solvers on the spiked model, {n} x {p}", rows)


def run(out):
    clusters(out)
    consistency()
    solvers(out)
