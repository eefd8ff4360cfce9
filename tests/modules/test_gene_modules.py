from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy.stats import zscore

import genesieve as gs

FIRST, SECOND = ({f"gene{j}" for j in genes} for genes in (range(20), range(20, 35)))


@pytest.fixture
def adata():
    out = gs.datasets.spiked(300, 200, variances=(60, 30))
    out.X[:, :5] *= -1
    gs.tl.sparse_pca(out, 2)
    return out


@pytest.mark.parametrize("n_modules", [None, 2])
def test_modules_are_the_true_components(adata, n_modules):
    gs.tl.gene_modules(adata, n_modules)
    assert {m: set(genes) for m, genes in gs.get.modules(adata).items()} == {
        "M1": FIRST,
        "M2": SECOND,
    }
    assert adata.var["gene_modules"].isna().tolist() == [False] * 35 + [True] * 165
    opposed = gs.get.modules_df(adata).query("weight < 0")["gene"]
    assert set(opposed) == {f"gene{j}" for j in range(5)}


def test_an_extra_module_takes_the_opposed_genes(adata):
    gs.tl.gene_modules(adata, 3)
    assert sorted(map(len, gs.get.modules(adata).values())) == [5, 15, 15]


def test_scores_are_weighted_means_of_z_scores(adata):
    gs.tl.gene_modules(adata)
    rows = gs.get.modules_df(adata).query("module == 'M1'")
    z = zscore(adata[:, rows["gene"]].X.astype(float), ddof=1)
    expected = z @ rows["weight"].to_numpy() / rows["weight"].abs().sum()
    np.testing.assert_allclose(gs.get.module_scores_df(adata)["M1"], expected)


def test_a_new_sparse_pca_removes_the_modules(adata):
    gs.tl.gene_modules(adata)
    gs.tl.sparse_pca(adata, 1)
    assert "gene_modules" not in {*adata.uns, *adata.var}
    assert "X_gene_modules" not in adata.obsm


def test_slices_of_one_programme_become_one_module():
    rng = np.random.default_rng(0)
    shared, own = rng.normal(size=(300, 1)), rng.normal(size=(300, 3)).repeat(10, axis=1)
    adata = ad.AnnData(5 * shared + own + rng.normal(0, 0.3, (300, 30)))
    gs.tl.sparse_pca(adata, 3, penalty=0.965)
    gs.tl.gene_modules(adata)
    assert [len(genes) for genes in gs.get.modules(adata).values()] == [30]


def graded(n_noise=600, n=200):
    """Two modules of 100 genes with loadings from 0.9 to 0.5, and 10 genes that follow both."""
    rng, strength = np.random.default_rng(0), np.linspace(0.9, 0.5, 100)
    loadings = np.zeros((2, 210 + n_noise))
    loadings[0, :100], loadings[1, 100:200], loadings[:, 200:210] = strength, strength, 0.69
    signal = rng.normal(size=(n, 2)) @ loadings
    return ad.AnnData(signal + rng.normal(size=signal.shape) * (1 - (loadings**2).sum(0)) ** 0.5)


@pytest.mark.parametrize("n_noise", [600, 8000])
def test_modules_are_full_and_do_not_swell(n_noise):
    gs.tl.sparse_pca(adata := graded(n_noise), 2, n_genes=60)
    gs.tl.gene_modules(adata)
    table = gs.get.modules_df(adata).astype({"gene": int})
    assert table["core"].sum() <= 66
    assert table["gene"].lt(200).sum() >= 190
    assert table["gene"].ge(210).sum() <= 2


def test_hubs_are_the_genes_of_one_module_and_kme_is_a_correlation():
    gs.tl.sparse_pca(adata := graded())
    gs.tl.gene_modules(adata)
    scores = gs.get.module_scores_df(adata)
    assert scores.shape[1] == 2
    for name, rows in gs.get.modules_df(adata).groupby("module"):
        assert rows["gene"].astype(int).head(25).lt(200).all()
        expected = np.corrcoef(adata[:, rows["gene"]].X.T, scores[name])[-1, :-1]
        np.testing.assert_allclose(rows["kme"], expected)


