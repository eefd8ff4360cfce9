import warnings
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse
from scipy.stats import rankdata
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge

import genesieve as gs
from genesieve._core.design import Design
from genesieve._core.model.discriminant import Regression
from genesieve._core.model.reading import rank_scores

LEVELS = np.random.default_rng(7).uniform(4, 12, 300)


def tissue(n=60, effect=2.0, seed=0, signs=(1,) * 5 + (-1,) * 5, levels=LEVELS):
    """Genes have their own levels, and the first few differ between the classes."""
    rng, sick = np.random.default_rng(seed), np.arange(n) % 3 > 0
    x = levels + rng.normal(0, 0.5, (n, len(levels)))
    x[:, : len(signs)] += 0.5 * effect * np.outer(sick, signs)
    adata = ad.AnnData(x, pd.DataFrame(index=[f"s{seed}_{i}" for i in range(n)]))
    adata.var_names = [f"g{j}" for j in range(len(levels))]
    adata.obs["label"] = np.where(sick, "TB", "healthy")
    return adata


@pytest.fixture(scope="module")
def trained():
    return gs.tl.ensemble_rfe(tissue(), "label", n_genes=10, copy=True)


def predicted(new, trained, change=None, **options):
    new = new.copy()
    new.X = new.X if change is None else change(new.X)
    gs.tl.predict(new, trained, **options)
    return gs.get.predictions_df(new)


def accuracy(new, *arguments, **options):
    calls = predicted(new, *arguments, **options)["predicted"].astype(object)
    return (
        (calls == new.obs["label"].astype(object))
        .groupby(new.obs["label"].astype(str))
        .mean()
        .mean()
    )


@given(arrays(float, (3, 7), elements=st.integers(-2, 3)))
def test_rank_scores_follow_scipy_but_for_the_lowest_value(values):
    ranks = np.where(values == values.min(axis=1, keepdims=True), 1, rankdata(values, axis=1))
    np.testing.assert_allclose(rank_scores(values, cells=False) * 7 / 12**0.5 + 0.5, ranks)


def test_class_means_are_those_of_a_regression_on_batch_and_covariate():
    rng = np.random.default_rng(0)
    classes, batches, age = rng.integers(3, size=90), rng.integers(2, size=90), rng.normal(size=90)
    age, x = age + classes, rng.normal(size=(90, 4))
    regression = Regression.of(Design(classes, None, batches, age[:, None]))
    terms = np.c_[classes == 1, classes == 2, batches, age]
    oracle = Ridge(alpha=1e-12).fit(terms, x, sample_weight=regression.shares).coef_.T
    means = regression.averaging @ x
    np.testing.assert_allclose(means[1:] - means[0], oracle[:2], atol=1e-8)


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x * np.log(2),
        lambda x: x - 20,
        np.exp2,
        lambda x: np.log1p(np.exp2(x) / np.exp2(x).sum(axis=1, keepdims=True) * 1e4),
        lambda x: x + np.arange(len(x))[:, None],
        sparse.csr_matrix,
    ],
)
def test_no_rising_transform_changes_anything(trained, change):
    new = tissue(seed=1)
    pd.testing.assert_frame_equal(predicted(new, trained, change), predicted(new, trained))


def test_a_sample_needs_only_itself_the_panel_and_the_references(trained):
    new, references = tissue(seed=1), gs.get.reference_genes(trained)
    whole = predicted(new, trained)
    assert accuracy(new, trained) > 0.95
    assert len(references) == 20
    assay = new[:, (gs.get.panel(trained) + references)[::-1]].copy()
    assay.var_names = assay.var_names.str.upper()
    for rows in ([0], [1], np.flatnonzero(new.obs["label"] == "TB")):
        alone = gs.tl.predict(assay[rows], trained, copy=True)
        pd.testing.assert_frame_equal(
            gs.get.predictions_df(alone),
            whole.iloc[rows],
            check_index_type=False,
            check_categorical=False,
        )
    assert whole.attrs["positive"] == "TB"
    assert (whole["TB"] > 0.5).tolist() == (whole["predicted"] == "TB").tolist()


