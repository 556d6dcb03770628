import numpy as np
import pytest
from scipy.linalg import eigh
from sklearn import decomposition
from sklearn.base import clone
from sklearn.metrics.pairwise import chi2_kernel
from support import people

import eigenlens as el
from eigenlens.ops.linalg import _eigen


def decaying(n_rows, n_columns, power=0.8, seed=0):
    rng, rank = np.random.default_rng(seed), min(n_rows, n_columns)
    return (rng.normal(size=(n_rows, rank)) / np.arange(1, rank + 1) ** power) @ rng.normal(
        size=(rank, n_columns)
    ) + 50


@pytest.mark.parametrize("shape", [(30, 200), (200, 30), (400, 400), (1000, 1300), (2000, 1900)])
def test_pca_equals_scikit_learn(shape):
    rows = decaying(*shape).astype("f4")
    full = decomposition.PCA(svd_solver="full").fit(rows.astype(float))
    for wanted in (5, 0.5, 0.9, 0.99):
        count = (
            wanted
            if wanted > 1
            else (np.cumsum(full.explained_variance_ratio_) <= wanted).sum() + 1
        )
        for dtype, tolerance in (("f4", 1e-4), ("f8", 1e-9)):
            ours = el.PCA(wanted).fit(rows.astype(dtype))
            assert (ours.n_components_, ours.components_.dtype) == (count, dtype)
            assert np.allclose(
                ours.explained_variance_, full.explained_variance_[:count], tolerance, 0
            )
            assert np.allclose(
                ours.explained_variance_ratio_, full.explained_variance_ratio_[:count], tolerance, 0
            )
            assert np.allclose(
                ours.components_[:5], full.components_[: min(count, 5)], atol=20 * tolerance
            )


def test_faint_components_of_float32_rows_are_still_right():
    rows = decaying(300, 40, power=2.5).astype("f4")
    expected = decomposition.PCA(30, svd_solver="full").fit(rows.astype(float)).explained_variance_
    assert np.allclose(el.PCA(30).fit(rows).explained_variance_, expected, 1e-4, 0)


def test_eigensolvers_agree():
    rows = decaying(1500, 1200) - 50
    matrix = rows.T @ rows
    whole = _eigen.solve_whole(matrix, 0.9)
    krylov = _eigen.solve_krylov(lambda v: v @ matrix, 600, matrix, 0.9, matrix.trace())
    for other in (krylov, _eigen.solve_tridiagonal(matrix, 0.9)):
        assert np.allclose(other.values, whole.values)
        assert np.allclose(np.abs((other.vectors * whole.vectors).sum(1)), 1)


def test_an_eigenvalue_may_repeat_many_times():
    values = np.r_[np.full(50, 100.0), 1 / np.arange(1, 1451)]
    assert np.allclose(_eigen.leading_eigenpairs(np.diag(values), 55).values, values[:55])


def test_routes_agree_and_repeat():
    rows = decaying(40, 60)
    gram, again, covariance = (
        el.PCA(10, solver=s).fit(rows).components_ for s in ("gram", "gram", "covariance")
    )
    assert np.array_equal(gram, again)
    assert np.allclose(gram, covariance)


def test_a_share_that_is_exactly_reached_counts():
    rows = np.vstack([np.diag(np.sqrt([50, 20, 15, 8, 5, 2])) * sign for sign in (1, -1)])
    assert [el.PCA(f).fit(rows).n_components_ for f in (0.3, 0.5, 0.7, 0.9, 1.0)] == [1, 1, 2, 4, 6]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(12, 40), (40, 12), (1, 5)])
@pytest.mark.parametrize("rank", [0, 3])
def test_rank_deficient_and_constant_data(shape, rank, dtype):
    rng = np.random.default_rng(0)
    rows = (
        rng.integers(-9, 9, (shape[0], rank)) @ rng.integers(-9, 9, (rank, shape[1]))
        + (rank or 0.1)
    ).astype(dtype)
    pca, rank = el.PCA(whiten=True).fit(rows), min(rank, shape[0] - 1)
    scores = pca.transform(rows)
    assert np.allclose(pca.components_ @ pca.components_.T, np.eye(min(shape)), atol=1e-5)
    assert np.count_nonzero(pca.explained_variance_) == rank
    assert np.allclose((scores**2).sum(0)[:rank], len(rows) - 1, 1e-4)
    assert not scores[:, rank:].any()
    assert np.allclose(pca.inverse_transform(scores), rows, atol=1e-3)
    assert el.PCA(0.999).fit(rows).n_components_ == max(rank, 1)


