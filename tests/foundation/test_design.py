"""Donors, batches and covariates: declared, undeclared, and columns that only look like them."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy import sparse

from genesieve import _anndata
from genesieve._core import parallel


def study(x, **obs):
    adata = ad.AnnData(x)
    adata.var_names = [f"g{j}" for j in range(adata.n_vars)]
    adata.obs = adata.obs.assign(**obs)
    return adata


def read(adata, groupby="y", strict=True, drop_outliers=False, **design):
    with parallel.session(1):
        design = _anndata.read_design(adata, groupby, numbers=True, **design)
        return _anndata.read_values(adata, design, strict=strict, drop_outliers=drop_outliers)


def donors(n_donors=8, size=40, effect=0.5, seed=0):
    rng = np.random.default_rng(seed)
    donor = rng.permutation(np.repeat(np.arange(n_donors), size))
    x = rng.normal(size=(len(donor), 200)) + effect * rng.normal(size=(n_donors, 200))[donor]
    return x, donor, np.array(["case", "control"])[donor % 2]


@pytest.mark.parametrize(("n_donors", "size", "effect"), [(8, 40, 0.3), (30, 2, 1.2), (3, 60, 1)])
@pytest.mark.parametrize(
    "spell", [lambda d: d + 1000, lambda d: d * 1.0, lambda d: [f"L{k}" for k in d]]
)
def test_donors_are_known_by_how_they_group_the_rows(n_donors, size, effect, spell):
    x, donor, y = donors(n_donors, size, effect)
    adata = study(x, y=y, sex=np.array(["f", "m"])[donor // 2 % 2], projid=spell(donor))
    if n_donors == 3:
        del adata.obs["sex"]  # which would name a donor
    with pytest.raises(ValueError, match=r"sample_key='projid'.*sample_key=False"):
        read(adata, strict=False)
    assert read(adata, sample_key="projid", batch_key=False).design.n_donors == n_donors
    assert read(adata, sample_key=False, batch_key=False).design.donors is None


def test_replicates_that_do_not_resemble_each_other_stop_only_a_test():
    x, donor, y = donors(effect=0)
    adata = study(x, y=y, library=[f"L{k}" for k in donor])
    assert len(read(adata, strict=False).design) == len(x)
    with pytest.raises(ValueError, match="sample_key='library'"):
        read(adata)


def test_donors_that_differ_in_a_few_genes_stop_a_selection():
    rng = np.random.default_rng(0)
    donor, x = np.arange(320) % 8, rng.normal(size=(320, 3000))
    x[:, 1:9] += rng.normal(size=(8, 8))[donor]
    with pytest.raises(ValueError, match="sample_key='who'"):
        read(study(x, y=donor % 2, who=donor), strict=False)


def test_donors_of_a_continuous_outcome():
    x, donor, _ = donors(n_donors=12, size=20)
    with pytest.raises(ValueError, match="sample_key='who'"):
        read(study(x, y=np.linspace(20.5, 80, 12)[donor], who=donor))


def test_pairs_and_donors_that_answer_differently_are_found():
    rng = np.random.default_rng(0)
    pair, y = np.arange(60) // 2, np.arange(60) % 2
    x = rng.normal(size=(60, 200)) + 1.5 * rng.normal(size=(30, 200))[pair]
    with pytest.raises(ValueError, match="sample_key='pair'"):
        read(study(x, y=y, pair=pair))
    x, unit, y = donors()
    with pytest.raises(ValueError, match=r"batch_key='who'.*sample_key='who'"):
        read(study(x, y=y, who=unit // 2))


@pytest.mark.parametrize(("types", "clusters"), [("cell_type", "leiden"), ("y", "finer")])
def test_clusters_within_cell_types_and_donors_across_them_need_no_argument(types, clusters):
    rng = np.random.default_rng(0)
    cluster = rng.integers(6, size=600)
    donor = np.where(rng.random(600) < 0.3, cluster // 2, rng.integers(4, size=600))
    x = rng.normal(size=(600, 200)) + 0.3 * rng.normal(size=(4, 200))[donor]
    x += rng.normal(size=(3, 200))[cluster // 2] + 0.3 * rng.normal(size=(6, 200))[cluster]
    obs = {types: cluster // 2, clusters: cluster.astype(str), "donor": donor.astype(str)}
    adata = study(x, **obs, n_genes=rng.integers(500, 900, 600), percent_mito=rng.random(600))
    assert len(read(adata, types).design) == 600


def test_cell_types_across_the_donors_do_not_hide_them():
    x, donor, y = donors()
    rng = np.random.default_rng(1)
    kind = rng.integers(3, size=len(x))
    adata = study(x + rng.normal(size=(3, 200))[kind], y=y, kind=kind.astype(str), who=donor)
    with pytest.raises(ValueError, match="sample_key='who'"):
        read(adata)


@pytest.mark.parametrize("groupby", ["bulk_labels", "louvain"])
def test_scanpys_own_object_needs_no_argument(groupby):
    adata = sc.datasets.pbmc68k_reduced().raw.to_adata()
    assert len(read(adata, groupby).design) == 700


@pytest.mark.parametrize("seed", range(10))
def test_unrelated_clinical_columns_raise_no_alarm(seed):
    rng = np.random.default_rng(seed)
    y, age = np.arange(60) % 2, rng.integers(30, 80, 60)
    x = rng.normal(size=(60, 300)) + rng.normal(size=(60, 3)) @ rng.normal(size=(3, 300))
    x[:, :20] += 3 * y[:, None]
    columns = {f"c{k}": rng.integers(k, size=60).astype(str) for k in range(2, 25)}
    stage = np.where(y, rng.integers(1, 4, 60), 0)
    adata = study(x, y=y, again=y.astype(str), age=age, stage=stage, **columns)
    assert len(read(adata).design) == 60


def confounded(share, n_genes, effect, seed=0):
    """Genes 0-9 follow the classes, and the next `n_genes` follow a column that goes with them."""
    rng = np.random.default_rng(seed)
    y = np.arange(100) % 2
    column = np.where(np.arange(100) < 100 * share, y, 1 - y)
    x = rng.normal(size=(100, 500))
    x[:, :10] += y[:, None]
    x[:, 10 : 10 + n_genes] += effect * column[:, None]
    return x, y, column


@pytest.mark.parametrize(
    ("share", "n_genes", "spell", "remedy"),
    [
        (0.8, 60, lambda c: np.array(["a", "b"])[c], "batch_key='v'"),
        (0.7, 4, lambda c: c == 1, r"covariates=\['v'\]"),
        (0.8, 60, lambda c: c + np.linspace(0, 0.1, 100), r"covariates=\['v'\].*covariates=False"),
    ],
)
def test_a_column_that_explains_the_leading_genes_stops_the_run(share, n_genes, spell, remedy):
    x, y, column = confounded(share, n_genes, effect=4)
    adata = study(x, y=y, v=spell(column))
    with pytest.raises(ValueError, match=f"leading genes: 'g[1-6].'.*{remedy}"):
        read(adata)
    for settled in ({"covariates": "v"}, {"covariates": False}, {"batch_key": False}):
        assert len(read(adata, **settled).design) == 100


def test_a_balanced_batch_raises_no_alarm():
    x, y, column = confounded(0.5, 60, effect=4)
    assert len(read(study(x, y=y, batch=column)).design) == 100


def test_a_batch_that_cannot_be_told_from_the_labels_is_an_error():
    x, y = confounded(1, 0, 0)[0], np.arange(100) % 3
    adata = study(x, y=y, site=np.where(y == 2, "far", np.array(["a", "b"])[np.arange(100) % 2]))
    with pytest.raises(ValueError, match=r"batch_key='site' cannot be told from groupby.*'2'"):
        read(adata, batch_key="site")
    with pytest.raises(ValueError, match=r"covariates=\['site'\] cannot be told"):
        read(adata, covariates=["site"])
    assert read(adata, batch_key="site", groups=[0, 1]).design.batch_names == ["a", "b"]
    with pytest.raises(ValueError, match=r"'batch'.*cannot be told.*batch_key=False"):
        read(study(x, y=y, batch=y + 5))


@pytest.mark.parametrize(
    ("values", "outcome"),
    [
        (np.arange(60) % 3, "classes"),
        (np.arange(60) % 15, "classes"),
        (np.arange(60) % 15 * 1.0, "number"),
        (np.arange(60) + 20, "number"),
        (np.linspace(0, 1, 60), "number"),
    ],
)
def test_numbered_classes_are_told_from_measurements(values, outcome):
    assert read(study(donors()[0][:60], y=values)).design.outcome == outcome


@pytest.mark.parametrize(
    ("labels", "positive"),
    [(["TB", "not_TB"], "TB"), (["case", "control"], "case"), (["ALL", "AML"], "AML")],
)
def test_the_control_is_not_the_positive_class(labels, positive):
    design = read(study(donors()[0][:60], y=labels * 30)).design
    assert design.names[design.positive] == positive


def test_survival_residuals_give_the_score_of_cox():
    from statsmodels.duration.hazard_regression import PHReg

    rng = np.random.default_rng(0)
    x, time = rng.normal(size=(80, 5)), rng.integers(1, 30, 80)
    event, site = rng.integers(2, size=80), np.arange(80) % 2
    adata = study(x, y=time, dead=event, site=site)
    response = read(adata, event="dead", batch_key="site").design.response
    np.testing.assert_allclose(response @ x, PHReg(time, x, event, strata=site).score(np.zeros(5)))
    adata.obs["dead"] += 1
    with pytest.raises(ValueError, match="must be 1 where the event occurred"):
        read(adata, event="dead")


def test_rows_without_a_covariate_are_left_out_and_counted():
    x, _, y = donors(effect=0)
    age = pd.array([None, None, *range(len(x) - 2)], dtype="Int64")
    with pytest.warns(UserWarning, match="2 of 320 samples have a missing 'age'"):
        design = read(study(x, y=y, age=age), covariates="age").design
    assert design.rows.tolist() == [False] * 2 + [True] * 318
    assert design.table()["n_samples"].sum() == 318


def counts(depths, seed=0):
    rng = np.random.default_rng(seed)
    return rng.poisson(np.outer(depths, rng.lognormal(3, 2, 1200))).astype(float)


def as_salmon(x):
    rng = np.random.default_rng(0)
    return np.where(rng.random(x.shape) < 0.6, (x * rng.uniform(0.8, 1.2, x.shape)).round(3), x)


EVEN, UNEVEN = counts(np.ones(30)), counts(np.linspace(0.3, 2, 30))
CPM = 1e6 * UNEVEN / UNEVEN.sum(axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("values", "refused"),
    [
        (EVEN, True),
        (sparse.csr_matrix(np.random.default_rng(0).poisson(0.5, (30, 200))), True),
        (as_salmon(EVEN), True),
        (UNEVEN * 1.013, True),
        (CPM, False),
        (CPM.round(1), False),
        (np.log2(UNEVEN + 1), False),
        (np.maximum(EVEN, 20), False),
        (EVEN % 3, False),
    ],
    ids=["even", "umi", "salmon", "scaled", "cpm", "rounded", "logs", "floored", "genotypes"],
)
def test_counts_are_told_from_other_values(values, refused):
    if refused:
        with pytest.raises(ValueError, match=r"raw counts.*normalize_total.*check_counts=False"):
            read(study(values), None)
    else:
        assert len(read(study(values), None).design) == 30


@pytest.mark.parametrize("name", ["sc_pbmc3k", "sc_pancreas_panc8", "bulk_tcga_gbm"])
def test_real_counts_are_refused(real_data, name):
    with pytest.raises(ValueError, match="raw counts"):
        read(ad.read_h5ad(real_data / f"{name}.h5ad"), None)


def test_an_unlogged_sample_and_the_scrambled_one_that_it_hides_are_named():
    rng = np.random.default_rng(0)
    x = rng.normal(8, 2, 400) + 0.4 * rng.normal(size=(50, 400))
    x[3], x[7] = 2 ** x[3], rng.permutation(x[7])
    with pytest.warns(UserWarning, match="left out of the fit: '3', '7'"):
        found = read(study(x, y=np.arange(50) % 2), drop_outliers=True)
    assert found.design.outliers == ["3", "7"]
    np.testing.assert_allclose(found.moments.mean, np.delete(x, [3, 7], axis=0).mean(axis=0))


@pytest.mark.parametrize("declared", [{}, {"groupby": None, "batch_key": "y"}])
def test_a_small_class_or_batch_that_lies_far_away_is_kept(declared):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(50, 400)), np.arange(50) < 3
    x[y] += 10 * rng.normal(size=400)
    assert read(study(x, y=y), drop_outliers=True, **declared).design.outliers == []


def test_the_tails_of_one_strong_factor_are_not_outliers():
    rng = np.random.default_rng(0)
    x = 0.5 * rng.normal(size=(80, 400)) + 2 * rng.normal(size=(80, 1))
    assert read(study(x), None, drop_outliers=True).design.outliers == []


def test_a_class_with_too_few_donors_is_named():
    x, donor, y = donors(n_donors=3)
    with pytest.raises(ValueError, match=r"too few donors to resample: 'control' \(1 donor\)"):
        read(study(x, y=y, who=donor), sample_key="who", fewest=2)
