import pickle

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

import genesieve as gs
from genesieve._core import memory
from genesieve.estimators import FantopePCA


@pytest.mark.filterwarnings("ignore:The data look like pure noise", "ignore:fit keeps nothing")
@parametrize_with_checks([FantopePCA(), FantopePCA(2, penalty=0.1, scale=False)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_same_result_as_the_tool(cells):
    adata = cells()
    adata.obs["plate"] = ["a", "b"] * 300
    gs.tl.sparse_pca(adata, batch_key="plate")
    adjusted = FantopePCA().fit(adata.X, batches=adata.obs["plate"])
    np.testing.assert_array_equal(adjusted.components_.T, adata.varm["sparse_pca"])
    gs.tl.sparse_pca(adata)
    model = FantopePCA().fit(adata.X)
    np.testing.assert_array_equal(model.components_.T, adata.varm["sparse_pca"])
    np.testing.assert_allclose(model.transform(adata.X), adata.obsm["X_sparse_pca"])
    np.testing.assert_allclose(
        model.explained_variance_ratio_, adata.uns["sparse_pca"]["variance_ratio"]
    )


@pytest.mark.parametrize("options", [{}, {"penalty": 0.3}, {"penalty": 1.0, "scale": False}])
@pytest.mark.parametrize("batch", [1, 37])
def test_batches_end_where_fit_does(factors, options, batch):
    values = factors(200, 300).X + 1e6
    online = FantopePCA(3, **options)
    for start in range(0, 200, batch):
        online.partial_fit(values[start : start + batch], solve=start + batch >= 200)
    whole = FantopePCA(3, **options).fit(values)
    first, second = (np.linalg.pinv(m.components_) @ m.components_ for m in (online, whole))
    assert np.linalg.norm(first - second) < 0.1
    assert online.objective_ == pytest.approx(whole.objective_, rel=2e-3)


def test_batches_are_not_kept_and_results_follow_them(factors):
    values, model = factors(400, 40).X, FantopePCA(2, penalty=0.3)
    size = len(pickle.dumps(model.partial_fit(values[:100])))
    np.testing.assert_allclose(model.mean_, values[:100].mean(axis=0))
    assert len(pickle.dumps(model.partial_fit(values[100:]))) < 1.2 * size
    np.testing.assert_allclose(model.mean_, values.mean(axis=0))


def test_reading_attributes_never_solves(factors, monkeypatch):
    values = factors(60, 40).X
    solved = FantopePCA(2, penalty=0.3).partial_fit(values)
    too_few = FantopePCA(2, penalty=0.3).partial_fit(values[:1])
    deferred = FantopePCA(2, penalty=0.3).partial_fit(values, solve=False)
    monkeypatch.setattr(FantopePCA, "_solve", None)
    assert [hasattr(m, "components_") for m in (solved, too_few, deferred)] == [True, False, False]
    with pytest.raises(NotFittedError, match="solve=False"):
        deferred.transform(values)


def test_partial_fit_refuses_a_matrix_that_would_not_fit(monkeypatch):
    monkeypatch.setattr(memory, "available", lambda: 2**30)
    with pytest.raises(MemoryError, match="20,000 x 20,000"):
        FantopePCA().partial_fit(np.eye(3, 20_000))


def test_partial_fit_after_fit_says_that_it_starts_afresh(factors):
    values = factors(60, 40).X
    with pytest.warns(UserWarning, match="starts afresh"):
        model = FantopePCA(2, penalty=0.3).fit(values).partial_fit(values[:20])
    np.testing.assert_allclose(model.mean_, values[:20].mean(axis=0))
