"""Names, preservation, edges, plots and the command, on modules with a known truth."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

import genesieve as gs
from genesieve._core.matrix import Matrix, scan
from genesieve._core.modules.clustering import Module
from genesieve._core.modules.preservation import preserve
from genesieve.cli import main

BLOCKS = {"NK/T": range(40), "$B$": range(40, 65), "third": range(65, 80)}
SETS = {name: [f"g{j}" for j in genes] for name, genes in BLOCKS.items()}


def cohort(seed, present=BLOCKS, n=120):
    """The first module rises with the disease, and its last five genes oppose it."""
    rng = np.random.default_rng(seed)
    x, sick = rng.normal(size=(n, 400)), np.arange(n) % 2
    for name in present:
        factor = rng.normal(size=n) + (name == "NK/T") * (sick - 0.5)
        x[:, BLOCKS[name]] += np.outer(factor, np.linspace(2, 1, len(BLOCKS[name])))
    x[:, 35:40] *= -1
    adata = ad.AnnData(x + 8, var=pd.DataFrame(index=[f"g{j}" for j in range(400)]))
    adata.obs_names = [f"s{i}" for i in range(n)]
    adata.obs["state"] = np.array(["healthy", "sick"])[sick]
    return adata


def with_modules(adata, **options):
    gs.tl.sparse_pca(adata, **options)
    gs.tl.gene_modules(adata)
    return adata


@pytest.fixture(scope="module")
def trained():
    return with_modules(cohort(0), mask_var=np.arange(400) < 300)


@pytest.fixture
def adata(trained):
    return trained.copy()


def module_of(adata, gene):
    return adata.var.loc[gene, "gene_modules"]


def test_enrichment_is_fishers_test_among_the_genes_searched(adata):
    sets = {"part": [f"g{j}" for j in (*range(25, 45), *range(290, 330))], "far": SETS["third"]}
    gs.tl.enrich_modules(adata, sets, rename=False)
    genes, expected = gs.get.modules_df(adata), {}
    for module, rows in genes[genes["weight"] > 0].groupby("module"):
        for name, members in sets.items():
            counts = pd.crosstab(*(adata.var_names[:300].isin(g) for g in (rows["gene"], members)))
            expected[module, name] = stats.fisher_exact(counts, alternative="greater").pvalue
    expected = pd.DataFrame({"p_value": expected})
    expected["p_adjusted"] = multipletests(expected["p_value"], method="fdr_bh")[1]
    table = gs.get.enrichment_df(adata).set_index(["module", "gene_set"]).sort_index()
    expected = expected[expected["p_value"] < 0.05]
    assert len(table) == len(expected) >= 2
    np.testing.assert_allclose(table[list(expected)], expected, rtol=1e-6)


def test_a_set_of_all_that_was_searched_names_nothing(adata):
    gs.tl.enrich_modules(adata, {"tissue": list(adata.var_names[:300])})
    assert list(gs.get.modules(adata)) == ["M1", "M2", "M3"]


def test_names_reach_every_result_and_a_second_cohort(adata, reloaded):
    first, second, third = (module_of(adata, gene) for gene in ("g0", "g40", "g65"))
    gs.tl.associate(adata, "state")
    gs.tl.compare_modules(adata, "state", n_permutations=9)
    gs.tl.rename_modules(adata, {third: "mine"})
    gs.tl.enrich_modules(adata, SETS)
    gs.tl.rename_modules(adata, {second: "B"})
    adata, new = reloaded(adata), cohort(1)
    gs.tl.predict(new, adata, key="gene_modules")
    names = [module_of(adata, gene) for gene in ("g0", "g40", "g65")]
    assert names == [f"{first} NK/T", "B", "mine"]
    for found in (
        gs.get.modules(adata),
        gs.get.module_scores_df(adata),
        gs.get.module_scores_df(new),
        gs.get.associations_df(adata)["score"],
        gs.get.module_comparison_df(adata)["module"],
        gs.get.enrichment_df(adata)["module"],
    ):
        assert set(found) == set(names)
    gs.tl.associate(new, "state")
    assert gs.get.associations_df(new).query("p_adjusted < 0.01")["score"].tolist() == names[:1]


@pytest.mark.parametrize(
    ("names", "message"),
    [({"M9": "x"}, "not one module"), ({"M1": "M2"}, "Several modules"), ({"M1": 3}, "some text")],
)
def test_bad_names_change_nothing(adata, names, message):
    with pytest.raises(ValueError, match=message):
        gs.tl.rename_modules(adata, names)
    assert list(gs.get.modules(adata)) == ["M1", "M2", "M3"]


def test_preservation_tells_kept_from_lost_on_another_scale(adata, tmp_path):
    new = cohort(1, present=["NK/T", "third"])
    new.X = 3 * (new.X + np.random.default_rng(0).normal(0, 0.7, (new.n_obs, 1)))
    new = new[:, :2:-1].copy()
    gs.write_model(adata, tmp_path / "model.json", key="gene_modules")
    gs.tl.module_preservation(new, tmp_path / "model.json")
    table = gs.get.preservation_df(new).set_index("module")
    table = table.loc[[module_of(adata, gene) for gene in ("g0", "g40", "g65")]]
    assert table["preserved"].tolist() == [True, False, True]
    assert (table["n_genes"] - table["n_found"]).tolist() == [3, 0, 0]
    r = new[:, gs.get.modules(adata)[table.index[2]]].to_df().corr().to_numpy()
    assert table["coexpression"].iloc[2] == pytest.approx(
        r[np.triu_indices(len(r), 1)].mean(), 1e-5
    )
    assert table["hub_correlation"].iloc[0] > 0.3


def test_genes_that_share_only_their_level_are_not_preserved():
    rng, level = np.random.default_rng(0), np.linspace(0, 1, 2500)
    x = rng.normal(size=(60, 2500)) + level * (20 + rng.normal(size=(60, 1)))
    modules = [Module(rng.choice(500, 20, replace=False) + 2000, np.ones(20)) for _ in range(200)]
    matrix = Matrix.of(x)
    found = preserve(matrix, scan(matrix), modules, [level[:20]] * 200, 99, rng)
    assert found.coexpression.mean() > 0.3
    assert 0.01 < np.mean(found.p_value <= 0.05) < 0.1


def test_other_gene_names_are_refused(adata):
    new = cohort(1)
    new.var["symbol"], new.var_names = new.var_names, [f"ID{j}" for j in range(400)]
    with pytest.raises(ValueError, match="gene_symbols='symbol'"):
        gs.tl.module_preservation(new, adata)


def test_edges_are_each_genes_strongest_correlations(adata):
    edges = gs.get.module_edges_df(adata, n_neighbors=2)
    for module, genes in gs.get.modules(adata).items():
        r, own = adata[:, genes].to_df().corr(), edges[edges["module"] == module]
        expected = {frozenset([a, b]) for a in r for b in r[a].abs().nlargest(3).index[1:]}
        pairs = list(zip(own["source"], own["target"], strict=True))
        assert len(pairs) == len(expected)
        assert set(map(frozenset, pairs)) == expected
        assert own["correlation"].tolist() == pytest.approx([r.loc[pair] for pair in pairs])


@pytest.mark.parametrize("argument", ["n_genes", "max_genes"])
def test_the_heat_map_prints_true_sizes(adata, argument):
    (axis,) = gs.pl.modules(adata, show=False, **{argument: 4})
    assert axis.images[0].get_array().shape == (12, 12)
    sizes = [f"{name} ({len(genes)})" for name, genes in gs.get.modules(adata).items()]
    assert [label.get_text() for label in axis.get_yticklabels()] == sizes


def test_hubs_and_samples_are_drawn_as_stored(adata):
    (axis,) = gs.pl.module_hubs(adata, "M2", n_genes=6, show=False)
    assert [text.get_text() for text in axis.texts] == gs.get.modules(adata)["M2"][:6]
    drawn = gs.pl.module_scores(adata, "state", show=False).images[0].get_array()
    z = stats.zscore(gs.get.module_scores_df(adata).to_numpy(), ddof=1)
    np.testing.assert_allclose(np.sort(drawn[:, 60:]), np.sort(z[1::2].T), atol=1e-6)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_everything_runs_without_modules(tmp_path):
    adata, new = with_modules(cohort(0, present=[])), cohort(1)
    gs.tl.enrich_modules(adata, SETS)
    gs.tl.associate(adata, "state")
    gs.tl.compare_modules(adata, "state")
    gs.tl.module_preservation(new, adata)
    adata.write_h5ad(tmp_path / "saved.h5ad")
    adata = ad.read_h5ad(tmp_path / "saved.h5ad")
    for name in ("enrichment_df", "associations_df", "module_comparison_df", "module_edges_df"):
        assert getattr(gs.get, name)(adata).empty
    plots = [gs.pl.modules, gs.pl.module_hubs, gs.pl.module_scores, gs.pl.associations]
    for axes in [*(plot(adata, show=False) for plot in plots), gs.pl.preservation(new, show=False)]:
        assert np.ravel(axes)[0].texts[0].get_text().startswith("No ")


def test_the_command_from_names_to_a_second_cohort(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, present in {"a": BLOCKS, "b": ["NK/T"], "noise": []}.items():
        cohort(len(present), present).write_h5ad(f"{name}.h5ad")
    lines = ["\t".join([name, "", *genes]) for name, genes in SETS.items()]
    (tmp_path / "sets.gmt").write_text("\n".join(lines))
    sets = "--gene-sets sets.gmt --test-sets sets.gmt --groupby state"
    assert not main(f"modules a.h5ad {sets} --names M3=mine --out a".split())
    assert not main(f"modules noise.h5ad {sets} --out noise".split())
    model = "a/modules_model.json"
    assert not main(f"modules b.h5ad --trained {model} --traits state --out b".split())

    names = pd.read_csv("a/modules.csv").set_index("gene")["module"]
    assert names["g0"].endswith(" NK/T")
    assert "mine" in set(names)
    assert set(pd.read_csv("a/set_comparison.csv")["module"]) == set(SETS)
    assert set(pd.read_csv("a/module_edges.csv")["module"]) == set(names)
    assert pd.read_csv("noise/modules.csv").empty
    assert pd.read_csv("b/module_preservation.csv").query("preserved")["module"].tolist() == [
        names["g0"]
    ]
    for run in "ab":
        assert pd.read_csv(f"{run}/associations.csv")["score"][0] == names["g0"]


def test_heat_maps_and_edges_are_adjusted_as_the_modules_were():
    adata = cohort(0)
    clean = adata.to_df()
    adata.obs["site"] = site = np.arange(120) // 30
    adata.X = adata.X + 5 * np.random.default_rng(0).normal(size=(4, 400))[site]
    with_modules(adata, batch_key="site")
    edges = gs.get.module_edges_df(adata)
    expected = [clean[a].corr(clean[b]) for a, b in zip(edges.source, edges.target, strict=True)]
    assert edges["correlation"].tolist() == pytest.approx(expected, abs=0.05)
    axis = gs.pl.modules(adata, "state", n_genes=5, show=False)[1]
    genes = [label.get_text() for label in axis.get_xticklabels()]
    np.testing.assert_allclose(axis.images[0].get_array(), clean[genes][1::2].corr(), atol=0.12)