def test_the_mask_follows_reordered_genes():
    gs.tl.sparse_pca(adata := graded(), mask_var=np.arange(810) % 2 == 0)
    adata = adata[:, ::-1].copy()
    gs.tl.gene_modules(adata)
    genes = gs.get.modules_df(adata)["gene"].astype(int)
    assert len(genes) >= 100
    assert (genes % 2 == 0).all()


def test_scores_are_free_of_the_batch_that_sparse_pca_was_given():
    adata = graded()
    adata.obs["site"] = ["a", "b"] * 100
    adata.X[::2] += 2
    gs.tl.sparse_pca(adata, batch_key="site")
    gs.tl.gene_modules(adata)
    assert gs.get.modules_df(adata)["gene"].astype(int).max() < 210
    np.testing.assert_allclose(adata.obsm["X_gene_modules"][::2].mean(axis=0), 0, atol=1e-9)


def test_a_second_cohort_is_scored_on_the_first_ones_scale():
    first, second = (both := graded(n=300))[:200].copy(), both[200:, ::-1].copy()
    for each, mask in (first, None), (both, np.arange(300) < 200):
        gs.tl.sparse_pca(each, mask_obs=mask)
        gs.tl.gene_modules(each)
    gs.tl.predict(second, first, key="gene_modules")
    np.testing.assert_allclose(second.obsm["X_gene_modules"], both.obsm["X_gene_modules"][200:])


def test_noise_gives_an_empty_result_that_survives_saving(reloaded):
    adata = ad.AnnData(np.random.default_rng(0).normal(size=(50, 200)))
    with pytest.warns(UserWarning, match="pure noise"):
        gs.tl.sparse_pca(adata)
    with pytest.warns(UserWarning, match="no modules"):
        gs.tl.gene_modules(adata)
    adata = reloaded(adata)
    assert gs.get.modules(adata) == {}
    assert gs.get.module_scores_df(adata).shape == (50, 0)


def test_modules_of_format_1_open_whole():
    adata = ad.read_h5ad(Path(__file__).parents[1] / "contract" / "format_1.h5ad")
    table, scores = gs.get.modules_df(adata), gs.get.module_scores_df(adata)
    assert table["core"].all()
    rows = np.array(adata.obs.get("sparse_pca_fitted", np.ones(adata.n_obs, bool)))
    values = adata.to_df()[rows]
    expected = [values[row.gene].corr(scores[row.module][rows]) for row in table.itertuples()]
    np.testing.assert_allclose(table["kme"], expected, atol=1e-6)
    new = ad.AnnData(adata.X, var=adata.var[[]])
    gs.tl.predict(new, adata, key="gene_modules")
    np.testing.assert_allclose(new.obsm["X_gene_modules"], scores, atol=1e-5)


def test_errors(adata):
    with pytest.raises(ValueError, match="exceeds the 35 genes"):
        gs.tl.gene_modules(adata, 36)
    with pytest.raises(ValueError, match=r"Run gs\.tl\.sparse_pca first"):
        gs.tl.gene_modules(adata, key="other")


def test_each_heat_map_shows_its_own_condition(adata):
    adata.obs["half"] = pd.Categorical(np.repeat(["a", "b"], 150))
    gs.tl.gene_modules(adata)
    axes = gs.pl.modules(adata, "half", show=False)
    second = adata[150:, gs.get.modules(adata)["M2"]].X
    np.testing.assert_allclose(axes[1].images[0].get_array()[20:, 20:], np.corrcoef(second.T))


def test_brain_cell_types_are_separate_modules(real_data):
    adata = ad.read_h5ad(real_data / "bulk_rosmap_markerpen.h5ad")
    adata.X = np.log2(adata.X + 1)
    with pytest.warns(UserWarning, match="Outlying samples"):
        gs.tl.sparse_pca(adata)
    gs.tl.gene_modules(adata)
    pairs = ["SNAP25", "NSF"], ["MOG", "MAG"], ["C1QA", "C1QB"], ["NOTCH3", "RGS5"]
    found = [set(adata.var["gene_modules"][pair].dropna()) for pair in pairs]
    assert [len(modules) for modules in found] == [1] * 4
    assert len(set.union(*found)) == 4
