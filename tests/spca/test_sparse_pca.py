"""What users get from `tl.sparse_pca`."""

import re
import tracemalloc

import anndata as ad
import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA

import genesieve as gs
from genesieve._core import memory
from genesieve._core.matrix import Matrix
from genesieve._core.matrix.gram import HeldGram


def supports(adata):
    return sorted(np.flatnonzero(column).tolist() for column in adata.varm["sparse_pca"].T)


def projector(columns):
    basis = np.linalg.qr(columns)[0]
    return basis @ basis.T


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_auto_recovers_the_spiked_model_like_an_oracle(scale, seed):
    adata = gs.datasets.spiked(400, 1600, rng=seed)
    gs.tl.sparse_pca(adata, 2, scale=scale)
    true, found = adata.var["true_gene"].to_numpy(), adata.varm["sparse_pca"].any(axis=1)
    assert 2 * (true & found).sum() / (true.sum() + found.sum()) >= 0.95

    known = adata.X[:, true]
    oracle = np.zeros((1600, 2))
    oracle[true] = PCA(2).fit(known / known.std(axis=0) if scale else known).components_.T
    truth = projector(adata.varm["true_loadings"])
    ours, theirs = (
        np.linalg.norm(projector(v) - truth) for v in (adata.varm["sparse_pca"], oracle)
    )
    assert ours <= 1.15 * theirs


def test_auto_cuts_no_large_module_short():
    adata = gs.datasets.spiked(400, 2000, sizes=(150, 100), variances=(100, 50))
    gs.tl.sparse_pca(adata, 2)
    assert supports(adata) == [list(range(150)), list(range(150, 250))]


def test_auto_finds_the_two_markers_of_three_clusters():
    adata = gs.datasets.three_clusters()
    gs.tl.sparse_pca(adata, 2, scale=False)
    assert supports(adata) == [[0], [1]]


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_auto_does_not_depend_on_units(factors, unit):
    adata = factors(80, 400)
    other = ad.AnnData(adata.X * unit)
    for each in adata, other:
        gs.tl.sparse_pca(each, 3, scale=False)
    assert other.uns["sparse_pca"]["penalty"] == pytest.approx(
        adata.uns["sparse_pca"]["penalty"] * unit**2
    )
    np.testing.assert_allclose(other.varm["sparse_pca"], adata.varm["sparse_pca"], atol=1e-3)


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("kind", ["normal", "heavy tails", "sparse"])
def test_auto_warns_of_pure_noise(kind, scale):
    rng, shape = np.random.default_rng(0), (150, 2000)
    values = {
        "normal": rng.normal(size=shape),
        "heavy tails": rng.laplace(size=shape),
        "sparse": np.log1p(rng.poisson(0.1, shape)),
    }[kind]
    with pytest.warns(UserWarning, match="pure noise"):
        gs.tl.sparse_pca(ad.AnnData(values), 5, scale=scale)


@pytest.mark.parametrize("n_genes", [3, 10, 60, 300, 600])
def test_n_genes(factors, n_genes):
    adata = factors(100, 600)
    gs.tl.sparse_pca(adata, 3, n_genes=n_genes)
    assert adata.varm["sparse_pca"].any(axis=1).sum() == pytest.approx(n_genes, rel=0.1)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("scale", [True, False])
def test_no_penalty_is_ordinary_pca(cells, storage, scale):
    values = cells().X.toarray().astype(float)
    adata = ad.AnnData(storage(values))
    gs.tl.sparse_pca(adata, 4, penalty=0, scale=scale)
    values = values / values.std(axis=0, ddof=1) if scale else values
    pca, result = PCA(4, svd_solver="full").fit(values), adata.uns["sparse_pca"]
    np.testing.assert_allclose(adata.varm["sparse_pca"], pca.components_.T, atol=1e-5)
    np.testing.assert_allclose(adata.obsm["X_sparse_pca"], pca.transform(values), atol=1e-4)
    np.testing.assert_allclose(result["variance_ratio"], pca.explained_variance_ratio_)
    assert result["converged"]


@pytest.mark.parametrize("penalty", [1e-9, 1e-3])
def test_a_tiny_penalty_gives_the_loadings_of_pca(penalty):
    adata = ad.AnnData(load_iris().data)
    gs.tl.sparse_pca(adata, 2, penalty=penalty)
    pca = PCA(2).fit(adata.X / adata.X.std(axis=0))
    np.testing.assert_allclose(adata.varm["sparse_pca"], pca.components_.T, atol=1e-6)


def test_impossible_sizes_are_refused_before_any_pair_is_formed(factors, monkeypatch):
    monkeypatch.setattr(HeldGram, "map_tiles", None)
    with pytest.raises(ValueError, match="at most 200,000 features"):
        gs.tl.sparse_pca(ad.AnnData(np.random.default_rng(0).normal(size=(4, 200_001))))
    monkeypatch.setattr(memory, "available", lambda: 2**28)
    with pytest.raises(MemoryError, match="Selecting 3,000 genes"):
        gs.tl.sparse_pca(factors(20, 4000), 2, n_genes=3000)


def test_loadings_are_ordered_and_signed_and_share_no_variance(factors):
    adata = factors(80, 300)
    gs.tl.sparse_pca(adata, 4, penalty=0.3)
    loadings, scores = adata.varm["sparse_pca"], adata.obsm["X_sparse_pca"]
    np.testing.assert_allclose(np.linalg.norm(loadings, axis=0), 1)
    np.testing.assert_array_equal(loadings.max(axis=0), np.abs(loadings).max(axis=0))
    z = (adata.X - adata.X.mean(axis=0)) / adata.X.std(axis=0, ddof=1)
    np.testing.assert_allclose(scores, z @ loadings, atol=1e-10)
    variance = adata.uns["sparse_pca"]["variance"]
    np.testing.assert_allclose(variance, np.linalg.qr(scores)[1].diagonal() ** 2 / 79)
    assert np.all(np.diff(variance) <= 0)


