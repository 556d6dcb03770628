"""An RBF kernel against stored training rows, and ridge regression on it (Nyström's method)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from eigenlens._device import like, namespace, run_on_device
from eigenlens._machine import spans
from eigenlens._types import Array
from eigenlens.ops.linalg._moments import inner_products
from eigenlens.ops.linalg._ridge import factorise, solve_lower

INTERCEPT = 0.1  # a constant in the kernel stands for a lightly penalised intercept
_EVEN_AXES, _ODD_AXES = 1536, 384
_ODD_WEIGHT = 2**0.5  # asymmetry is faint, and counts double


def _orthonormal(rows: Array) -> Array:
    """By Cholesky, several times as fast as QR. The shift lets dependent rows fade out."""
    gram = rows @ rows.T
    factor = factorise(gram, 1e-6 * float(gram.trace()) + 1e-30)
    return solve_lower(factor, rows)


def leading_basis(rows: Array, size: int) -> Array:
    """Orthonormal rows that nearly span the leading ``size`` principal axes of centred rows.

    Only the span matters here, so subspace iteration does, at a fraction of a full PCA's cost.
    """
    if len(rows) <= size:
        return np.linalg.qr(rows.T)[0].T
    basis = (
        like(np.random.default_rng(0).standard_normal((size, len(rows)), np.float32), rows) @ rows
    )
    for _ in range(2):
        basis = _orthonormal(_orthonormal(basis) @ rows.T) @ rows
    return _orthonormal(_orthonormal(basis))


def to_bytes(rows: Array) -> tuple[Array, Array]:
    """int8 rows, and the float32 step of each."""
    steps = np.maximum(np.abs(rows).max(1), 1e-30).astype(np.float32) / 127
    return np.rint(rows / steps[:, None]).astype(np.int8, order="C"), steps


def from_bytes(rows: Array, steps: Array) -> Array:
    return np.asarray(rows * steps[:, None])


@dataclass
class Landmarks:
    """Rows are split into an even part and, if mirrored, an odd part that a mirror negates.

    Each part is projected on its leading axes. Products use the projections, while lengths are
    those of the whole rows: otherwise new samples would score higher than left-out ones.
    """

    mean: Array  # (width of a part,) of the even part
    scale: float
    n_even: int
    axes: Array | None  # int8 (k, width of a part): even axes, then odd ones
    axis_steps: Array | None
    points: Array  # int8 (n, k)
    point_steps: Array
    lengths: Array  # (n,) squared

    @classmethod
    def of(cls, rows: Array, gamma: float, mirrored: bool) -> "Landmarks":
        width = rows.shape[1] // (1 + mirrored)
        mean = rows[:, :width].mean(0, dtype=np.float64).astype(np.float32)
        even = np.subtract(rows[:, :width], mean, dtype=np.float32)
        spread = float(np.einsum("ij,ij->i", even, even).mean(dtype=np.float64)) or 1.0
        axes: tuple[Any, Any] = None, None
        n_even = width
        if width > _EVEN_AXES:
            parts = [run_on_device(leading_basis, even, _EVEN_AXES)]
            if mirrored:
                odd = rows[:, width:].astype(np.float32, copy=False)
                parts.append(run_on_device(leading_basis, odd, _ODD_AXES))
            axes, n_even = to_bytes(np.concatenate(parts)), len(parts[0])
        del even
        self = cls(mean, (gamma / spread) ** 0.5, n_even, *axes, *[np.empty(0)] * 3)
        points, self.lengths = self.project(rows)
        self.points, self.point_steps = to_bytes(points)
        return self

    @cached_property
    def _axes(self) -> Array | None:
        if self.axes is None or self.axis_steps is None:
            return None
        return from_bytes(self.axes, self.axis_steps)

    @cached_property
    def _points(self) -> Array:
        return from_bytes(self.points, self.point_steps)

    def project(self, rows: Array) -> tuple[Array, Array]:
        """Rows in the landmarks' coordinates, and their whole squared lengths."""
        width, points, lengths = len(self.mean), [], []
        for part in spans(len(rows), 1024):
            values = rows[part].astype(np.float32)
            values[:, :width] -= self.mean
            values[:, width:] *= _ODD_WEIGHT
            values *= self.scale
            lengths.append(np.einsum("ij,ij->i", values, values))
            if self._axes is not None:
                even = values[:, :width] @ self._axes[: self.n_even].T
                mirrored = values.shape[1] > width
                odd = values[:, width:] @ self._axes[self.n_even :].T if mirrored else even[:, :0]
                values = np.hstack([even, odd])
            points.append(values)
        return np.concatenate(points), np.concatenate(lengths)

    def _compare(self, points: Array, lengths: Array, which: slice, rows: Array) -> None:
        """Fill the columns ``which`` of ``rows``."""
        own, split, out = self._points[which], self.n_even, rows[:, which]
        exponents = (2 * points[:, :split]) @ own[:, :split].T
        exponents -= self.lengths[which]
        exponents -= lengths[:, None]
        if points.shape[1] > split:  # the mean of the kernel to a landmark and to its mirror image
            odd = (2 * points[:, split:]) @ own[:, split:].T
            out[:] = (np.exp(exponents + odd) + np.exp(exponents - odd)) / 2
        else:
            np.exp(exponents, out=out)
        out += INTERCEPT

    def kernel(self, rows: Array) -> Array:
        """``(n_rows, n_landmarks)`` float32."""
        out = np.empty((len(rows), len(self.points)), np.float32)
        for part in spans(len(rows), 512):
            self._compare(*self.project(rows[part]), slice(None), out[part])
        return out

    def own_kernel(self) -> tuple[Array, Array]:
        """The lower half of the landmarks' own kernel matrix, and what its diagonal lacks.

        That is what the projection lost. It acts as a ridge penalty of its own.
        """
        out = np.zeros((len(self.points),) * 2, np.float32)
        for part in spans(len(out), 512):
            self._compare(
                self._points[part], self.lengths[part], slice(part.start, None), out[part]
            )
        odd = np.square(self._points[:, self.n_even :]).sum(1)
        return out.T, np.maximum((1 + np.exp(-4 * odd)) / 2 + INTERCEPT - out.diagonal(), 0)


