import json

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import confusion_matrix, precision_score, recall_score, roc_auc_score

import genesieve as gs
from genesieve._core.model.metrics import auc, concordance_counts
from genesieve._core.model.validation import ClassTrial
from genesieve.cli import main


def cohort(n=90, seed=0, effect=1.0):
    rng, state = np.random.default_rng(seed), np.arange(n) % 3
    risk = rng.normal(size=n)
    x = np.random.default_rng(9).uniform(6, 10, 120) + rng.normal(size=(n, 120))
    x[:, :8] += effect * np.outer(state > 0, [1, -1] * 4)
    x[:, 8:12] += 2 * (state == 2)[:, None]
    x[:, 12:20] += np.outer(risk, [1, -1] * 4)
    time, end = np.ceil(10 * rng.exponential(np.exp(-risk))), rng.integers(1, 40, n)
    obs = {"label": np.where(state, "case", "control"), "stage": [f"s{k}" for k in state]}
    obs |= {"time": np.minimum(time, end) * 1.0, "event": (time <= end) * 1, "age": 50 + 10 * risk}
    adata = ad.AnnData(x, pd.DataFrame(obs, [f"p{seed}_{i}" for i in range(n)]))
    adata.var_names = [f"g{j}" for j in range(120)]
    return adata


def train(groupby, **options):
    adata = cohort()
    adata.obs = adata.obs[[groupby, *filter(None, [options.get("event")])]]
    return gs.tl.ensemble_rfe(adata, groupby, n_genes=8, n_bootstraps=10, copy=True, **options)


def fresh(*columns, **options):
    adata = cohort(**{"seed": 1} | options)
    adata.obs = adata.obs[list(columns)].copy()
    return adata


@pytest.fixture(scope="module")
def trained():
    return train("label")


@given(st.integers(0, 10**6))
def test_rank_statistics_count_every_pair(seed):
    rng = np.random.default_rng(seed)
    scores, times, strata = rng.integers(4, size=(3, 25))
    events, w = np.arange(25) % 3 > 0, rng.uniform(size=25)
    assert auc(events, scores, w) == pytest.approx(roc_auc_score(events, scores, sample_weight=w))
    right = pairs = 0
    for i, j in np.ndindex(25, 25):
        first = times[i] < times[j] or (times[i] == times[j] and not events[j])
        if events[i] and first and strata[i] == strata[j]:
            right += w[i] * w[j] * (np.sign(scores[i] - scores[j]) + 1) / 2
            pairs += w[i] * w[j]
    assert concordance_counts(scores, times, events, strata, w) == pytest.approx((right, pairs))


@pytest.mark.parametrize(("shift", "rows"), [(1.0, 1), (3.0, 1), (1.0, 10)])
def test_intervals_cover_the_truth(shift, rows):
    rng, donors, covered = np.random.default_rng(0), np.repeat(np.arange(30), rows), []
    truth = donors % 2
    for _ in range(200):
        s = (
            shift * (truth - 0.5)
            + 0.8 * rng.normal(size=30)[donors]
            + rng.normal(0, 0.6, len(truth))
        )
        found = ClassTrial(truth, (s > 0) * 1, np.c_[-s, s], donors).figures(1)
        expected = {"auc": stats.norm.cdf(shift / 2**0.5), "recall": stats.norm.cdf(shift / 2)}
        covered.append([found[f"{k}_low"] <= v <= found[f"{k}_high"] for k, v in expected.items()])
    assert np.all((np.mean(covered, axis=0) > 0.9) & (np.mean(covered, axis=0) < 0.995))


@pytest.mark.parametrize("groupby", ["label", "stage"])
def test_figures_are_those_of_scikit_learn(groupby, reloaded):
    new = fresh(groupby)
    gs.tl.validate(new, train(groupby), groupby)
    new = reloaded(new)
    table, said, truth = gs.get.validation_df(new), gs.get.predictions_df(new), new.obs[groupby]
    calls = said["predicted"]
    np.testing.assert_allclose(table["recall"], recall_score(truth, calls, average=None))
    np.testing.assert_allclose(table["precision"], precision_score(truth, calls, average=None))
    np.testing.assert_allclose(
        table["auc"], [roc_auc_score(truth == k, said[k]) for k in table["group"]]
    )
    np.testing.assert_allclose(
        table["specificity"], [recall_score(truth != k, calls != k) for k in table["group"]]
    )
    np.testing.assert_array_equal(
        gs.get.validation_df(new, by="call"), confusion_matrix(truth, calls)
    )
    assert gs.get.validation_df(new, by="probability")["n"].sum() == 90
    axes = gs.pl.validation(new, show=False)
    assert len(axes) == 3
    assert ("Positive class: case" in axes[0].get_title()) == (groupby == "label")