@pytest.mark.parametrize("scatter", ["total", "within"])
def test_twodpca_follows_the_formula(scatter):
    images, labels = people()
    images = images.astype(float)
    gaps = images - [images[(labels == label) | (scatter == "total")].mean(0) for label in labels]
    values, vectors = np.linalg.eigh(sum(gap.T @ gap for gap in gaps) / len(gaps))
    step = el.TwoDPCA(4, scatter=scatter, two_directional=True, n_row_components=3).fit(
        images, labels
    )
    row_vectors = np.linalg.eigh(sum(gap @ gap.T for gap in gaps))[1]
    assert np.allclose(step.explained_variance_, values[:-5:-1])
    assert np.allclose(
        np.abs(step.transform(images)),
        np.abs(row_vectors[:, :-4:-1].T @ images @ vectors[:, :-5:-1]),
    )


@pytest.mark.parametrize("both", [False, True])
def test_twodpca_reconstruction(both):
    images = people()[0]
    steps = [
        el.TwoDPCA(count, two_directional=both, flatten=both).fit(images) for count in (2, 10, None)
    ]
    errors = [
        np.abs(step.inverse_transform(step.transform(images)) - images).mean() for step in steps
    ]
    assert errors[0] > errors[1] > 0.01 > errors[2]


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "chi2"])
def test_kernel_pca_equals_scikit_learn(kernel):
    rows, probes = np.split(np.abs(decaying(90, 20) - 50), [70])
    ours = el.KernelPCA(6, kernel=kernel).fit(rows)
    if kernel == "chi2":
        theirs = decomposition.KernelPCA(6, kernel="precomputed").fit(
            chi2_kernel(rows, gamma=ours.gamma_)
        )
        expected = theirs.transform(chi2_kernel(probes, rows, gamma=ours.gamma_))
    else:
        theirs = decomposition.KernelPCA(6, kernel=kernel, gamma=ours.gamma_).fit(rows)
        expected = theirs.transform(probes)
    assert np.allclose(ours.eigenvalues_, theirs.eigenvalues_)
    assert np.allclose(ours.transform(probes), expected)
    assert np.allclose(clone(ours).fit_transform(rows), ours.transform(rows))


def test_kernel_pca_scales_gamma_and_takes_a_share():
    rows = decaying(60, 30)
    small, large = (el.KernelPCA(0.8).fit(rows * scale) for scale in (1, 1000))
    assert np.allclose(small.eigenvalues_, large.eigenvalues_)
    assert small.explained_variance_ratio_[:-1].sum() < 0.8 <= small.explained_variance_ratio_.sum()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_nystroem_is_close_to_exact(dtype):
    rows = decaying(2500, 6).astype(dtype)
    exact, sampled = (el.KernelPCA(3, gamma=0.05, n_landmarks=m).fit(rows) for m in (None, 300))
    assert len(sampled.X_fit_) == 300
    assert np.allclose(sampled.eigenvalues_, exact.eigenvalues_, 0.01)
    assert np.abs(np.abs(sampled.transform(rows)) - np.abs(exact.transform(rows))).mean() < 0.005


@pytest.mark.parametrize("shape", [(20, 50), (80, 10)])
def test_lda_solves_the_generalised_eigenproblem(shape):
    rows, labels = decaying(*shape), np.arange(shape[0]) % 4
    means = np.array([rows[labels == label].mean(0) for label in labels])
    within, between = ((part.T @ part) for part in (rows - means, means - rows.mean(0)))
    within += 0.1 * (within + between).trace() / min(shape[0] - 1, shape[1]) * np.eye(shape[1])
    expected = eigh(between, within / shape[0])[1][:, :-4:-1]
    assert np.allclose(np.abs(el.LDA().fit(rows, labels).scalings_), np.abs(expected))


def test_lda_with_one_image_a_class():
    model = el.recipe("fisherfaces").fit(*people(takes=[0]))
    assert model.score(*people(takes=[1, 2])) == 1


@pytest.mark.parametrize(
    "step",
    [el.PCA(4), el.LDA(), el.TwoDPCA(3), el.TwoDPCA(3, scatter="within", two_directional=True)],
    ids=str,
)
def test_partial_fit_equals_fit(step):
    images, labels = people()
    images, batched = images[:, :9, :8].astype(float), clone(step)
    for part in (slice(0, 9), slice(9, 10), slice(10, None)):
        batched.partial_fit(images[part], labels[part], classes=labels)
    whole = clone(step).fit(images, labels)
    assert np.allclose(batched.transform(images), whole.transform(images))
    with pytest.raises(el.InputError, match="cannot continue"):
        whole.partial_fit(images, labels)
