"""Selection with batches, covariates, donors and outlying samples, and for numbers and survival."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse, stats

import genesieve as gs

PLANTED = {f"g{j}" for j in range(10)}


def study(x, **obs):
    adata = ad.AnnData(x)
    adata.obs = adata.obs.assign(**obs)
    adata.var_names = [f"g{j}" for j in range(x.shape[1])]
    return adata


def chosen(adata, groupby="label", n_genes=10, **options):
    gs.tl.ensemble_rfe(adata, groupby, n_genes=n_genes, **options)
    return set(gs.get.panel(adata))


@pytest.mark.parametrize("C", ["auto", 0.01])
@pytest.mark.parametrize(
    ("argument", "aligned", "size", "allowed"),
    [("batch_key", 0.8, 20, 4), ("covariates", 0.7, 10, 0)],
)
def test_a_declared_confounder_gives_no_genes(argument, aligned, size, allowed, C):
    rng, y = np.random.default_rng(0), np.arange(100) % 2
    tied = np.where(np.arange(100) < 100 * aligned, y, 1 - y)
    x = rng.normal(8, 1, (100, 1000))
    x[:, :20] += 0.9 * y[:, None]
    x[:, -40:] += 6 * tied[:, None]
    adata = study(x, label=y, tied=np.array(["a", "b"])[tied])
    theirs, options = set(adata.var_names[-40:]), {"n_genes": size, "C": C}
    assert len(chosen(adata, **options, **{argument: "tied"}) & theirs) <= allowed
    if C == "auto":
        ignored = chosen(adata, **options, batch_key=False, covariates=False)
        assert len(ignored & theirs) >= 0.4 * size


def test_the_level_and_units_of_a_cohort_do_not_matter(bulk):
    adata, rng = bulk(n=90, effect=0.8), np.random.default_rng(1)
    adata.obs["cohort"] = np.arange(90) // 30
    moved = adata.copy()
    moved.X = adata.X.astype(float)
    moved.X[:30] = 0.1 * moved.X[:30] + rng.normal(0, 3, 300)
    moved.X[60:] = 2.5 * moved.X[60:] - 14
    assert chosen(moved, batch_key="cohort") == chosen(adata, batch_key="cohort")
    effects = (gs.get.panel_df(a).set_index("gene")["effect"].sort_index() for a in (adata, moved))
    np.testing.assert_allclose(*effects, rtol=0.03)


def test_a_batch_of_one_class_adds_no_confidence():
    rng = np.random.default_rng(0)
    y, batch = np.r_[np.arange(20) % 2, [0] * 100, [1] * 100], np.repeat([0, 1, 2], [20, 100, 100])
    adata = study(rng.normal(size=(220, 1000)), label=y, batch=batch)
    chosen(adata, n_genes=20, batch_key="batch")
    assert gs.get.panel_df(adata)["frequency"].mean() < 0.4


def test_effects_are_those_of_a_regression_on_class_and_covariates(bulk):
    adata, age = bulk(), np.random.default_rng(1).normal(size=60)
    is_tumor = (adata.obs["label"] == "tumor").to_numpy()
    adata.obs["age"] = age = age + is_tumor
    adata.X = adata.X + age[:, None]
    assert chosen(adata, covariates="age") == PLANTED
    table, terms = gs.get.panel_df(adata), np.c_[is_tumor, age, np.ones(60)]
    slopes, squares, *_ = np.linalg.lstsq(terms, adata[:, table["gene"]].X)
    np.testing.assert_allclose(table["difference"], slopes[0])
    np.testing.assert_allclose(table["effect"], slopes[0] / np.sqrt(squares / 57))


@pytest.mark.parametrize("paired", [False, True], ids=["between donors", "within donors"])
@pytest.mark.parametrize("effect", [0, 1.2])
def test_genes_that_vary_between_samples_are_neither_chosen_nor_sure(effect, paired):
    rng, sample = np.random.default_rng(0), np.repeat(np.arange(12), 40)
    between = rng.normal(size=(12, 600)) * np.where(np.arange(600) < 550, 0.2, 2)
    x = rng.normal(size=(480, 600)) + between[sample]
    x[:, :10] += effect * (sample % 2)[:, None]
    adata = study(x, label=sample % 2, donor=sample // 2 if paired else sample)
    panel = chosen(adata, sample_key="donor")
    if effect:
        assert len(panel & PLANTED) >= 8
    else:  # as for twelve independent samples
        assert gs.get.panel_df(adata)["frequency"].mean() < 0.4


def test_covariates_that_use_up_the_donors_are_refused(donors):
    adata = donors(n_donors=4)
    adata.obs = adata.obs.assign(age=np.repeat([30, 41, 55, 90], 12), sex=np.repeat(["f", "m"], 24))
    with pytest.raises(ValueError, match="4 donors are too few"):
        chosen(adata, sample_key="donor", covariates=["age", "sex"])


def test_an_unlogged_sample_is_named_and_moves_nothing_unless_c_is_a_number(bulk):
    adata = bulk()
    clean = adata[adata.obs_names != "7"].copy()
    adata.X[7] = 2 ** adata.X[7]
    with pytest.warns(UserWarning, match="Outlying samples.*'7'"):
        assert chosen(adata) == chosen(clean) == PLANTED
    assert adata.uns["ensemble_rfe"]["outliers"].tolist() == ["7"]
    chosen(adata, C=1)
    assert adata.uns["ensemble_rfe"]["design"]["n_samples"].sum() == 60


@pytest.fixture
def patients():
    """A risk that rises with g0 to g4 and falls with g5 to g9; site and g290 to g299 go along."""
    rng, site = np.random.default_rng(0), np.arange(200) % 2
    risk = rng.normal(size=200)
    x = rng.normal(8, 1, (200, 300))
    x[:, :10] += np.outer(risk, np.repeat([1, -1], 5))
    x[:, -10:] += 5 * site[:, None]
    event, end = rng.exponential(np.exp(-1.5 * risk - 2 * site)), rng.exponential(2, 200)
    days = np.ceil(100 * np.minimum(event, end))  # with ties
    level = np.exp(risk + 2 * site + rng.normal(0, 0.5, 200))
    return study(x, site=site, days=days, died=(event < end).astype(int), level=level)


@pytest.mark.parametrize("options", [{}, {"C": 0.01}, {"aggregation": "weighted"}])
@pytest.mark.parametrize(("groupby", "event"), [("level", None), ("days", "died")])
def test_numbers_and_survival_find_their_genes(patients, groupby, event, options):
    found = chosen(patients, groupby, event=event, batch_key="site", **options) & PLANTED
    assert len(found) >= (8 if "C" in options else 10)  # a closer fit drops redundant genes
    table = gs.get.panel_df(patients).query("gene in @found")
    rises = table["gene"].str[1:].astype(int) < 5
    assert set(table["positive"]) == {"high risk" if event else "high values"}
    assert ((table["group"] == table["positive"]) == rises).all()
    assert ((table["effect"] > 0) == rises).all()
    assert (table["weight"] * table["effect"] >= 0).all()


def test_the_effect_on_a_number_is_spearmans_and_ignores_its_scale(patients):
    patients.obs["logged"] = np.log(patients.obs["level"])
    assert chosen(patients, "logged", 30, batch_key=False, covariates=False) == chosen(
        patients, "level", 30, batch_key=False, covariates=False
    )
    table, level = gs.get.panel_df(patients), patients.obs["level"]
    expected = [stats.spearmanr(x, level).statistic for x in patients[:, table["gene"]].X.T]
    np.testing.assert_allclose(table["effect"], expected)


def test_the_effect_on_survival_maximises_the_partial_likelihood(patients):
    chosen(patients, "days", 4, event="died", batch_key=False, covariates=False)
    days, died = patients.obs["days"].to_numpy(), patients.obs["died"].to_numpy()
    at_risk, table = days[None, :] >= days[:, None], gs.get.panel_df(patients)
    for z, effect in zip(
        stats.zscore(patients[:, table["gene"]].X).T, table["effect"], strict=True
    ):
        best = optimize.minimize_scalar(
            lambda b, z=z: died @ (np.log(at_risk @ np.exp(b * z)) - b * z)
        )
        assert effect == pytest.approx(best.x, abs=1e-5)


@pytest.mark.parametrize("groupby", ["label", "size"])
def test_sparse_and_backed_cells_are_adjusted_as_dense_ones(cells, groupby, tmp_path):
    adata, rng = cells((150, 120, 40)), np.random.default_rng(0)
    adata.obs = adata.obs.assign(
        batch=rng.integers(3, size=310), depth=rng.normal(size=310), size=rng.normal(size=310)
    )
    adata.write_h5ad(tmp_path / "cells.h5ad")
    dense, backed = adata.copy(), ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    dense.X = adata.X.toarray()
    for each in (adata, dense, backed):
        chosen(each, groupby, batch_key="batch", covariates="depth", n_bootstraps=5)
        pd.testing.assert_frame_equal(gs.get.panel_df(each), gs.get.panel_df(adata))
    backed.file.close()
    assert sparse.issparse(adata.X)


@pytest.mark.filterwarnings("ignore:Outlying samples")
def test_genes_that_rise_in_tuberculosis_are_positive(real_data):
    adata = ad.read_h5ad(real_data / "cohorts_tb.h5ad")
    assert {"GBP5", "BATF2", "ANKRD22"} <= chosen(adata, batch_key="cohort")
    table = gs.get.panel_df(adata).set_index("gene").loc[["GBP5", "BATF2", "ANKRD22"]]
    assert (table[["group", "positive"]] == "TB").all(axis=None)
    assert (table["effect"] > 1).all()
    assert (table["weight"] >= 0).all()


def test_one_unlogged_leukemia_leaves_the_panel(real_data):
    adata = ad.read_h5ad(real_data / "leukemia_golub.h5ad")
    adata.X, options = np.log2(np.maximum(adata.X, 10)), {"batch_key": False, "covariates": False}
    before = chosen(adata, n_genes=20, **options)
    adata.X[3] = 2 ** adata.X[3]
    with pytest.warns(UserWarning, match="Outlying"):
        assert len(chosen(adata, n_genes=20, **options) & before) >= 17
