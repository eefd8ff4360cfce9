import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import genesieve as gs
from genesieve._core.design import Design
from genesieve._core.matrix import Matrix
from genesieve._core.rfe.options import RfeOptions
from genesieve._core.rfe.selection import Ensemble, run_ensemble
from genesieve._core.rfe.training import prepare
from genesieve._messages import ConvergenceWarning

PLANTED = {f"g{j}" for j in range(10)}


def ranks(adata, **options):
    gs.tl.ensemble_rfe(adata, "label", **options)
    return adata.var["ensemble_rfe_rank"].tolist()


def types_marked(adata):
    return {int(gene[1:]) // 5 for gene in gs.get.panel(adata)}


@pytest.mark.parametrize("aggregation", ["linear", "weighted"])
def test_finds_planted_genes_with_their_direction(bulk, aggregation):
    adata = bulk(p=1000)
    assert sorted(ranks(adata, n_genes=10, aggregation=aggregation)) == list(range(1, 1001))
    table = gs.get.panel_df(adata)
    assert set(table["gene"]) == PLANTED == set(adata.var_names[adata.var["ensemble_rfe_selected"]])
    up = table["gene"].str[1:].astype(int) < 5
    assert ((table["group"] == "tumor") == up).all()
    assert ((table["weight"] > 0) == up).all()
    assert table["frequency"].min() > 0.7
    assert adata.var["ensemble_rfe_frequency"].sum() == pytest.approx(10)


@pytest.mark.parametrize(
    ("names", "options", "positive"),
    [
        (["not_TB", "TB"], {}, "TB"),
        (["control", "case"], {}, "case"),
        (["b", "a"], {}, "b"),
        (["not_TB", "TB"], {"reference": "TB"}, "not_TB"),
    ],
)
def test_signs_speak_for_the_positive_class(bulk, names, options, positive):
    adata = bulk(effect=0.7)
    adata.X[:, 10:20] = adata.X[:, :1] + 0.3 * adata.X[:, 10:20]  # a joint fit would flip some
    adata.obs["label"] = adata.obs["label"].cat.rename_categories(names)
    gs.tl.ensemble_rfe(adata, "label", **options)
    table, is_case = gs.get.panel_df(adata), (adata.obs["label"] == positive).to_numpy()
    x = adata[:, table["gene"]].X.astype(float)
    cohens_d = stats.ttest_ind(x[is_case], x[~is_case]).statistic * np.sqrt(1 / 20 + 1 / 40)
    assert set(table["positive"]) == {positive}
    np.testing.assert_allclose(table["effect"], cohens_d)
    np.testing.assert_allclose(table["difference"], x[is_case].mean(0) - x[~is_case].mean(0))
    assert ((table["group"] == positive) == (cohens_d > 0)).all()
    assert (table["weight"] * cohens_d >= 0).all()


def test_members_that_classify_well_count_for_more():
    ranks, merits = np.array([[1, 2], [1, 2], [2, 1]]), np.array([0.3, 0.3, 1.0])
    members = Ensemble(np.arange(2), 0, np.arange(0), [], ranks, merits, True)
    assert members.order(1).tolist() == [0, 1]
    assert members.order(1, weighted=True).tolist() == [1, 0]


@pytest.mark.parametrize(("effect", "auc"), [(0.3, (0.5, 0.8)), (2.0, (0.97, 1))])
def test_a_members_merit_is_its_out_of_bag_auc(bulk, effect, auc):
    """Ten genes that differ by 0.3 allow an AUC of 0.75, and in the bag would give nearly 1."""
    adata, options = bulk(n=150, p=60, effect=effect), RfeOptions(weighted=True)
    design = Design(adata.obs["label"].cat.codes.to_numpy(np.intp))
    training = prepare(Matrix.of(adata.X), design, options)
    merits = run_ensemble(training, options, 10, np.random.default_rng(0)).merits
    assert auc[0] < merits.mean() <= auc[1]


@pytest.mark.parametrize("loud", ["one gene", "every size"])
def test_loud_noise_does_not_outrank_a_quiet_signal(bulk, loud):
    adata = bulk(p=1000)
    sizes = np.random.default_rng(0).lognormal(0, 2, 1000)
    adata.X = adata.X * (sizes if loud == "every size" else np.where(np.arange(1000) == 99, 1e6, 1))
    gs.tl.ensemble_rfe(adata, "label", n_genes=10)
    assert len(PLANTED & set(gs.get.panel(adata))) >= (10 if loud == "one gene" else 8)


def test_defaults_ignore_the_units(bulk):
    adata, other = bulk(), bulk()
    other.X = other.X.astype(float) * 2.0**40 + 2.0**60
    assert np.array_equal(
        np.argsort(ranks(adata))[:20], np.argsort(ranks(other, check_counts=False))[:20]
    )


@pytest.mark.parametrize("n_genes", [4, 12])
def test_every_class_is_served_even_a_rare_one(cells, n_genes):
    adata = cells()
    gs.tl.ensemble_rfe(adata, "label", n_genes=n_genes)
    assert types_marked(adata) == {0, 1, 2, 3}
    table = gs.get.panel_df(adata)
    assert table["group"].tolist() == [f"t{int(gene[1:]) // 5}" for gene in table["gene"]]
    assert (table[["weight", "effect"]] >= 0).all(axis=None)


def test_groups_and_reference_choose_the_comparison(cells):
    adata = cells()
    gs.tl.ensemble_rfe(adata, "label", n_genes=8, groups=["t1", "t2"])
    assert types_marked(adata) == {1, 2}
    subset = adata[adata.obs["label"].isin(["t1", "t2"])].copy()
    assert ranks(subset, n_genes=8) == adata.var["ensemble_rfe_rank"].tolist()

    gs.tl.ensemble_rfe(adata, "label", n_genes=5, groups="t2")
    assert types_marked(adata) == {2}
    assert adata.uns["ensemble_rfe"]["params"]["groups"].tolist() == ["t2", "rest"]
    assert (gs.get.panel_df(adata)["weight"] > 0).all()

    gs.tl.ensemble_rfe(adata, "label", n_genes=12, groups=["t1", "t2"], reference="t0")
    assert types_marked(adata) == {0, 1, 2}


def test_included_genes_lead_the_panel(cells):
    adata = cells()
    adata.var["symbol"] = adata.var_names.str.upper()
    gs.tl.ensemble_rfe(adata, "label", n_genes=6, include=["G300", "G99"], gene_symbols="symbol")
    assert gs.get.panel(adata)[:2] == ["G300", "G99"]
    assert types_marked(adata) == {60, 19, 0, 1, 2, 3}


@pytest.mark.parametrize("C", ["auto", 0.1])
@pytest.mark.parametrize("sizes", [(30, 20), (1100, 300, 20)], ids=["gram", "rows"])
def test_storage_threads_and_category_order_change_nothing(cells, sizes, C, tmp_path):
    adata = cells(sizes, p=350)
    adata.X = sparse.hstack([adata.X[:, :-5], adata.X[:, :5]], format="csr")  # tied genes
    options = {"C": C, "n_bootstraps": 5, "aggregation": "weighted"}
    adata.write_h5ad(tmp_path / "cells.h5ad")
    dense, columns, reordered = adata.copy(), adata.copy(), adata.copy()
    dense.X, columns.X = adata.X.toarray().astype(float), sparse.csc_array(adata.X)
    labels = adata.obs["label"]
    reordered.obs["label"] = labels.cat.reorder_categories(labels.cat.categories[::-1])
    backed = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")

    expected = ranks(adata, n_jobs=1, **options)
    for other in (dense, columns, reordered, backed):
        assert ranks(other, n_jobs=2, **options) == expected
        pd.testing.assert_frame_equal(gs.get.panel_df(other), gs.get.panel_df(adata))
    backed.file.close()


def test_data_on_disk_are_read_three_times(cells):
    dask_array = pytest.importorskip("dask.array")
    adata, reads = cells((2500, 1500, 20), p=100), []

    def read(block):
        reads.append(block.shape[0])
        return block

    lazy = adata.copy()
    chunks = dask_array.from_array(adata.X.toarray(), chunks=(-1, -1))
    lazy.X = chunks.map_blocks(read, meta=np.zeros((0, 0), np.float32))
    assert ranks(lazy, n_bootstraps=4) == ranks(adata, n_bootstraps=4)
    assert sum(reads) == 3 * adata.n_obs  # moments, members and model


def test_constant_and_masked_genes_come_last(bulk):
    adata = bulk()
    adata.X[:, 0] = 0.1
    order = np.argsort(ranks(adata, n_genes=298, mask_var=adata.var_names != "g1"))
    assert order[-2:].tolist() == [0, 1]
    assert not {"g0", "g1"} & set(gs.get.panel(adata))


def test_smallest_inputs():
    adata = ad.AnnData(np.array([[0.5], [0.7], [3.1], [2.9]]), obs={"label": list("aabb")})
    assert ranks(adata, n_genes=1, aggregation="weighted") == [1]
    assert ranks(adata[:3].copy(), n_genes=1, n_bootstraps=0) == [1]


@pytest.mark.parametrize("n", [40, 400], ids=["gram", "rows"])
def test_hopeless_problems_end(bulk, n):
    adata = bulk(n=n, p=12, effect=0)
    adata.X[1::3] = adata.X[::3][: len(adata.X[1::3])]  # identical samples with opposite labels
    assert sorted(ranks(adata, n_genes=3)) == list(range(1, 13))
    adata.X = adata.X.astype(float) * 1.1e12
    with pytest.warns(ConvergenceWarning, match="scale=True") as caught:
        ranks(adata, n_genes=3, C=1, scale=False, n_bootstraps=2, check_counts=False)
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groupby": "lable"}, "Did you mean 'label'"),
        ({"groupby": "age", "groups": ["a"]}, "holds numbers"),
        ({"groupby": "age", "event": "years"}, "must be 1 where the event"),
        ({"batch_key": "label"}, "confounded"),
        ({"groupby": "lonely"}, r"too small to resample: 'pDC' \(1 sample\).*Merge"),
        ({"groupby": "same"}, "At least two classes"),
        ({"sample_key": "label"}, r"too few donors.*'normal' \(1 donor\)"),
        ({"n_genes": 301}, "301 genes, but only 300.*Lower n_genes"),
        ({"groups": ["tumour"]}, "Did you mean 'tumor'"),
        ({"reference": "x"}, "reference names 'x'"),
        ({"include": ["nope"]}, "not in adata: 'nope'"),
        ({"include": ["g0"], "mask_var": np.arange(300) > 0}, "outside mask_var: 'g0'"),
        ({"include": ["g0", "g1"], "n_genes": 1}, "Raise n_genes"),
        ({"step": 1}, "step must be"),
        ({"C": 0}, "C must be"),
        ({"class_weight": {"tumor": 2}}, "class_weight must be"),
        ({"aggregation": "mean"}, "aggregation must be"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(bulk, options, message):
    adata = bulk()
    adata.obs = adata.obs.assign(
        age=np.linspace(20, 70, 60), years=np.arange(60), lonely=["pDC"] + ["T"] * 59, same="x"
    )
    with pytest.raises(ValueError, match=message):
        gs.tl.ensemble_rfe(adata, **{"groupby": "label", **options})
    assert not adata.uns
    assert adata.var.columns.empty


def test_a_huge_ensemble_is_refused(bulk):
    with pytest.raises(MemoryError, match="Lower n_bootstraps"):
        ranks(bulk(), n_bootstraps=10**10)


def test_too_many_classes_are_refused_before_any_value_is_read():
    adata = ad.AnnData(np.full((10_000, 2), np.nan))
    adata.obs["label"] = (np.arange(10_000) // 2).astype(str)
    with pytest.raises(ValueError, match=r"5,000 classes.*at most 200.*design_panel"):
        ranks(adata)


def test_dozens_of_classes_each_get_their_marker():
    y = np.arange(240) % 30
    adata = ad.AnnData(np.random.default_rng(0).normal(size=(240, 400)) + 4 * np.eye(400)[y])
    adata.obs["label"] = y.astype(str)
    assert sorted(np.argsort(ranks(adata, n_genes=30, n_bootstraps=3))[:30]) == list(range(30))


def test_a_panel_is_found_without_its_key(bulk):
    adata = bulk()
    gs.tl.ensemble_rfe(adata, "label", n_genes=10, key_added="mine")
    assert gs.get.panel(adata, n_genes=3) == gs.get.panel(adata, key="mine")[:3]
    with pytest.raises(ValueError, match="more than the panel's 10 genes"):
        gs.get.panel(adata, n_genes=11)
    gs.tl.ensemble_rfe(adata, "label", key_added="yours")
    with pytest.raises(ValueError, match="several results"):
        gs.get.panel(adata)