@pytest.mark.parametrize("signs", [(1,) * 10, (-1,) * 10, (1, -1) * 5])
def test_the_cut_off_holds_where_all_genes_have_one_level(signs):
    options = {"signs": signs, "levels": np.full(300, 8.0)}
    trained = gs.tl.ensemble_rfe(tissue(**options), "label", n_genes=10, copy=True)
    assert accuracy(tissue(600, seed=1, **options), trained) > 0.94


@pytest.mark.parametrize("effect", [0, 0.5, 1])
def test_probabilities_allow_for_the_choice_of_genes(effect):
    claimed, right = [], []
    for seed in range(6):
        trained = gs.tl.ensemble_rfe(tissue(90, effect, seed), "label", n_bootstraps=5, copy=True)
        new = tissue(600, effect, seed=10)
        sure = predicted(new, trained)[["TB", "healthy"]].max(axis=1)
        claimed.append(sure.groupby(new.obs["label"]).mean().mean())
        right.append(accuracy(new, trained))
    # Each factor rests on 90 samples, whose own accuracy is known to 0.05.
    assert np.mean(claimed) == pytest.approx(np.mean(right), abs=0.05)


def test_the_panel_alone_is_served_or_refused():
    options = {"signs": (1,) * 10, "levels": np.full(300, 8.0)}  # so that its ranks tell nothing
    trained = gs.tl.ensemble_rfe(tissue(**options), "label", n_genes=10, copy=True)
    new = tissue(seed=1, **options)[:, gs.get.panel(trained)]
    for rows in (slice(None), [0], new.obs["label"] == "TB"):
        with pytest.warns(UserWarning, match="reference genes are missing"):
            assert accuracy(new[rows], trained) > 0.95
    for change in (lambda x: x + 1, lambda x: x - 0.6, lambda x: x * np.log(2), np.exp2):
        with pytest.raises(ValueError, match=r"another scale.*reference genes.*rescale=True"):
            predicted(new, trained, change)
        assert accuracy(new, trained, change, rescale=True) > 0.9


def test_a_panel_with_telling_ranks_serves_alone_on_any_scale():
    options = {"levels": np.full(300, 8.0)}
    trained = gs.tl.ensemble_rfe(tissue(**options), "label", n_genes=10, copy=True)
    with pytest.warns(UserWarning, match="ranked alone"):
        assert (
            accuracy(tissue(seed=1, **options)[:, gs.get.panel(trained)], trained, np.exp2) > 0.95
        )


def test_a_few_measurements_are_read_as_given():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 3)) * [1, 10, 100] + [5, 200, 9000]
    adata = ad.AnnData(x)
    adata.obs["label"] = np.where(x[:, 1] > 200, "high", "low")
    trained = gs.tl.ensemble_rfe(adata[:100], "label", n_genes=1, copy=True)
    assert gs.get.reference_genes(trained) == []
    assert accuracy(adata[100:], trained) > 0.9


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x - x.mean(0),
        lambda x: x - x.mean(0) + 8,
        lambda x: x - np.median(x, axis=0),
        lambda x: (x - x.mean(0)) / x.std(0),
        lambda x: (x - x.min(0)) / np.ptp(x, axis=0),
    ],
)
def test_values_centred_by_gene_are_refused_unless_rescaled(trained, change):
    new = tissue(seed=1)
    new.X = change(new.X)
    with pytest.raises(ValueError, match=r"centred or scaled by gene.*rescale=True"):
        gs.tl.predict(new, trained)
    assert list(new.obs) == ["label"]
    assert accuracy(new, trained, rescale=True) > 0.95


