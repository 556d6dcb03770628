"""An RBF kernel against stored training rows, and ridge regression on it (Nyström's method)."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from eigenlens._device import like, namespace, run_on_device
from eigenlens._machine import spans
from eigenlens._types import Array
from eigenlens.ops.linalg._moments import inner_products
from eigenlens.ops.linalg._ridge import factorise, solve_factored, solve_lower

INTERCEPT = 0.1  # a constant in the kernel stands for a lightly penalised intercept
_MOST_AXES = 1536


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
    mixtures = np.random.default_rng(0).standard_normal((size, len(rows)), np.float32)
    basis = like(mixtures, rows) @ rows
    for _ in range(2):
        basis = _orthonormal(_orthonormal(basis) @ rows.T) @ rows
    return _orthonormal(_orthonormal(basis))


def to_bytes(rows: Array) -> tuple[Array, Array]:
    """int8 rows, and the float32 step of each."""
    steps = np.maximum(np.abs(rows).max(1), 1e-30).astype(np.float32) / 127
    return np.rint(rows / steps[:, None]).astype(np.int8, order="C"), steps


@dataclass
class NystroemPoints:
    """The training rows that samples are compared with, in 8 bits.

    Long rows are projected on their leading axes. Products use the projections, while lengths are
    those of the whole rows: otherwise new samples would score higher than left-out ones.
    """

    mean: Array  # (n_features,)
    scale: float
    axes: Array | None  # int8 (k, n_features)
    axis_steps: Array | None
    points: Array  # int8 (n, k)
    point_steps: Array
    lengths: Array  # (n,) squared

    @classmethod
    def of(cls, rows: Array, gamma: float) -> NystroemPoints:
        mean = rows.mean(0, dtype=np.float64).astype(np.float32)
        centred = np.subtract(rows, mean, dtype=np.float32)
        spread = float(np.einsum("ij,ij->i", centred, centred).mean(dtype=np.float64)) or 1.0
        self = cls(mean, (gamma / spread) ** 0.5, None, None, *[np.empty(0)] * 3)
        if rows.shape[1] > _MOST_AXES:
            self.axes, self.axis_steps = to_bytes(run_on_device(leading_basis, centred, _MOST_AXES))
        del centred
        parts = (self._project(rows[part]) for part in spans(len(rows), 1024))
        points, self.lengths = map(np.concatenate, zip(*parts, strict=True))
        self.points, self.point_steps = to_bytes(points)
        return self

    @cached_property
    def _axes(self) -> Array | None:
        if self.axes is None or self.axis_steps is None:
            return None
        return np.asarray(self.axes * self.axis_steps[:, None])

    @cached_property
    def rows(self) -> Array:
        return np.asarray(self.points * self.point_steps[:, None])

    def take(self, chosen: Array) -> NystroemPoints:
        own = {name: getattr(self, name)[chosen] for name in ("points", "point_steps", "lengths")}
        return replace(self, **own)

    def _project(self, rows: Array) -> tuple[Array, Array]:
        """Rows in the points' coordinates, and their whole squared lengths."""
        values = rows.astype(np.float32)
        values -= self.mean
        values *= self.scale
        lengths = np.einsum("ij,ij->i", values, values)
        return values if self._axes is None else values @ self._axes.T, lengths

    def _compare(self, points: Array, lengths: Array, which: slice, out: Array) -> None:
        """Fill ``out`` with the kernel of projected rows to the stored points ``which``."""
        exponents = (2 * points) @ self.rows[which].T
        exponents -= self.lengths[which]
        exponents -= lengths[:, None]
        np.exp(exponents, out=out)
        out += INTERCEPT

    def kernel(self, rows: Array) -> Array:
        """``(n_rows, n_points)`` float32."""
        out = np.empty((len(rows), len(self.points)), np.float32)
        for part in spans(len(rows), 512):
            self._compare(*self._project(rows[part]), slice(None), out[part])
        return out

    def own_scores(self, dual: Array, penalty: float) -> Array:
        """Nearly the targets from which a ridge fit with this penalty gave ``dual``."""
        scores = penalty * dual
        for part in spans(len(dual), 512):
            out = np.empty((len(scores[part]), len(dual)), np.float32)
            self._compare(self.rows[part], self.lengths[part], slice(None), out)
            scores[part] += out @ dual
        return scores

    def own_kernel(self) -> tuple[Array, Array]:
        """The lower half of the points' own kernel matrix, and what its diagonal lacks.

        That is what the projection lost. It acts as a ridge penalty of its own.
        """
        out = np.zeros((len(self.points),) * 2, np.float32)
        for part in spans(len(out), 512):
            later = slice(part.start, None)
            self._compare(self.rows[part], self.lengths[part], later, out[part, later])
        return out.T, np.maximum(1 + INTERCEPT - out.diagonal(), 0)


@dataclass
class NormalEquations:
    """The sums that weighted least squares needs. Those of two batches merge with ``+``."""

    scatter: Array
    moments: Array

    @classmethod
    def of(cls, factor: Array, kernel: Array, weights: Array, targets: Array) -> NormalEquations:
        return cls.of_features(solve_lower(factor, kernel.T), weights, targets)

    @classmethod
    def of_features(cls, features: Array, weights: Array, targets: Array) -> NormalEquations:
        """``features`` has a column for each sample, and is overwritten."""
        roots = np.sqrt(weights).astype(features.dtype)
        features *= roots
        return cls(inner_products(features), features @ (targets * roots[:, None]))

    def __add__(self, other: NormalEquations) -> NormalEquations:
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
    """The points' coefficients, and some points' mean residuals as if they were new samples.

    ``rows`` is (samples, views) of the points' indices, with a target and a weight for each sample.
    A sample must leave both the fit and the points, or it would score unlike any new one.
    """
    xp, flat = namespace(factor), rows.reshape(-1)
    root = factorise(scatter, penalty)
    solution = solve_factored(root, moments)
    dual = solve_lower(factor, solution, transposed=True)

    def whitened(columns: Array) -> Array:
        return solve_lower(root, columns).T.reshape(*rows.shape, -1)

    def products(first: Array, second: Array) -> Array:
        result: Array = np.einsum("sui,svi->suv", first, second).astype(np.float64)
        return result

    # A point's own features are its row of the factor. `held` reads its coefficient.
    own = whitened(factor[flat].T)
    held = whitened(solve_lower(factor, xp.arange(len(factor))[:, None] == flat))
    shared = products(held, own)
    without = np.linalg.solve(products(held, held), shared).transpose(0, 2, 1)
    fitted = (factor[flat] @ solution).reshape(*rows.shape, -1) - without @ dual[rows]
    leverage = (products(own, own) - without @ shared) * weights[:, None, None]
    errors = np.linalg.solve(xp.eye(rows.shape[1]) - leverage, targets[:, None] - fitted)
    return dual, errors.mean(1)
