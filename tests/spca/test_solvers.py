"""The solution and its certificate, against cvxpy and against dense linear algebra."""

import numpy as np
import pytest

import genesieve as gs
from genesieve._core import lanczos
from genesieve._core.fantope import Penalty, solve_dense, working_set
from genesieve._messages import ConvergenceWarning

pytestmark = pytest.mark.filterwarnings("ignore:The data look like pure noise")


def checked(adata, s, d):
    """Return the stored result, having recomputed its feasibility and its objective."""
    result, factor = adata.uns["sparse_pca"], adata.varm["sparse_pca_factor"]
    weights, x = np.linalg.eigvalsh(factor.T @ factor), factor @ factor.T
    assert weights.max() <= 1 + 1e-9
    assert weights.sum() == pytest.approx(d, abs=1e-9)
    objective = (s * x).sum() - result["penalty"] * np.abs(x).sum()
    assert result["objective"] == pytest.approx(objective, rel=1e-9, abs=1e-9)
    assert result["bound"] >= objective
    return result


@pytest.mark.parametrize("solver", ["auto", "proximal", "admm"])
@pytest.mark.parametrize(
    ("d", "penalty", "scale"), [(1, 0.3, True), (3, 0.15, True), (2, 1.0, False)]
)
def test_converged_objective_matches_cvxpy(factors, optimum, solver, d, penalty, scale):
    adata = factors(40, 25)
    s = (np.corrcoef if scale else np.cov)(adata.X.T)
    gs.tl.sparse_pca(adata, d, penalty=penalty, scale=scale, solver=solver, tol=1e-5)
    result, best = checked(adata, s, d), optimum(s, d, penalty)
    assert result["converged"]
    assert result["objective"] == pytest.approx(best, rel=2e-5)
    assert result["bound"] >= best * (1 - 1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_bound_holds_on_a_tiny_working_set_and_when_stopped_early(
    factors, optimum, monkeypatch, seed
):
    monkeypatch.setattr(working_set, "_FIRST_SIZE", 5)
    monkeypatch.setattr(lanczos, "_EXACT_SIZE", 0)
    adata = factors(30, 70, seed)
    s = np.corrcoef(adata.X.T)
    best = optimum(s, 2, 0.4)
    for solver in "auto", "proximal", "subgradient", "admm":
        for max_iter in 1, 12:
            with pytest.warns(ConvergenceWarning, match=f"stopped after {max_iter} iterations"):
                gs.tl.sparse_pca(adata, 2, penalty=0.4, solver=solver, max_iter=max_iter, tol=1e-6)
            result = checked(adata, s, 2)
            assert not result["converged"]
            assert result["history"]["working_set"].max() < 70
            assert result["objective"] - 1e-5 <= best <= result["bound"] + 1e-5
    gs.tl.sparse_pca(adata, 2, penalty=0.4)
    assert best - 1e-5 <= checked(adata, s, 2)["bound"] <= best * 1.001


@pytest.mark.parametrize("max_iter", [3, None])
@pytest.mark.filterwarnings("ignore::genesieve._messages.ConvergenceWarning")
def test_certificate_is_a_dual_matrix_over_all_genes(factors, monkeypatch, max_iter):
    seen = []

    def spy(apply, vectors, *args):
        seen.append(apply)
        return lanczos.upper_bounds(apply, vectors, *args)

    monkeypatch.setattr(working_set, "upper_bounds", spy)
    adata = factors(60, 1200)
    s = np.corrcoef(adata.X.T)
    gs.tl.sparse_pca(adata, 3, penalty=0.45, max_iter=max_iter)

    extension, m = seen[-1].__self__, np.diag(s.diagonal() - 0.45)
    genes = extension.rest.genes
    assert len(extension.border) > 0
    m[np.ix_(genes, genes)] = extension.times(np.eye(len(genes)))
    np.testing.assert_allclose(m, m.T, atol=1e-14)
    assert np.abs(s - m).max() <= 0.45 + 1e-12  # although most of M came from float32
    assert checked(adata, s, 3)["bound"] >= np.linalg.eigvalsh(m)[-3:].sum()


@pytest.mark.parametrize("max_iter", [0, 5, 2000])
def test_weighted_nonnegative_program(factors, optimum, max_iter):
    s = np.corrcoef(factors(30, 25).X.T)
    weights, best = (w := np.linspace(1, 1.5, 25)), optimum(s, 1, 0.2, w, nonnegative=True)
    penalty, rng = Penalty(0.2, weights, nonnegative=True), np.random.default_rng(0)
    fit = solve_dense(s, 1, penalty, tol=1e-5, max_iter=max_iter, rng=rng)
    x = fit.factor @ fit.factor.T
    assert x.min() >= -1e-9
    assert x.trace() == pytest.approx(1)
    assert np.all(fit.dual <= 0.2 * np.outer(weights, weights) + 1e-15)
    assert fit.objective - 1e-5 <= best <= np.linalg.eigvalsh(s - fit.dual)[-1] + 1e-5
    assert max_iter < 2000 or fit.objective == pytest.approx(best, rel=1e-4)


@pytest.mark.filterwarnings("ignore::genesieve._messages.ConvergenceWarning")
def test_subgradient_steps_close_most_of_the_distance_to_the_optimum(factors, optimum):
    s = np.corrcoef(factors(40, 25).X.T)
    best, rng = optimum(s, 3, 0.15), np.random.default_rng(0)
    start, end = (
        solve_dense(s, 3, Penalty(0.15), tol=1e-6, max_iter=steps, rng=rng, solver="subgradient")
        for steps in (0, 600)
    )
    assert best - start.objective > 1e-3 * best
    assert best - end.objective < 0.5 * (best - start.objective)


@pytest.mark.filterwarnings("ignore::genesieve._messages.ConvergenceWarning")
@pytest.mark.parametrize(
    ("solver", "within"), [("proximal", 2e-3), ("admm", 2e-3), ("subgradient", 0.05)]
)
@pytest.mark.parametrize(
    ("name", "d", "penalty"), [("colon_alon", 3, 0.4), ("leukemia_golub", 5, 0.3)]
)
def test_published_solvers_on_real_genes(logged, solver, within, name, d, penalty):
    adata = logged(name, 150)
    gs.tl.sparse_pca(adata, d, penalty=penalty, tol=1e-4, key_added="reference")
    gs.tl.sparse_pca(adata, d, penalty=penalty, solver=solver)
    result = checked(adata, np.corrcoef(adata.X.astype(float).T), d)
    assert result["objective"] >= (1 - within) * adata.uns["reference"]["bound"]


def test_hard_prostate_case_reaches_the_known_optimum(logged):
    adata = logged("prostate_singh_12600", 2000)
    gs.tl.sparse_pca(adata, 5, penalty=0.7)
    result = checked(adata, np.corrcoef(adata.X.astype(float).T), 5)
    assert result["converged"]
    assert result["objective"] <= 232.17
    assert result["bound"] >= 232.06