def test_ratios_and_ct_values_are_noticed(trained):
    new = tissue(seed=1)
    new.X -= new.X.mean(0)
    for change in (None, np.exp2):
        with pytest.warns(UserWarning, match="ratios to a common sample"):
            predicted(new[[0]], trained, change)
    few = gs.tl.ensemble_rfe(tissue(), "label", n_genes=6, copy=True)
    with pytest.raises(ValueError, match="Ct values"):
        predicted(tissue(1, seed=1)[:, gs.get.panel(few)], few, lambda x: 35 - x)
    with pytest.raises(ValueError, match="Ct values"):
        predicted(tissue(1, seed=1), trained, lambda x: 35 - x)
    with pytest.raises(ValueError, match="at least 4 samples"):
        predicted(new[:2], trained, rescale=True)


@pytest.mark.parametrize("rows", [slice(None), slice(45)])
def test_a_model_of_centred_values_refuses_plain_ones(rows):
    adata = tissue()
    adata.X -= adata.X.mean(0)
    trained = gs.tl.ensemble_rfe(adata[rows], "label", n_genes=10, copy=True)
    with pytest.raises(ValueError, match="another scale"):
        predicted(tissue(seed=1), trained)
    assert accuracy(adata[45:], trained) > 0.9


def test_one_call_for_all_on_another_platform_is_pointed_out(trained):
    offsets = np.random.default_rng(0).normal(0, 2, 300)
    offsets[:10] = np.repeat([5, -5], 5)
    with pytest.warns(UserWarning, match="same call, on a platform unlike"):
        predicted(tissue(seed=1), trained, lambda x: x + offsets)


def test_the_layer_and_the_gene_names_of_training_are_read():
    def layered(seed):
        adata = tissue(seed=seed)
        adata.layers["logs"], adata.X = (
            adata.X,
            np.random.default_rng(seed).normal(size=adata.shape),
        )
        adata.var["symbol"], adata.var_names = adata.var_names, adata.var_names + f"_{seed}"
        return adata

    trained, new = layered(0), layered(1)
    gs.tl.ensemble_rfe(trained, "label", n_genes=10, layer="logs", gene_symbols="symbol")
    assert accuracy(new, trained) > 0.95
    assert accuracy(tissue(seed=1), trained) > 0.95
    new.layers["other"] = new.X = new.layers.pop("logs")
    with pytest.raises(ValueError, match=r"trained on the layer 'logs'.*'X', 'other'"):
        predicted(new, trained)
    assert accuracy(new, trained, layer="X") == accuracy(new, trained, layer="other") > 0.95


def test_missing_genes_are_named_and_favour_no_class(trained):
    new = tissue(300, seed=1)
    with pytest.warns(UserWarning, match="2 of the panel's 10 genes are missing.*'g[01]', 'g[01]'"):
        assert accuracy(new[:, 2:], trained) > 0.95
    with pytest.raises(ValueError, match=r"9 of the panel's 10 genes are missing.*mask_var"):
        predicted(new[:, 9:], trained)
    references = new[:, gs.get.reference_genes(trained)].to_df().mean().sort_values().index
    assert accuracy(new[:, ~new.var_names.isin(references[:8])], trained) > 0.95
    new.X[3, new.var_names.get_loc(references[0])] = np.nan
    assert accuracy(new, trained) > 0.95
    new.X[3, 0] = np.nan
    with pytest.raises(ValueError, match=r"NaN.*'g0'"):
        predicted(new, trained)


@pytest.mark.parametrize("rescale", [False, True])
def test_a_failed_sample_gets_no_call_and_moves_no_other(trained, rescale):
    new = tissue(seed=1)
    expected = predicted(new[2:], trained, rescale=rescale)
    new.X[0], new.X[1, 3:] = 0, 0
    with pytest.warns(UserWarning, match="2 of 60 samples are empty.*'s1_0', 's1_1'"):
        table = predicted(new, trained, rescale=rescale)
    assert table[:2].isna().all(axis=None)
    pd.testing.assert_frame_equal(table[2:], expected)