def test_a_cut_off_for_a_specificity_carries_to_predict(trained):
    new = fresh("label", effect=0.6)
    gs.tl.validate(new, trained, "label", specificity=0.9)
    case = gs.get.validation_df(new).set_index("group").loc["case"]
    assert case["positive"]
    assert case["specificity"] == pytest.approx(27 / 30)
    calls = gs.get.predictions_df(new)["predicted"]
    gs.tl.predict(new, trained, cutoff=case["cutoff"])
    assert gs.get.predictions_df(new)["predicted"].equals(calls)
    assert "ensemble_rfe_validation" not in new.uns
    with pytest.raises(ValueError, match="specificity needs a model of two classes"):
        gs.tl.validate(fresh("stage"), train("stage"), "stage", specificity=0.9)


def test_repeating_a_donor_adds_no_certainty_and_is_noticed(trained):
    once = fresh("label", n=30)
    once.obs = once.obs.assign(who=once.obs_names, site=np.repeat(["a", "b"], 15))
    gs.tl.validate(once, trained, "label")
    often = once[np.repeat(np.arange(30), 2 + np.arange(30) % 5)]
    often = ad.AnnData(
        often.X, often.obs[["label", "who", "site"]].reset_index(drop=True).rename(str), often.var
    )
    with pytest.raises(ValueError, match="sample_key='who'"):
        gs.tl.validate(often, trained, "label")
    assert list(often.obs) == ["label", "who", "site"]
    gs.tl.validate(often, trained, "label", sample_key="who", batch_key="site")
    columns = ["n_donors", "recall", "recall_low", "auc", "auc_low", "auc_high"]
    pd.testing.assert_frame_equal(
        gs.get.validation_df(often)[columns], gs.get.validation_df(once)[columns]
    )
    assert len(gs.get.validation_df(often, by="donor")) == 30
    site = gs.tl.validate(once[15:], trained, "label", copy=True)
    by_batch = gs.get.validation_df(often, by="batch").query("batch == 'b'")
    np.testing.assert_allclose(by_batch["auc"], gs.get.validation_df(site)["auc"])
    assert len(gs.pl.validation(often, show=False)) == 4


def test_odd_cohorts(trained):
    new = fresh("label")
    new.X[0] = 0
    with pytest.warns(UserWarning, match="empty"):
        controls = gs.tl.validate(new[new.obs["label"] == "control"], trained, "label", copy=True)
    table = gs.get.validation_df(controls).set_index("group")
    assert table["n"].tolist() == [0, 30]
    assert table["auc"].isna().all()
    assert gs.get.validation_df(controls, by="call").loc["control", "no call"] == 1
    gs.pl.validation(controls, show=False)

    new = fresh("label")
    new.obs["label"] = new.obs["label"].replace("control", "healthy")
    with pytest.raises(
        ValueError, match="'case', 'healthy', but the model knows 'case', 'control'"
    ):
        gs.tl.validate(new, trained, "label")
    with pytest.warns(UserWarning, match="in the training data too"):
        gs.tl.validate(fresh("label", seed=0), trained, "label")
    pooled = gs.tl.validate(fresh("stage"), train("stage", groups="s2"), "stage", copy=True)
    assert gs.get.validation_df(pooled).set_index("group")["n"].to_dict() == {"s2": 30, "rest": 60}


def test_survival_is_judged_as_scipy_does(reloaded):
    new = fresh("time", "event", n=150)
    gs.tl.validate(new, train("time", event="event"), "time")
    new = reloaded(new)
    figures, scores = gs.get.validation_df(new).iloc[0], gs.get.predictions_df(new)["score"]
    assert 0.6 < figures["concordance_low"] < figures["concordance"] < figures["concordance_high"]
    low, high = (
        stats.CensoredData.right_censored(half["time"], half["event"] == 0)
        for _, half in new.obs.groupby(scores > scores.median())
    )
    assert figures["p_value"] == pytest.approx(stats.logrank(low, high).pvalue)
    times, survival = gs.pl.validation(new, show=False)[0].lines[0].get_data()
    np.testing.assert_allclose(survival, stats.ecdf(low).sf.evaluate(times))


