"""The adjusted matrix, against least squares on a dense copy."""

import numpy as np
import pytest
from scipy import sparse

from genesieve._core import parallel
from genesieve._core.design import Design
from genesieve._core.matrix import (
    Matrix,
    adjust,
    adjust_like,
    blocks,
    cross,
    moments,
    project,
    scan,
)
from genesieve._core.matrix.streamed_gram import StreamedGram


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK_ROWS", 37)
    monkeypatch.setattr(blocks, "_DENSE_VALUES", 400)
    with parallel.session(2):
        yield


def study(outcome, n=120, p=30):
    rng = np.random.default_rng(0)
    classes = np.arange(n) % 3
    batches = np.where(rng.random(n) < 0.6, classes, rng.integers(3, size=n))
    age, value = rng.normal(50, 10, (n, 1)) + 5 * classes[:, None], rng.normal(size=n) + batches
    x = rng.normal(size=(n, p)) + rng.normal(size=(3, p))[batches] + 0.03 * age + classes[:, None]
    x[x < 2.5] = 0
    designs = {
        "classes": Design(classes, None, batches, age),
        "number": Design(0 * classes, None, batches, age, value),
        "none": Design(0 * classes, None, batches, age),
    }
    kept = {"classes": np.eye(3)[classes][:, 1:], "number": value[:, None], "none": age[:, :0]}
    return x, designs[outcome], np.c_[np.eye(3)[batches][:, 1:], age], kept[outcome]


def by_least_squares(x, nuisance, kept, train):
    model = np.c_[nuisance, kept, np.ones(len(x))]
    effects = np.linalg.lstsq(model[train], x[train], rcond=None)[0][: nuisance.shape[1]]
    return x - (nuisance - nuisance[train].mean(axis=0)) @ effects


@pytest.mark.parametrize("storage", [np.array, sparse.csr_array])
@pytest.mark.parametrize("outcome", ["classes", "number", "none"])
def test_only_the_nuisance_is_removed(outcome, storage):
    x, design, nuisance, kept = study(outcome)
    expected, matrix = by_least_squares(x, nuisance, kept, slice(None)), Matrix.of(storage(x))
    adjusted, found = adjust(matrix, scan(matrix, design.classes), design)

    assert adjusted.source is matrix.source
    np.testing.assert_allclose(adjusted.to_dense(), expected, atol=1e-9)
    oracle = scan(Matrix.of(expected), design.classes)
    np.testing.assert_allclose(found.means, oracle.means, atol=1e-9)
    np.testing.assert_allclose(found.squares, oracle.squares, atol=1e-8)
    np.testing.assert_allclose(cross(adjusted, x[:, :2]), x[:, :2].T @ expected, atol=1e-7)
    weights = x[:3].T / 10
    scores = project(adjusted, found.mean, weights)
    np.testing.assert_allclose(scores, (expected - found.mean) @ weights, atol=1e-9)

    rows, genes = np.arange(10, 90), np.arange(5, 20)
    part, r = adjusted.select(rows, genes), np.corrcoef(expected[10:90, 5:20].T)
    gram = StreamedGram(part, scan(part), scale=True)
    np.testing.assert_allclose(gram.block(np.arange(15), np.arange(15)), r, atol=1e-9)
    np.testing.assert_allclose(gram.times(np.eye(15)), r, atol=1e-9)


def test_test_rows_teach_nothing():
    x, design, nuisance, kept = study("classes")
    train, matrix = np.arange(80), Matrix.of(x)
    own, seen = design.select(train), matrix.select(train)
    trained, _ = adjust(seen, scan(seen, own.classes), own)
    found = adjust_like(trained, design, train, matrix).to_dense()
    np.testing.assert_allclose(found, by_least_squares(x, nuisance, kept, train), atol=1e-8)


def test_a_gene_that_the_batch_explains_no_longer_varies():
    x, design, *_ = study("classes")
    x[:, 0] = 3.3 * design.batches + 100
    matrix = Matrix.of(x)
    varies = adjust(matrix, scan(matrix, design.classes), design)[1].varies
    assert np.flatnonzero(~varies).tolist() == [0]


@pytest.mark.parametrize("storage", [np.array, sparse.csr_array])
def test_many_groups_and_scaled_rows(storage, monkeypatch):
    monkeypatch.setattr(moments, "_MANY_SUMS", 1)
    x, groups, factors = study("none", n=200)[0], np.arange(200) % 12, np.linspace(1, 2, 200)
    found = scan(Matrix.of(storage(x)).scale_rows(factors), groups)
    x = x * factors[:, None]
    np.testing.assert_allclose(found.means, [x[groups == g].mean(axis=0) for g in range(12)])
    np.testing.assert_allclose(found.variance, x.var(axis=0, ddof=1))
    np.testing.assert_allclose([found.low, found.high], [x.min(axis=0), x.max(axis=0)])