@pytest.mark.parametrize("labels", [(False, True), (10, 2), ("NK/T", "confidence")])
def test_predictions_have_the_labels_own_type(reloaded, labels):
    adata = tissue(effect=4)
    adata.obs["label"] = np.array(labels)[(adata.obs["label"] == "TB").astype(int)]
    gs.tl.ensemble_rfe(adata, "label", n_genes=10)
    adata = reloaded(adata)
    gs.tl.predict(adata, adata)
    table = gs.get.predictions_df(adata)
    assert table["predicted"].tolist() == adata.obs["label"].tolist()
    assert set(table.columns[2:]) == {"p_confidence" if k == "confidence" else k for k in labels}
    gs.tl.ensemble_rfe(adata, "label", n_genes=3)
    assert list(adata.obs) == ["label"]


def typed_cells(seed, n_types=6, n=600):
    rng = np.random.default_rng(seed)
    types = np.arange(n) % n_types
    rates = np.random.default_rng(0).gamma(0.3, 1, (7, 200))[types] * rng.uniform(1, 4, (n, 1))
    counts = rng.poisson(rates)
    adata = ad.AnnData(sparse.csr_matrix(np.log1p(counts / counts.sum(1, keepdims=True) * 1e4)))
    adata.layers["counts"], adata.obs["label"] = sparse.csr_matrix(counts), [f"t{k}" for k in types]
    adata.var_names = [f"g{j}" for j in range(200)]
    return adata


@pytest.mark.parametrize("tool", [gs.tl.ensemble_rfe, gs.tl.design_panel])
def test_an_assay_of_cells_loses_nothing_and_shows_an_unseen_type(tool):
    trained, new = tool(typed_cells(0), "label", n_genes=30, copy=True), typed_cells(1, n_types=7)
    known, whole = new.obs["label"] != "t6", predicted(new, trained)
    assert accuracy(new[known], trained) > 0.97
    assert whole["confidence"][~known].quantile(0.9) < whole["confidence"][known].quantile(0.1)
    assay = new[:, gs.get.panel(trained)].copy()
    counts = assay.layers["counts"].toarray()
    for values in (counts, np.log1p(counts / counts.sum(1, keepdims=True) * 100)):
        pd.testing.assert_frame_equal(predicted(assay, trained, lambda _, x=values: x), whole)

    counts[0] = 0
    with pytest.warns(UserWarning, match="1 of 600 samples are empty"):
        assert predicted(assay, trained, lambda _: counts).iloc[0].isna().all()
    x = new.X.toarray()
    new.X = (x - x.mean(0)) / (x.std(0) + 1e-9)
    with pytest.raises(ValueError, match="centred or scaled by gene"):
        predicted(new[~known], trained)


def test_a_cell_without_the_panels_genes_is_a_negative_not_an_empty_one():
    adata = typed_cells(0, n_types=1)
    x = adata.X.toarray()
    x[:, :4] = np.random.default_rng(0).uniform(3, 6, (600, 4)) * (np.arange(600) % 2)[:, None]
    adata.X, adata.obs["label"] = x, np.arange(600) % 2
    trained = gs.tl.design_panel(adata, "label", n_genes=4, copy=True)
    assert accuracy(adata, trained) == 1
    gs.tl.ensemble_rfe(adata, "label", n_genes=4)
    assay = adata[:, gs.get.panel(adata) + gs.get.reference_genes(adata)]
    with warnings.catch_warnings(action="ignore"):  # a few cells have no reference either
        assert accuracy(assay, adata) > 0.97


def test_a_number_is_predicted_in_its_own_unit():
    def cohort(seed):
        adata = tissue(200, effect=0, seed=seed)
        age = np.random.default_rng(seed + 100).normal(50, 10, 200)
        adata.X[:, :10] += np.outer(age - 50, [0.04, -0.04] * 5)
        adata.obs = pd.DataFrame({"age": age}, adata.obs_names)
        return adata

    trained, new = gs.tl.ensemble_rfe(cohort(0), "age", n_genes=10, copy=True), cohort(1)
    scores = predicted(new, trained, np.exp2)["score"]
    assert np.abs(scores - new.obs["age"]).mean() < 4.5  # guessing 50 gives 8
    assert np.polyfit(scores, new.obs["age"], 1)[0] == pytest.approx(1, abs=0.15)


