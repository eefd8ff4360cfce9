import anndata as ad
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.stats.multitest import multipletests

import genesieve as gs
from genesieve._core.association import associate
from genesieve._core.design import Design

NONE = {"sample_key": False, "batch_key": False}


def scored(obs, scores):
    """Store `scores`, standardised, as the abundance of cell types with two markers each."""
    adata = ad.AnnData(np.repeat(scores, 2, axis=1), obs=obs.set_axis(obs.index.astype(str)))
    lists = {f"s{k}": list(adata.var_names[2 * k : 2 * k + 2]) for k in range(scores.shape[1])}
    gs.tl.abundance(adata, lists, check_counts=False)
    return adata, adata.obs[obs.columns].join(gs.get.abundance_df(adata))


def table_of(adata, traits, **options):
    gs.tl.associate(adata, traits, **options)
    return gs.get.associations_df(adata)


def cohort(n=60):
    rng = np.random.default_rng(0)
    obs = pd.DataFrame(
        {
            "age": rng.uniform(20, 80, n),
            "arm": rng.choice(["case", "control"], n),
            "kind": rng.choice(["a", "b", "c"], n),
            "site": rng.choice(["x", "y", "z"], n),
            "rin": rng.normal(size=n),
        }
    )
    scores = rng.normal(size=(n, 3)) + (obs[["site"]] == "x").to_numpy()
    scores[:, 0] += 2 * (obs["arm"] == "case")
    return scored(obs, scores)


def cells(n_donors=8, paired=False, seed=0):
    rng = np.random.default_rng(seed)
    donor = np.repeat(np.arange(n_donors), rng.integers(30, 90, n_donors))
    arm = rng.integers(2, size=len(donor)) if paired else donor % 2
    effects = rng.normal(size=(n_donors, 2, 6))[donor, arm]
    obs = pd.DataFrame({"SUBJID": [f"d{d}" for d in donor], "arm": np.array(["a", "b"])[arm]})
    return scored(obs, effects + rng.normal(size=effects.shape))


def test_every_number_agrees_with_statsmodels():
    adata, frame = cohort()
    table = table_of(adata, ["age", "arm", "kind"], batch_key="site", covariates="rin")
    assert table["group"].tolist()[:5] == ["", "case", "a", "b", "c"]
    assert table["versus"].tolist()[:3] == ["", "control", "rest"]
    for row in table.itertuples():
        x = (frame[row.trait] == row.group) * 1.0 if row.group else frame[row.trait]
        fit = smf.ols(f"{row.score} ~ x + site + rin", frame.assign(x=x)).fit()
        t = fit.tvalues["x"]
        expected = [fit.params["x"], *fit.conf_int().loc["x"], t / np.hypot(t, fit.df_resid**0.5)]
        found = [row.effect, row.effect_low, row.effect_high, row.correlation]
        assert [*found, row.p_value] == pytest.approx([*expected, fit.pvalues["x"]])
    assert table["p_adjusted"].to_numpy() == pytest.approx(
        multipletests(table["p_value"], method="fdr_bh")[1]
    )


def test_a_missing_value_costs_only_its_own_trait():
    adata, _ = cohort()
    adata.obs.loc[adata.obs_names[:7], "age"] = np.nan
    with pytest.warns(UserWarning, match="7 of 60 samples have a missing 'age'"):
        assert table_of(adata, ["age", "arm"], **NONE)["n"].tolist()[:2] == [53, 60]


def test_traits_that_are_also_covariates_are_adjusted_for_each_other():
    adata, frame = cohort()
    table = table_of(adata, ["age", "rin"], covariates=["age", "rin"], **NONE)
    expected = smf.ols("s0 ~ age + rin", frame).fit().pvalues[["age", "rin"]]
    assert table["p_value"][:2].tolist() == pytest.approx(expected.tolist())