@dataclass
class NormalEquations:
    scatter: Array
    moments: Array

    @classmethod
    def of(cls, factor: Array, kernel: Array, weights: Array, targets: Array) -> "NormalEquations":
        return cls.of_features(solve_lower(factor, kernel.T), weights, targets)

    @classmethod
    def of_features(cls, features: Array, weights: Array, targets: Array) -> "NormalEquations":
        """``features`` has a column for each sample, and is overwritten."""
        roots = np.sqrt(weights).astype(features.dtype)
        features *= roots
        return cls(inner_products(features), features @ (targets * roots[:, None]))

    def __add__(self, other: "NormalEquations") -> "NormalEquations":
        return NormalEquations(self.scatter + other.scatter, self.moments + other.moments)


def solve_with_left_out(
    scatter: Array,
    moments: Array,
    penalty: float,
    factor: Array,
    rows: Array,
    targets: Array,
    weights: Array,
) -> tuple[Array, Array]:
    """The landmarks' coefficients, and some landmarks' mean residuals as if they were new samples.

    ``rows`` is (samples, views) of landmark indices, with a target and a weight for each sample.
    A sample must leave both the fit and the landmarks, or it would score unlike any new one.
    """
    xp, flat = namespace(factor), rows.reshape(-1)
    root = factorise(scatter, penalty)
    solution = solve_lower(root, solve_lower(root, moments), transposed=True)
    dual = solve_lower(factor, solution, transposed=True)

    def whitened(columns: Array) -> Array:
        return solve_lower(root, columns).T.reshape(*rows.shape, -1)

    def products(first: Array, second: Array) -> Array:
        result: Array = np.einsum("sui,svi->suv", first, second).astype(np.float64)
        return result

    # A landmark's own features are its row of the factor. `held` reads its coefficient.
    own = whitened(factor[flat].T)
    held = whitened(solve_lower(factor, xp.arange(len(factor))[:, None] == flat))
    shared = products(held, own)
    without = np.linalg.solve(products(held, held), shared).transpose(0, 2, 1)
    fitted = (factor[flat] @ solution).reshape(*rows.shape, -1) - without @ dual[rows]
    leverage = (products(own, own) - without @ shared) * weights[:, None, None]
    errors = np.linalg.solve(xp.eye(rows.shape[1]) - leverage, targets[:, None] - fitted)
    return dual, errors.mean(1)