def test_a_panel_of_format_1_gives_the_scores_that_it_stored():
    old = ad.read_h5ad(Path(__file__).parents[1] / "contract" / "format_1.h5ad")
    stored = gs.get.predictions_df(old)
    assert stored["predicted"].equals(old.obs["ensemble_rfe_predicted"])
    assert stored.iloc[:, 1:].isna().all(axis=None)
    new = ad.AnnData(old.X, var=old.var[[]], obs=old.obs[[]])
    gs.tl.predict(new, old)
    np.testing.assert_allclose(
        new.obsm["ensemble_rfe_scores"], old.obsm["ensemble_rfe_scores"], atol=1e-9
    )
    with pytest.raises(ValueError, match="another scale"):
        predicted(new, old, lambda x: x * 100)


def test_cohorts_of_another_lab_are_classified(real_data):
    adata = ad.read_h5ad(real_data / "cohorts_tb.h5ad")
    adata.obs = adata.obs[["label", "cohort"]]
    held_out = adata.obs["cohort"] == "GSE42825"
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Outlying")
        trained = gs.tl.ensemble_rfe(adata[~held_out], "label", batch_key="cohort", copy=True)
    assert accuracy(adata[held_out], trained) > 0.8


def programmes(seed, n=80):
    """Two hidden factors, each behind 15 genes."""
    rng = np.random.default_rng(seed)
    adata, factors = tissue(n, 0, seed, levels=LEVELS[:90]), rng.normal(size=(n, 2))
    adata.X[:, :30] += np.repeat(factors, 15, axis=1)
    adata.obs = pd.DataFrame({"first": factors[:, 0]}, adata.obs_names)
    return adata


@pytest.mark.parametrize("key", ["gene_modules", "abundance", "markerpen"])
def test_modules_and_markers_score_a_second_cohort_on_the_first_scale(key, tmp_path, reloaded):
    first, path = programmes(0), tmp_path / "model.json"
    if key == "gene_modules":
        gs.tl.sparse_pca(first)
        gs.tl.gene_modules(first)
    else:
        gs.tl.markerpen(first, {"NK/T": first.var_names[:8], "B": first.var_names[15:23]})
        gs.tl.abundance(first)
    table = gs.get.module_scores_df if key == "gene_modules" else gs.get.abundance_df
    gs.write_model(first, path, key=key)

    def scored(new, **options):
        new = ad.AnnData(new.X, new.obs[["first"]], new.var[[]])
        gs.tl.predict(new, path, **options)
        return new

    np.testing.assert_allclose(table(scored(first[[3], ::-1])), table(first).iloc[[3]], atol=1e-9)
    new = programmes(1)
    high = reloaded(scored(new[new.obs["first"] > 0]))
    assert table(high).mean().max() > 0.4  # scored on their own, they would average 0
    gs.tl.associate(high, "first")
    assert gs.get.associations_df(high)["correlation"].abs().max() > 0.9
    with pytest.warns(UserWarning, match="genes are missing"):
        fewer = table(scored(new[:, 5:]))
    np.testing.assert_allclose(fewer.std(), table(scored(new)).std(), rtol=0.1)
    new.X = new.X + 5
    with pytest.raises(ValueError, match=r"another scale.*rescale=True"):
        scored(new)
    np.testing.assert_allclose(table(scored(new, rescale=True)).mean(), 0, atol=1e-9)
    with pytest.raises(ValueError, match="a result of their own"):
        gs.tl.predict(first, path)


def test_rescaling_a_cohort_of_one_class_is_pointed_out(trained):
    new = tissue(seed=1)
    with pytest.warns(UserWarning, match="another mix of classes"):
        predicted(new[new.obs["label"] == "healthy"], trained, rescale=True)


def test_references_of_one_level_do_not_pass_for_centred_values():
    adata = tissue(levels=np.full(300, 8.0), effect=4)
    gs.tl.ensemble_rfe(adata, "label", n_genes=2)
    assert accuracy(adata, adata, np.exp2) == accuracy(adata, adata) > 0.9


