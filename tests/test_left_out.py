"""Every closed-form leave-one-out score, against really leaving out and fitting again."""

import numpy as np
import pytest

import eigenlens as el
from eigenlens.ops.linalg._nystroem import NormalEquations, solve_with_left_out
from eigenlens.ops.linalg._ridge import ridge_with_left_out


def problem(n_views):
    """A kernel of 30 samples' views, and each view's sample, targets and weight."""
    rng = np.random.default_rng(n_views)
    points, owners = rng.normal(size=(30 * n_views, 6)), np.repeat(np.arange(30), n_views)
    kernel = np.exp(-0.2 * np.square(points - points[:, None]).sum(2))
    return kernel, owners, rng.normal(size=(30, 3))[owners], rng.uniform(0.5, 2, 30)[owners]


@pytest.mark.parametrize("n_views", [1, 2])
def test_exact_ridge(n_views):
    kernel, owners, targets, weights = problem(n_views)
    errors = ridge_with_left_out(kernel.copy(), 0.1 / weights, targets, n_views)[1]
    for sample in range(30):
        rest = owners != sample
        dual = np.linalg.solve((kernel + np.diag(0.1 / weights))[rest][:, rest], targets[rest])
        assert np.allclose(errors[sample], (targets[~rest] - kernel[~rest][:, rest] @ dual).mean(0))


@pytest.mark.parametrize("n_views", [1, 2])
def test_exact_ridge_leaves_a_group_out_together(n_views):
    kernel, owners, targets, weights = problem(n_views)
    errors = ridge_with_left_out(kernel.copy(), 0.1 / weights, targets, n_views, [[2, 7, 9]])[1]
    rest = ~np.isin(owners, [2, 7, 9])
    dual = np.linalg.solve((kernel + np.diag(0.1 / weights))[rest][:, rest], targets[rest])
    expected = (targets[~rest] - kernel[~rest][:, rest] @ dual).reshape(3, n_views, -1).mean(1)
    assert np.allclose(errors[[2, 7, 9]], expected)


@pytest.mark.parametrize("n_views", [1, 2])
def test_ridge_on_landmarks(n_views):
    kernel, owners, targets, weights = problem(n_views)
    marks = owners < 10
    factor = np.linalg.cholesky(kernel[marks][:, marks])
    sums = NormalEquations.of(factor, kernel[:, marks], weights, targets)
    rows = np.arange(10 * n_views).reshape(10, n_views)
    left_out = rows, targets[rows[:, 0]], weights[rows[:, 0]]
    errors = solve_with_left_out(sums.scatter, sums.moments, 0.1, factor, *left_out)[1]
    for sample in range(10):
        rest = owners != sample
        columns = kernel[:, marks & rest]
        weighted = columns[rest].T * weights[rest]
        system = weighted @ columns[rest] + 0.1 * columns[marks & rest]
        dual = np.linalg.solve(system, weighted @ targets[rest])
        expected = (targets[~rest] - columns[~rest] @ dual).mean(0)
        assert np.allclose(errors[sample], expected, atol=1e-5)


@pytest.mark.parametrize("n_features", [6, 60], ids=["primal", "dual"])
def test_linear_ridge_leaves_each_sample_out(n_features, monkeypatch):
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(3), [5, 8, 17])
    rows, seen = rng.normal(size=(30, n_features)) + labels[:, None], []
    fit = el.LinearRidge._fit_calibration
    monkeypatch.setattr(el.LinearRidge, "_fit_calibration", lambda *a: seen.append(a[2]) or fit(*a))
    model = el.LinearRidge(regularization=0.5).fit(rows, labels)
    centred = rows - rows.mean(0)
    design = np.c_[centred / np.sqrt(np.square(centred).sum(1).mean()), np.ones(30)]
    weights, targets = 10 / np.bincount(labels)[labels], np.eye(3)[labels] - 1 / 3

    def solved(kept):
        weighted = design[kept].T * weights[kept]
        system = weighted @ design[kept] + 0.5 * np.eye(n_features + 1)
        return np.linalg.solve(system, weighted @ targets[kept])

    errors = [targets[i] - design[i] @ solved(np.arange(30) != i) for i in range(30)]
    assert np.allclose(seen[0], errors, atol=1e-5)
    plain, scores = design @ solved(labels >= 0), model.raw_scores(rows)
    assert np.corrcoef(*((x - x.mean(0)).ravel() for x in (plain, scores)))[0, 1] > 1 - 1e-6
