"""Abundance scores, saved results and plots."""

from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy.stats import spearmanr, zscore

import genesieve as gs
from genesieve import _anndata


@pytest.fixture
def done(mixture):
    adata, priors, _ = mixture()
    priors["B"].append("absent")
    gs.tl.markerpen(adata, priors, n_bootstraps=2)
    gs.tl.abundance(adata)
    return adata


def accuracies(adata):
    scores = gs.get.abundance_df(adata)
    return np.array([spearmanr(scores.iloc[:, k], adata.obs[f"f{k}"])[0] for k in range(3)])


def test_scores_track_the_fractions_whatever_the_library_size(mixture, done):
    assert accuracies(done).min() > 0.95
    adata, priors, _ = mixture()
    adata.X += np.random.default_rng(1).uniform(-1.5, 1.5, (adata.n_obs, 1))
    gs.tl.abundance(adata, priors)
    assert accuracies(adata).max() < 0.8
    gs.tl.markerpen(adata, priors)
    gs.tl.abundance(adata)
    assert accuracies(adata).min() > 0.9


def test_lists_of_the_published_program_score_by_their_mean_z_score(mixture):
    adata, priors, _ = mixture()
    gs.tl.markerpen(adata, priors, penalty=0.3)
    gs.tl.abundance(adata)
    for name, genes in gs.get.markers(adata).items():
        expected = zscore(adata[:, genes].X, ddof=1).mean(axis=1)
        np.testing.assert_allclose(gs.get.abundance_df(adata)[name], expected)


@pytest.mark.parametrize("n_bootstraps", [0, 30])
def test_a_doubtful_added_gene_counts_for_less(mixture, n_bootstraps):
    adata, priors, truth = mixture()
    adata.X[:, 52:56] += np.random.default_rng(1).normal(0, 1, (80, 4))
    gs.tl.markerpen(adata, priors, n_bootstraps=n_bootstraps)
    added = gs.get.markers_df(adata).query("cell_type == 'B' and status == 'added'")
    assert added["gene"].iloc[-1] in truth["B"][12:16]
    assert added["weight"].iloc[-1] < 0.8 * added["weight"].iloc[0]


def test_genes_that_the_published_program_adds_count_by_their_frequency(mixture):
    adata, priors, _ = mixture(n=40)
    adata.X[:, 52:60] += np.random.default_rng(1).normal(0, 0.5, (40, 8))
    gs.tl.markerpen(adata, priors, penalty=0.45, n_bootstraps=10)
    added = gs.get.markers_df(adata).query("cell_type == 'B' and status == 'added'")
    assert added["frequency"].min() < 0.8
    assert added["weight"].corr(added["frequency"]) > 0.99


@pytest.mark.parametrize("penalty", ["auto", 0.3])
def test_a_list_of_one_gene_is_scored(mixture, penalty):
    adata, priors, _ = mixture()
    with pytest.warns(UserWarning, match="for 'B': it has a single gene"):
        gs.tl.markerpen(adata, priors | {"B": ["G40"]}, penalty=penalty)
    gs.tl.abundance(adata)
    np.testing.assert_allclose(gs.get.abundance_df(adata)["B"], zscore(adata.X[:, 40], ddof=1))
    assert gs.get.cell_types_df(adata, key="abundance")["trust_level"].iloc[2] == "low"


@pytest.mark.parametrize("key", ["abundance", "markerpen"])
def test_one_sample_is_scored_on_the_scale_of_the_cohort(mixture, done, reloaded, key):
    one = mixture()[0][[3], ::-1].copy()
    with pytest.raises(ValueError, match=r"only one sample.*tl\.predict"):
        gs.tl.abundance(one, {"B": ["G40"]})
    gs.tl.predict(one, done, key=key)
    one = reloaded(one)
    pd.testing.assert_frame_equal(gs.get.abundance_df(one), gs.get.abundance_df(done).iloc[[3]])
    assert one.obs["abundance_NK_T"].item() == pytest.approx(done.obs["abundance_NK_T"].iloc[3])
    assert gs.get.cell_types_df(one)["trust"].equals(gs.get.cell_types_df(done)["trust"])


def test_format_1_opens_with_its_scores_and_without_false_proofs():
    old = ad.read_h5ad(Path(__file__).parents[1] / "contract" / "format_1.h5ad")
    scores, fits = (
        gs.get.abundance_df(old),
        _anndata.read_result(old, "markerpen", "markerpen")["fits"],
    )
    assert fits[["bound", "gap", "converged"]].isna().all(axis=None)
    assert gs.get.cell_types_df(old)["trust"].isna().all()
    assert gs.pl.abundance(old, show=False).collections
    gs.tl.abundance(old)
    pd.testing.assert_frame_equal(gs.get.abundance_df(old), scores)


def test_abundance_takes_lists_of_its_own(mixture):
    adata, _, _ = mixture()
    with pytest.raises(ValueError, match=r"Run gs\.tl\.markerpen first"):
        gs.tl.abundance(adata)
    with pytest.warns(UserWarning, match="Skipped.*'none'"):
        gs.tl.abundance(adata, {"none": ["x"], "one": ["g3"]})
    scores = gs.get.abundance_df(adata)
    assert list(scores) == ["one"]
    np.testing.assert_allclose(scores["one"], zscore(adata.X[:, 3], ddof=1))