def test_genes_that_are_not_measured_keep_their_usual_ranks():
    values, measured = np.array([[5.0, 1, 4, 2, 3]]), np.array([True, False, True, False, True])
    whole = rank_scores(values, cells=False)
    part = rank_scores(values[:, measured], cells=False, baseline=whole[0], measured=measured)
    np.testing.assert_allclose(part, whole[:, measured])


def test_a_gene_that_shifts_between_batches_gets_little_weight():
    rng, classes, batches = np.random.default_rng(0), np.arange(400) % 2, np.arange(400) // 100
    x = rng.normal(size=(400, 2)) + classes[:, None] + np.outer(batches % 2, [0, 2])
    rule = Regression.of(Design(classes, None, batches)).value_rule(x, np.ones(2, int))
    steady, shifting = rule.weights[1] / rule.spread
    assert 0 < shifting < steady / 2.5  # its variance alone would halve it


def test_another_platform_gets_less_certain_probabilities(trained):
    claimed, right = [], []
    for seed in range(8):
        new = tissue(90, seed=1, levels=LEVELS + np.random.default_rng(seed).normal(0, 2, 300))
        with warnings.catch_warnings(action="ignore"):
            claimed.append(predicted(new, trained)[["TB", "healthy"]].max(axis=1).mean())
            right.append(accuracy(new, trained))
    assert np.mean(right) < 0.85
    assert np.mean(claimed) == pytest.approx(np.mean(right), abs=0.12)


def test_references_do_not_follow_the_panels_programme():
    adata = tissue(effect=0)
    adata.X[:, :150] += np.random.default_rng(1).normal(0, 0.4, (60, 1))
    adata.X[:, 150:] += np.random.default_rng(2).normal(0, 0.4, (60, 150))
    adata.obs["label"] = adata.X[:, :150].mean(axis=1) + np.random.default_rng(3).normal(0, 0.8, 60)
    gs.tl.ensemble_rfe(adata, "label", n_genes=10)
    assert np.sum(adata.var_names.get_indexer(gs.get.reference_genes(adata)) < 150) <= 2


def test_no_weight_contradicts_its_genes_own_effect():
    rng, classes = np.random.default_rng(0), np.arange(200) % 2
    x = (
        rng.normal(0, 0.2, (200, 6))
        + rng.normal(size=(200, 1))
        + np.outer(classes, [2] * 5 + [0.3])
    )
    regression = Regression.of(Design(classes))
    assert LinearDiscriminantAnalysis().fit(x, classes).coef_[0, -1] < 0  # it cancels the noise
    weights = regression.value_rule(x, np.ones(6, dtype=int)).weights[1]
    assert 0 < weights[5] < weights[:5].min() / 3


def test_a_number_on_another_platform_is_said_to_have_an_offset():
    adata = tissue(effect=0)
    adata.obs["label"] = adata.X[:, :10].sum(axis=1)
    gs.tl.ensemble_rfe(adata, "label", n_genes=10)
    offsets = np.random.default_rng(0).normal(0, 1.5, 300)
    with pytest.warns(UserWarning, match="may all be too high or too low"):
        predicted(adata, adata, lambda x: x + offsets)


def test_a_risk_is_read_from_logs_of_any_base_and_from_nothing_else():
    def cohort(seed):
        adata, rng = tissue(200, effect=0, seed=seed), np.random.default_rng(seed + 100)
        risk = rng.normal(size=200)
        adata.X[:, :10] += 0.5 * risk[:, None]
        adata.obs = adata.obs[[]].assign(time=rng.exponential(np.exp(-risk)), died=True)
        return adata, risk

    trained = gs.tl.ensemble_rfe(cohort(0)[0], "time", event="died", n_genes=10, copy=True)
    new, risk = cohort(1)
    scores = predicted(new, trained)["score"]
    assert np.corrcoef(scores, risk)[0, 1] > 0.88
    assert (scores.mean(), scores.std()) == pytest.approx((0, 1), abs=0.2)
    alone = predicted(new[[5]], trained, lambda x: x * np.log(2) - 20)["score"]
    assert alone.iloc[0] == pytest.approx(scores.iloc[5])
    references = new[:, gs.get.reference_genes(trained)].to_df().mean().sort_values().index
    fewer = predicted(new[:, ~new.var_names.isin(references[:9])], trained)["score"]
    assert np.abs(fewer - scores).mean() < 0.3
    for change in (np.exp2, lambda x: np.exp2(x) / 1e4):
        with pytest.raises(ValueError, match="needs logs"):
            predicted(new, trained, change)

    linear = cohort(0)[0]
    linear.X = np.exp2(linear.X)
    gs.tl.ensemble_rfe(linear, "time", event="died", n_genes=10)
    pd.testing.assert_frame_equal(predicted(new, linear, np.exp2), predicted(new, linear))


