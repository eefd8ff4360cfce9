import numpy as np
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import genesieve as gs
from genesieve.estimators import EnsembleRFE


@parametrize_with_checks([EnsembleRFE(), EnsembleRFE(1, n_bootstraps=3, aggregation="weighted")])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("outcome", ["label", "number", "survival"])
def test_ranks_as_the_tool_does(donors, outcome):
    adata, rng = donors(), np.random.default_rng(1)
    obs, donor = adata.obs, np.arange(adata.n_obs) // 12
    obs["number"] = obs["survival"] = rng.exponential(size=16)[donor]
    obs["died"], obs["site"] = (donor % 3 > 0).astype(int), donor // 8
    obs["sex"], obs["depth"] = rng.choice(["f", "m"], 16)[donor], rng.normal(size=len(obs))
    event, covariates = "died" if outcome == "survival" else None, ["sex", "depth"]
    design = {"sample_key": "donor", "batch_key": "site", "covariates": covariates, "event": event}
    gs.tl.ensemble_rfe(adata, outcome, n_genes=7, **design)
    given = {"batches": obs["site"], "covariates": obs[covariates], "event": obs.get(event)}
    model = EnsembleRFE(7).fit(adata.to_df(), obs[outcome], groups=obs["donor"], **given)
    assert np.array_equal(model.ranking_, adata.var["ensemble_rfe_rank"])
    assert np.array_equal(model.frequency_, adata.var["ensemble_rfe_frequency"])
    assert set(model.get_feature_names_out()) == set(gs.get.panel(adata))


def test_an_outlying_sample_is_left_out_and_named(bulk):
    adata = bulk()
    adata.X[7] = 2 ** adata.X[7]
    with pytest.warns(UserWarning, match="Outlying.*'7'"):
        model = EnsembleRFE(10).fit(adata.X, adata.obs["label"])
    assert model.outliers_.tolist() == [7]
    assert model.support_[:10].all()


def test_works_in_a_pipeline_on_sparse_cells(cells):
    adata = cells((60, 50, 40))
    pipeline = make_pipeline(EnsembleRFE(12, n_bootstraps=5), SVC())
    assert cross_val_score(pipeline, adata.X, adata.obs["label"], cv=3).mean() > 0.9


def test_impossible_requests_are_named(bulk):
    adata = bulk(p=12)
    with pytest.raises(ValueError, match="asks for 13, but X has 12"):
        EnsembleRFE(13).fit(adata.X, adata.obs["label"])
    with pytest.raises(ValueError, match="too small to resample: '1'"):
        EnsembleRFE().fit(adata.X, [1] + [0] * 59)
    y = adata.obs["label"]
    with pytest.raises(ValueError, match="confounded"):
        EnsembleRFE().fit(adata.X, y, batches=y)
    with pytest.raises(ValueError, match="covariates has missing values"):
        EnsembleRFE().fit(adata.X, y, covariates=np.full(60, np.nan))
    with pytest.raises(ValueError, match="event must be 0 or 1"):
        EnsembleRFE().fit(adata.X, np.arange(60), event=np.arange(60))