def test_genes_seen_in_one_cell_do_not_displace_modules(cells):
    adata = cells()
    coincidence = sparse.csr_matrix((np.ones(30), ([7] * 30, range(30))), (600, 30), "f4")
    adata = ad.AnnData(sparse.hstack([adata.X, coincidence], format="csr"))
    modules = np.arange(36).reshape(3, 12).tolist()
    gs.tl.sparse_pca(adata, 3)
    assert supports(adata) == modules
    assert adata.uns["sparse_pca"]["n_searched"] == 500

    with pytest.warns(UserWarning, match="min_cells=10"):
        gs.tl.sparse_pca(adata, 3, penalty=0.3)
    assert list(range(500, 530)) in supports(adata)
    gs.tl.sparse_pca(adata, 3, penalty=0.3, min_cells=10)
    assert supports(adata) == modules


def test_mask_obs_fits_on_some_samples_and_scores_all(factors):
    adata, mask = factors(90, 200), np.arange(90) % 3 > 0
    alone = adata[mask].copy()
    gs.tl.sparse_pca(adata, 2, mask_obs=mask)
    gs.tl.sparse_pca(alone, 2)
    np.testing.assert_allclose(adata.varm["sparse_pca"], alone.varm["sparse_pca"], atol=1e-9)
    z = (adata.X - alone.X.mean(axis=0)) / alone.X.std(axis=0, ddof=1)
    np.testing.assert_allclose(adata.obsm["X_sparse_pca"], z @ alone.varm["sparse_pca"], atol=1e-7)
    np.testing.assert_array_equal(adata.obs["sparse_pca_fitted"], mask)

    gs.tl.sparse_pca(adata, 2)
    assert "sparse_pca_fitted" not in adata.obs
    adata.X[0] = np.nan
    with pytest.raises(ValueError, match="outside mask_obs have NaN"):
        gs.tl.sparse_pca(adata, 2, mask_obs=mask)


def test_backed_input_gives_the_same_result_in_few_passes(cells, tmp_path, monkeypatch):
    adata = cells(p=3000)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    gs.tl.sparse_pca(adata, 3)
    passes, map_blocks = [], Matrix.map_blocks
    monkeypatch.setattr(Matrix, "map_blocks", lambda *args: passes.append(1) or map_blocks(*args))
    backed = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    gs.tl.sparse_pca(backed, 3)
    backed.file.close()
    np.testing.assert_array_equal(backed.varm["sparse_pca"], adata.varm["sparse_pca"])
    assert len(passes) <= 7  # moments, up to four stripes, the genes in play, the scores


@pytest.mark.parametrize("is_sparse", [True, False])
def test_no_genes_by_genes_matrix_is_held(cells, is_sparse):
    adata = cells(p=8000) if is_sparse else gs.datasets.spiked(100, 8000, variances=(60, 40))
    gs.tl.sparse_pca(adata[:, :300].copy(), 2)  # compile first
    tracemalloc.start()
    gs.tl.sparse_pca(adata, 2, n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 8000**2 / 3


def test_a_penalty_too_small_for_memory_is_refused_with_one_that_fits(factors, monkeypatch):
    monkeypatch.setattr(memory, "available", lambda: 2**27)
    adata = factors(60, 4000)
    with pytest.raises(MemoryError, match="would fit") as refusal:
        gs.tl.sparse_pca(adata, 2, penalty=0.01)
    assert not adata.uns
    suggested = re.search(r"penalty=([\d.]+) would fit", str(refusal.value))[1]
    gs.tl.sparse_pca(adata, 2, penalty=float(suggested))
    assert adata.uns["sparse_pca"]["converged"]


@pytest.mark.parametrize("max_iter", [1, 25])
def test_max_iter_includes_the_path(factors, max_iter):
    adata = factors(60, 500)
    with pytest.warns(UserWarning, match="stopped after"):
        gs.tl.sparse_pca(adata, 5, max_iter=max_iter)
    assert adata.uns["sparse_pca"]["n_iter"] == max_iter


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_comps": 0}, "n_comps must be a whole number"),
        ({"n_comps": 31}, "31 components were asked for, but only 30 genes"),
        ({"n_comps": 20}, "at least 21 samples"),
        ({"penalty": -1}, "penalty must be a finite number at least 0"),
        ({"penalty": "best"}, "'auto' or a number"),
        ({"penalty": 0.5, "n_genes": 10}, "only one of the two"),
        ({"n_genes": 3}, "n_genes must be a whole number of at least 5"),
        ({"n_genes": 31}, "only 30 genes"),
        ({"min_cells": 21}, "only 0 genes"),
        ({"penalty": 100}, "above every correlation"),
        ({"penalty": 0.999}, "above every correlation"),
        ({"n_comps": "all"}, "n_comps must be a whole number"),
        ({"solver": "newton"}, "solver must be one of"),
        ({"tol": 0}, "tol must be"),
    ],
)
def test_bad_arguments(factors, arguments, message):
    adata = factors(20, 30)
    with pytest.raises(ValueError, match=message):
        gs.tl.sparse_pca(adata, **arguments)
    assert not adata.uns