def test_a_panel_alone_whose_genes_all_rise_is_served_by_their_differences():
    options = {"signs": (1.6,) * 5 + (1,) * 5, "levels": np.full(300, 8.0), "n": 300}
    trained = gs.tl.ensemble_rfe(tissue(effect=0.9, **options), "label", n_genes=10, copy=True)
    new = tissue(effect=0.9, seed=1, **options)[:, gs.get.panel(trained)]
    with pytest.warns(UserWarning, match="ranked alone"):
        assert accuracy(new, trained, np.exp2) > 0.6


def test_a_panel_alone_is_less_certain_on_another_platform():
    flat, claimed, right = np.full(300, 8.0), [], []
    trained = gs.tl.ensemble_rfe(tissue(levels=flat), "label", n_genes=10, copy=True)
    for seed in range(12):
        new = tissue(90, seed=1, levels=flat + np.random.default_rng(seed).normal(0, 1.5, 300))
        new = new[:, gs.get.panel(trained)]
        with warnings.catch_warnings(action="ignore"):
            claimed.append(predicted(new, trained)[["TB", "healthy"]].max(axis=1).mean())
            right.append(accuracy(new, trained))
    assert np.mean(claimed) == pytest.approx(np.mean(right), abs=0.06)


def test_rescaled_calls_ignore_the_offsets_of_the_training_batches():
    adata, new, tables = tissue(120), tissue(seed=1), []
    adata.obs["site"] = np.repeat(["a", "b"], 60)
    for _ in range(2):
        trained = gs.tl.ensemble_rfe(adata, "label", n_genes=10, batch_key="site", copy=True)
        tables.append(predicted(new, trained, rescale=True)["TB"])
        adata.X[60:] += np.random.default_rng(0).normal(0, 3, 300)
    np.testing.assert_allclose(*tables, atol=1e-6)


def test_references_are_steady_between_batches():
    adata = tissue(levels=np.linspace(4, 12, 1000), n=90)
    adata.obs["site"] = np.repeat(["a", "b"], 45)
    adata.X[45:, 11::2] += np.random.default_rng(0).choice([-2, 2], 495)
    adata.X[:, :10] += np.linspace(1, 7, 10)
    gs.tl.ensemble_rfe(adata, "label", n_genes=10, batch_key="site")
    assert np.sum(adata.var_names.get_indexer(gs.get.reference_genes(adata)) % 2) <= 4


def test_unbalanced_probabilities_average_to_the_prevalence():
    trained = gs.tl.ensemble_rfe(tissue(300, 0.3), "label", class_weight=None, copy=True)
    assert predicted(tissue(300, 0.3, 1), trained)["TB"].mean() == pytest.approx(2 / 3, abs=0.05)


def test_the_cut_off_moves_towards_the_class_that_spreads_less():
    rng, classes = np.random.default_rng(0), np.arange(4000) % 2
    x = (classes + rng.normal(size=4000) * np.where(classes, 0.6, 0.05))[:, None]
    logits = Regression.of(Design(classes)).logits(x, None, x, ranks=True)
    assert np.mean(logits.argmax(axis=1) == classes) > np.mean((x[:, 0] > 0.5) == classes) + 0.03