@pytest.mark.parametrize("paired", [False, True])
def test_cells_give_the_t_test_on_their_donors_means(paired):
    adata, frame = cells(paired=paired)
    means = frame.groupby(["arm", "SUBJID"], observed=True).mean()
    expected = (stats.ttest_rel if paired else stats.ttest_ind)(means.loc["b"], means.loc["a"])
    table = table_of(adata, "arm", sample_key="SUBJID")
    assert table["p_value"].to_numpy() == pytest.approx(expected.pvalue)
    assert set(table["n"]) == {8}


@pytest.mark.parametrize("paired", [False, True])
def test_hidden_donors_stop_it(paired):
    adata, _ = cells(paired=paired)
    with pytest.raises(ValueError, match="sample_key='SUBJID'"):
        gs.tl.associate(adata, "arm")
    assert "associate" not in adata.uns


@pytest.mark.parametrize("kind", ["slopes", "partly paired", "cell covariate"])
def test_false_alarms_with_unequal_donors(kind):
    rng, n_scores = np.random.default_rng(0), 2000
    donors = np.repeat(np.arange(10), rng.integers(5, 80, 10))
    x = rng.normal(size=len(donors))
    trait = {
        "slopes": x,
        "partly paired": np.where(donors < 4, x > 0, donors % 2),
        "cell covariate": donors % 2,
    }[kind]
    level, slope = rng.normal(size=(2, 10, n_scores))[:, donors]
    scores = level + slope * (trait - trait.mean())[:, None] + rng.normal(size=level.shape)
    outcome = {"classes": 0 * donors, "values": x} if kind == "slopes" else {"classes": trait}
    covariates = x[:, None] if kind == "cell covariate" else None
    (found,) = associate(scores, Design(**outcome, donors=donors, covariates=covariates))
    assert 0.02 < np.mean(found.p_value < 0.05) < 0.07


def test_a_hidden_batch_stops_it_but_a_related_measurement_does_not():
    rng = np.random.default_rng(0)
    arm = np.arange(100) % 2
    plate = np.where(rng.random(100) < 0.85, arm, 1 - arm)
    scores = 3 * plate[:, None] + rng.normal(size=(100, 4))
    adata, _ = scored(pd.DataFrame({"arm": arm, "crp": scores[:, 0]}), scores)
    assert table_of(adata, "arm")["p_adjusted"].max() < 0.01
    adata.obs["plate"] = np.array(["p", "q"])[plate]
    with pytest.raises(ValueError, match="batch_key='plate'"):
        gs.tl.associate(adata, "arm")
    assert table_of(adata, "arm", batch_key="plate")["p_adjusted"].min() > 0.05


def test_a_class_of_one_sample_is_not_tested():
    adata, _ = cohort()
    adata.obs["kind"] = ["lone", *adata.obs["kind"][1:]]
    with pytest.warns(UserWarning, match="Not tested in 'kind': 'lone'"):
        table = table_of(adata, "kind", **NONE)
    assert (table["p_adjusted"].isna() == (table["group"] == "lone")).all()


@pytest.mark.parametrize(
    ("traits", "options", "message"),
    [
        ("Age", {}, "Did you mean 'age'"),
        ([], {}, "traits is empty"),
        ("same", {}, "the same in all samples"),
        ("name", {}, "text with 60 different values"),
        ("twin", {"batch_key": "site"}, "cannot be told from the batches"),
        ("age", {"key": "nothing"}, "no result under 'nothing'"),
    ],
)
def test_bad_input(traits, options, message):
    adata, _ = cohort()
    adata.obs = adata.obs.assign(same=1, name=adata.obs_names, twin=adata.obs["site"] == "x")
    with pytest.raises(ValueError, match=message):
        gs.tl.associate(adata, traits, **options)


def test_the_heat_map_puts_each_test_in_its_place():
    adata, _ = cohort()
    table = table_of(adata, ["age", "arm"], **NONE)
    axis = gs.pl.associations(adata, show=False)
    assert axis.get_xticklabels()[1].get_text() == "arm: case vs control"
    starred = {
        text.get_position(): text.get_text() for text in axis.texts if "*" in text.get_text()
    }
    assert starred == {(1, 0): f"{table['correlation'][1]:.2f}***"}
