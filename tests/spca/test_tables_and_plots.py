import numpy as np
import pytest

import genesieve as gs


@pytest.fixture
def solved(cells):
    adata = cells()
    adata.var["symbol"] = [f"$G_{j}" for j in range(adata.n_vars)]
    gs.tl.sparse_pca(adata, 3, gene_symbols="symbol")
    return adata


def test_tables_agree_with_the_slots_after_reloading(solved, reloaded):
    adata = reloaded(solved)
    result, table = adata.uns["sparse_pca"], gs.get.loadings_df(adata)
    wide = table.pivot(index="gene", columns="component", values="loading")
    np.testing.assert_array_equal(
        wide.reindex(adata.var["symbol"]).fillna(0), adata.varm["sparse_pca"]
    )
    assert table.groupby("component")["loading"].is_monotonic_decreasing.all()
    np.testing.assert_array_equal(gs.get.scores_df(adata), adata.obsm["X_sparse_pca"])
    path = gs.get.penalty_path_df(adata)
    assert path["penalty"].is_monotonic_decreasing
    assert path.loc[path["chosen"], ["penalty", "n_genes"]].values.tolist() == [
        [result["penalty"], 36]
    ]
    assert gs.get.convergence_df(adata)["gap"].iloc[-1] == result["gap"]


def test_loadings_refuse_a_subset_of_genes_but_scores_follow_samples(solved):
    with pytest.raises(ValueError, match="before subsetting"):
        gs.get.loadings_df(solved[:, 5:])
    assert gs.get.scores_df(solved[10:20]).equals(gs.get.scores_df(solved).iloc[10:20])


def test_scores_plot(solved):
    solved.obs["depth"] = np.r_[np.nan, np.arange(599.0)]
    scores = solved.obsm["X_sparse_pca"]
    axes = gs.pl.sparse_pca(solved, "kind", components=(3, 1), show=False)
    assert [text.get_text() for text in axes.get_legend().texts] == [f"type {t}" for t in range(6)]
    drawn = axes.collections[0].get_offsets()
    np.testing.assert_array_equal(drawn, scores[solved.obs["kind"] == "type 0"][:, [2, 0]])
    axes = gs.pl.sparse_pca(solved, "depth", components=[2], show=False)
    assert [len(points.get_offsets()) for points in axes.collections] == [1, 599]
    with pytest.raises(ValueError, match="from 1 to 3"):
        gs.pl.sparse_pca(solved, components=(1, 4))


def test_loadings_plot_keeps_names_as_text(solved):
    drawn = gs.pl.loadings(solved, n_genes=4, show=False)
    drawn[0].figure.canvas.draw()
    top = gs.get.loadings_df(solved).head(4)
    assert [bar.get_width() for bar in drawn[0].patches] == top["loading"].tolist()
    assert [t.get_text() for t in drawn[0].get_yticklabels()] == ["\\" + g for g in top["gene"]]


def test_path_and_convergence_plots(solved):
    line = gs.pl.penalty_path(solved, show=False).lines[0]
    np.testing.assert_array_equal(line.get_ydata(), gs.get.penalty_path_df(solved)["n_genes"])
    gs.tl.sparse_pca(solved, 3, penalty=0.3, solver="admm", key_added="admm")
    axes = gs.pl.convergence(solved, key=["sparse_pca", "admm"], show=False)
    assert [text.get_text() for text in axes.get_legend().texts] == ["sparse_pca", "admm"]
    seconds = gs.get.convergence_df(solved, key="admm")["seconds"]
    np.testing.assert_array_equal(axes.lines[2].get_xdata(), seconds)


def test_scores_plot_colours_by_a_gene(solved):
    axes = gs.pl.sparse_pca(solved, "$G_3", show=False)
    np.testing.assert_allclose(axes.collections[0].get_array(), solved.X[:, 3].toarray().ravel())
    with pytest.raises(ValueError, match=r"neither a column of adata\.obs nor a gene"):
        gs.pl.sparse_pca(solved, "nothing")


def test_path_of_a_sequence_counts_components(cells):
    gs.tl.sparse_pca(adata := cells())
    line = gs.pl.penalty_path(adata, show=False).lines[0]
    assert line.get_xydata().tolist() == [[1, 12], [2, 24], [3, 36]]