def test_a_number_is_judged_as_scipy_does():
    new = fresh("age")
    gs.tl.validate(new, train("age"), "age")
    figures, scores = gs.get.validation_df(new).iloc[0], gs.get.predictions_df(new)["score"]
    assert 2 * figures["concordance"] - 1 == pytest.approx(
        stats.somersd(new.obs["age"], scores).statistic
    )
    assert figures["correlation"] == pytest.approx(stats.pearsonr(new.obs["age"], scores).statistic)
    assert gs.pl.validation(new, show=False)[0].get_xlabel() == "True age"


def test_a_model_file_predicts_alike_and_holds_no_sample(trained, tmp_path):
    path = tmp_path / "model.json"
    gs.write_model(trained, path)
    tables = [gs.get.predictions_df(gs.tl.predict(fresh(), m, copy=True)) for m in (trained, path)]
    pd.testing.assert_frame_equal(*tables, check_exact=True)
    numbers = []
    json.loads(path.read_text(), parse_float=lambda text: numbers.append(float(text)))
    assert not np.isin(numbers, trained.X).any()
    assert "p0_" not in path.read_text()
    assert path.stat().st_size < 10_000

    lone = cohort()[:30].copy()
    lone.obs = pd.DataFrame({"label": ["a"] + ["b"] * 29}, lone.obs_names)
    gs.tl.ensemble_rfe(lone, "label", n_bootstraps=0)
    with pytest.raises(ValueError, match="one sample"):
        gs.write_model(lone, path)
    (notes := tmp_path / "notes.json").write_text("{}")
    with pytest.raises(ValueError, match="is no model"):
        gs.write_model(trained, notes)
    assert notes.read_text() == "{}"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:900], "is damaged"),
        (lambda text: text.replace('"baseline": [', '"baseline": [1, '), "damaged: 'baseline'"),
        (lambda text: text.replace('"intercepts": [0.0', '"intercepts": [NaN'), "damaged: 'inter"),
        (lambda text: text.replace('"classes"', '"kinds"'), "damaged: it lacks 'classes'"),
        (lambda text: text.replace('"ranks"', '"rank"'), "damaged: 'rank' is no way"),
        (lambda text: text.replace('"misfit": ', '"misfit": -'), "damaged: .*impossible"),
        (lambda text: text.replace('"layer": null', '"layer": []'), "damaged: its layer"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "format 2.*Upgrade"),
        (lambda text: "gene,weight", "not a model file"),
        (lambda text: "[]", "not a model file"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(trained, tmp_path, damage, message):
    path = tmp_path / "model.json"
    gs.write_model(trained, path)
    path.write_text(damage(path.read_text()))
    with pytest.raises(ValueError, match=message):
        gs.tl.predict(fresh(), path)


def test_commands_go_from_a_panel_to_one_patient(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    first, new = fresh("label", seed=0), fresh("label")
    for adata, name in ((first, "first"), (new, "new")):
        adata.layers["logs"], adata.X = adata.X, np.zeros(adata.shape)
        adata.write_h5ad(f"{name}.h5ad")
    np.exp2(new[[4]].to_df("logs")).T.rename_axis("gene").to_csv("patient.csv")
    for command in (
        "select first.h5ad --layer logs --groupby label --n-genes 8 --out panel",
        "validate new.h5ad --groupby label --model panel --specificity 0.9 --out check",
        "predict patient.csv --model panel/model.json --out one",
        "predict new.h5ad --model panel/results.h5ad --on-disk --out all",
    ):
        assert main(command.split()) == 0, capsys.readouterr().err
    one, every = (pd.read_csv(f"{out}/predictions.csv", index_col=0) for out in ("one", "all"))
    pd.testing.assert_frame_equal(one, every.iloc[[4]])
    assert pd.read_csv("check/validation.csv")["auc"].min() > 0.9
    assert "The positive class is case" in (tmp_path / "check/report.html").read_text()
    assert main(["predict", "patient.csv", "--model", "panel", "--rescale", "--out", "two"]) == 1
    assert "--rescale needs a cohort" in capsys.readouterr().err
    assert not (tmp_path / "two").exists()