def test_abundance_and_plots_follow_the_layer_and_symbols_of_the_lists(mixture, done):
    adata, priors, _ = mixture()
    adata.layers["log"], adata.X = adata.X, np.zeros(adata.shape)
    adata.var["symbol"], adata.var_names = adata.var_names, adata.var_names + "_id"
    gs.tl.markerpen(adata, priors, layer="log", gene_symbols="symbol")
    gs.tl.abundance(adata)
    pd.testing.assert_frame_equal(gs.get.abundance_df(adata), gs.get.abundance_df(done))
    drawn = (gs.pl.markerpen(a, show=False)[1].images[0].get_array() for a in (adata, done))
    np.testing.assert_array_equal(*drawn)


def test_refining_again_discards_the_scores(done):
    gs.tl.markerpen(done, {"B": ["G40", "G41", "G42"]})
    assert "abundance" not in done.obsm
    assert "frequency" not in gs.get.markers_df(done)


def test_results_survive_saving(done, reloaded):
    again = reloaded(done)
    assert gs.get.markers(again) == gs.get.markers(done)
    for table in (gs.get.markers_df, gs.get.abundance_df):
        pd.testing.assert_frame_equal(table(again), table(done), check_dtype=False)
    assert len(gs.pl.markerpen(again, show=False)) == 2
    assert gs.pl.marker_changes(again, show=False).containers


def test_subsets_are_right_or_refused(done):
    scores = gs.get.abundance_df(done)
    pd.testing.assert_frame_equal(gs.get.abundance_df(done[10:20]), scores[10:20])
    for use in (gs.tl.abundance, gs.pl.markerpen):
        with pytest.raises(ValueError, match="not in adata"):
            use(done[:, 5:].copy())


def test_changing_a_table_does_not_change_the_result(done):
    table = gs.get.markers_df(done)
    table.loc[:, "status"] = "dropped"
    assert gs.get.markers(done)


def test_heat_maps_show_the_correlations_of_each_list(done):
    reference = {"other": ["G1"], "B": ["g40", "G0", "absent"]}
    axes = gs.pl.markerpen(done, compare_with=reference, n_genes=50, show=False)
    assert [axis.get_title() for axis in axes] == ["Prior", "Refined", "Other"]
    assert len(gs.pl.markerpen(done, reference=reference, show=False)) == 3
    named = gs.pl.markerpen(done, show=False)[1].get_xticklabels()
    assert named[0].get_text() == gs.get.markers(done)["NK/T"][0]
    genes = [gene for genes in gs.get.markers(done).values() for gene in genes]
    prior, refined, third = (axis.images[0].get_array() for axis in axes)
    np.testing.assert_allclose(refined, np.corrcoef(done[:, genes].X.T), atol=1e-12)
    assert (prior.shape, third.shape) == ((48, 48), (2, 2))
    thinned = gs.pl.markerpen(done, cell_types="B", n_genes=5, show=False)
    assert thinned[0].get_title() == "Prior (5 of 16 genes)"
    with pytest.raises(ValueError, match="Did you mean 'B'"):
        gs.pl.markerpen(done, cell_types=["b"])


def test_bars_count_the_statuses(done):
    axis = gs.pl.marker_changes(done, show=False)
    counts = gs.get.markers_df(done).query("cell_type == 'B'")["status"].value_counts()
    assert {bars.get_label(): abs(bars[2].get_width()) for bars in axis.containers} == dict(counts)
    beside = [text.get_text() for text in axis.texts if "G78" in text.get_text()]
    assert sorted(beside[0][2:].split(", ")) == ["G78", "G79", "G80", "G81"]


def test_the_plot_of_scores_shows_each_group_and_the_trust(done):
    done.obs["arm"] = np.where(done.obs["f2"] > done.obs["f2"].median(), "rich", "poor")
    axis = gs.pl.abundance(done, "arm", show=False)
    rich = gs.get.abundance_df(done)[done.obs["arm"] == "rich"]
    np.testing.assert_allclose(axis.collections[2].get_offsets()[:, 0], rich.to_numpy().ravel())
    assert (
        axis.get_yticklabels()[2].get_text()
        == f"B\n{gs.get.cell_types_df(done)['trust_level'][2]} trust"
    )


@pytest.mark.filterwarnings("ignore")  # scanpy's own
def test_scanpy_finds_the_scores_and_draws_the_lists(done):
    done.obs["half"] = pd.Categorical(np.arange(done.n_obs) % 2).rename_categories(str)
    by_name = sc.get.obs_df(done, ["abundance_NK_T", "abundance_γδ T", "abundance_B"])
    np.testing.assert_array_equal(by_name, gs.get.abundance_df(done))
    plot = sc.pl.dotplot(done, gs.get.markers(done), "half", return_fig=True)
    assert plot.dot_color_df.shape[1] == sum(map(len, gs.get.markers(done).values()))
