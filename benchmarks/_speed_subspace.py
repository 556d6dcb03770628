"""PCA and kernel PCA against scikit-learn, and 2DPCA against NumPy."""

from functools import partial

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.linalg import aslinearoperator, eigsh
from sklearn import decomposition

import eigenlens as el
from benchmarks import _peers as peers
from benchmarks._data import faces, orl
from benchmarks._timing import agreement, print_race, print_race_header, race
from eigenlens.ops.linalg._pca import _factor_eigenpairs


def _rows(images):
    return images.reshape(len(images), -1).astype(np.float32)


def _exact_variances(rows):
    centred = rows - rows.mean(0, dtype=np.float64)
    smaller = centred if len(rows) < rows.shape[1] else centred.T
    return np.linalg.eigvalsh(smaller @ smaller.T)[::-1] / (len(rows) - 1)


def _within(ours, exact, tolerance=1e-4):
    error = np.abs(ours / exact[: len(ours)] - 1).max()
    if error > tolerance:
        raise SystemExit(f"Variances are off by {error:.1e}.")


def _shapes():
    yield _rows(orl()[0])
    for count, side in ((2000, 112), (4096, 64), (10_000, 64), (10_000, 32)):
        yield _rows(faces(count, (side, side))[0])


def pca():
    print_race_header("PCA of float32 faces", "scikit-learn")
    for rows in _shapes():
        exact, shape = _exact_variances(rows), "{:,} x {:,}".format(*rows.shape)
        solvers = ["full"] * (len(rows) < 10_000) + ["covariance_eigh"] * (
            len(rows) >= rows.shape[1]
        )
        fits = (partial(decomposition.PCA(0.9, svd_solver=s).fit, rows) for s in solvers)
        ours, peer, model, theirs = race(partial(el.PCA(0.9).fit, rows), *fits)
        agreement(np.array(model.n_components_), theirs.n_components_, 1, "counts")
        _within(model.explained_variance_, exact)
        print_race(f"PCA(0.9), {shape}", ours, peer)
        for count in (10, 100):
            approximate = decomposition.PCA(count, svd_solver="randomized", random_state=0)
            ours, peer, model, _ = race(
                partial(el.PCA(count).fit, rows), partial(approximate.fit, rows)
            )
            _within(model.explained_variance_, exact)
            print_race(f"PCA({count}), {shape}", ours, peer)


def _scipy_solvers(factor, count):
    implicit, last = aslinearoperator(factor) @ aslinearoperator(factor.T), len(factor) - 1
    return (
        lambda: eigsh(factor @ factor.T, count, tol=2e-3),
        lambda: eigsh(implicit, count, tol=2e-3),
        lambda: eigh(factor @ factor.T, subset_by_index=(last + 1 - count, last)),
    )


def eigenpairs():
    print_race_header("Leading eigenpairs", "SciPy")
    for n_images, side in ((2000, 112), (4096, 64), (10_000, 64), (10_000, 32)):
        rows = faces(n_images, (side, side))[0].reshape(n_images, -1).astype(np.float32)
        rows -= rows.mean(0)
        factor, total = min(rows, rows.T, key=len), np.square(rows).sum(dtype=float)
        for wanted in (0.9, 10, 100):
            solve = partial(_factor_eigenpairs, factor, wanted, total)
            count = len(solve().values)  # SciPy cannot find it from a share, so it is told
            ours, theirs, mine, other = race(solve, *_scipy_solvers(factor, count))
            _within(mine[0], np.sort(other[0])[::-1], 1e-3)
            print_race(f"{wanted} of {n_images:,} x {side**2:,}", ours, theirs)


def kernel_pca():
    print_race_header("Kernel PCA, RBF, 50 components, fit and transform", "scikit-learn")
    for rows in (_rows(orl()[0]), _rows(faces(5000, (64, 64))[0])):
        model = el.KernelPCA(50).fit(rows)
        solvers = ["arpack", "randomized"] + ["dense"] * (len(rows) < 1000)
        others = [
            decomposition.KernelPCA(50, kernel="rbf", gamma=model.gamma_, eigen_solver=s)
            for s in solvers
        ]
        ours, peer, _, _ = race(*(partial(m.fit_transform, rows) for m in (model, *others)))
        _within(model.eigenvalues_, others[0].eigenvalues_, 1e-3)
        print_race("{:,} x {:,}".format(*rows.shape), ours, peer)


def twodpca():
    print_race_header("2DPCA", "NumPy")
    for images in (orl()[0], faces(5000, (112, 92))[0]):
        count = 200 if len(images) == 400 else 4000
        known, probes, labels = images[:count], images[count:], np.arange(count)
        fit = partial(el.recipe("2dpca").fit, known, labels)
        ours, peer, model, theirs = race(fit, partial(peers.twodpca_fit, known))
        agreement(np.array(model["twodpca"].n_components_), theirs[0].shape[1], 1, "axis counts")
        print_race(f"Fit, {count:,} faces", ours, peer)
        ours, peer, *answers = race(
            partial(model.predict, probes), partial(peers.twodpca_nearest, theirs, probes)
        )
        agreement(*answers, 0.99)
        print_race(f"Predict {len(probes):,}", ours, peer)
