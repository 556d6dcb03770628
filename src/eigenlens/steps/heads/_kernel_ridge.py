"""Kernel ridge regression as a classifier."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np

from eigenlens._device import check_device, may_use_gpu, run_on_device
from eigenlens._machine import require_memory
from eigenlens._messages import InputError
from eigenlens._settings import check_number, check_whole
from eigenlens._types import Array
from eigenlens.ops.linalg._nystroem import NormalEquations, NystroemPoints, solve_with_left_out
from eigenlens.ops.linalg._ridge import factorise, ridge_with_left_out
from eigenlens.steps._validation import INPUT_FIELDS
from eigenlens.steps.heads._calibrated import CalibratedRidge, Softmax, balanced_sample

_CALIBRATION_SAMPLE = 2000


@dataclass(repr=False, eq=False, kw_only=True)
class KernelRidge(CalibratedRidge):
    """Ridge regression on class indicators with an RBF kernel, giving calibrated probabilities.

    The penalty and the calibration come from leave-one-out scores, in closed form. Copies of a
    sample, exact or near, count once and are left out with it.

    Parameters
    ----------
    gamma : float, default 0.3
        The kernel's sharpness, for rows scaled to a total variance of 1.
    regularization : float or list of float, default (0.015, 0.1, 0.6)
        The penalty, or several to choose from.
    balanced : bool, default True
        Give a rare class the same say as a common one. Probabilities then hold where the classes
        are equally common; with False they hold for the training set's mix.
    n_views : int, default 1
        A row is this many descriptors of one sample, end to end. Each trains, all are left out
        together, and their scores are averaged.
    n_landmarks : int, default 10000
        Up to this many samples the solution is exact. Past it, samples are compared with only
        that many (Nyström's approximation), and time grows in step with the number of samples.
    device : {"cpu", "cuda"}, default "cpu"
        Where the projections and the ridge system are solved. A model file does not keep it.

    Attributes
    ----------
    classes_ : array, shape (n_classes,)
    regularization_ : float

    Examples
    --------
    >>> import eigenlens as el
    >>> model = el.KernelRidge().fit([[0], [1], [2], [7], [8], [9]], list("aaabbb"))
    >>> (model.predict_proba([[1], [8]]) > 0.75).tolist()
    [[True, False], [False, True]]
    """

    gamma: float = 0.3
    regularization: float | Sequence[float] = (0.015, 0.1, 0.6)
    balanced: bool = True
    n_views: int = 1
    n_landmarks: int = 10_000
    device: str = "cpu"

    fixed_by_fit = ("n_views",)
    keeps: ClassVar = "the labels, and descriptors of the training samples, in 8 bits"
    stored: ClassVar = INPUT_FIELDS | {
        "classes_": "labels c",
        "dual_coef_": "float m c",
        "intercept_": "float c",
        "regularization_": "number",
        "mean_": "float w",
        "scale_": "number",
        "axes_": "values? k w",
        "axis_steps_": "float? k",
        "points_": "values m k",
        "point_steps_": "float m",
        "lengths_": "float m",
    }

    def check_settings(self) -> None:
        check_device(self.device)
        check_number("gamma", self.gamma, 100)
        super().check_settings()
        check_whole("n_views", self.n_views, 1, 64)
        check_whole("n_landmarks", self.n_landmarks, 2)

    def restore(self) -> None:
        self._points = NystroemPoints(**self._stored_points())
        self._check_width(len(self._points.mean))

    def _stored_points(self) -> dict[str, Any]:
        return {field.name: getattr(self, f"{field.name}_") for field in fields(NystroemPoints)}

    def _check_width(self, view_width: int) -> None:
        projected = self._points.axes is not None and self._points.axis_steps is not None
        fits = projected or self._points.points.shape[1] == view_width
        if not fits or view_width != self._views(np.empty((0, self.n_features_in_))).shape[1]:
            raise InputError("the stored points do not match the features")

    def choose_sample(self, labels: Array) -> Array:
        return balanced_sample(labels, self.n_landmarks)

    def summary_bytes(self, n_samples: int, shape: tuple[int, ...]) -> float:
        side = self.n_views * self.n_landmarks
        return np.inf if n_samples <= self.n_landmarks else 4 * side**2

    def fit_bytes(self, n_samples: int, example: Array) -> float:
        kernel_row = 8 * self.n_views**2 * min(n_samples, self.n_landmarks)
        return n_samples * (6 * example.size + kernel_row)

    def _is_exact(self, n_samples: int, n_features: int) -> bool:
        return n_samples <= self.n_landmarks

    def _views(self, rows: Array) -> Array:
        if (width := rows.shape[1]) % self.n_views:
            raise InputError(f"Expected rows of {self.n_views} equal parts, got {width} values.")
        return rows.reshape(len(rows) * self.n_views, width // self.n_views)

    def _for_views(self, weights: Array, codes: Array) -> tuple[Array, Array]:
        return np.repeat(weights, self.n_views), self._targets(np.repeat(codes, self.n_views))

    @may_use_gpu
    def _fit_exactly(self, rows: Array) -> None:
        views = self._views(rows)
        job = f"A kernel of {len(views):,} samples"
        require_memory(8 * len(views) ** 2, job, "Set n_landmarks lower.")
        self._points = NystroemPoints.of(views, self.gamma)
        for field in fields(NystroemPoints):
            setattr(self, f"{field.name}_", getattr(self._points, field.name))
        weights, targets = self._for_views(self._sample.weights, self._sample.codes)

        def solver(penalty: float) -> tuple[Array, Array]:
            matrix, lost = self._points.own_kernel()
            system = matrix, lost + penalty / weights, targets
            return run_on_device(ridge_with_left_out, *system, self.n_views, self._sample.copies)

        self._keep(*self._best_penalty(solver))

    def _keep(self, dual: Array, calibration: Softmax) -> None:
        self.dual_coef_: Array = np.ascontiguousarray(calibration.scale * dual, np.float32)
        self.intercept_ = calibration.biases

    @may_use_gpu
    def _prepare(self, rows: Array) -> None:
        """Fit exactly on the sample, which gives the Nyström points and the penalty."""
        self._fit_exactly(rows)
        matrix, lost = self._points.own_kernel()
        self._penalty = self.regularization_ + float(lost.mean())
        shift = 2e-7 * len(matrix)  # just above float32's noise
        self._factor = run_on_device(factorise, matrix, shift)

    @may_use_gpu
    def _summarise(self, rows: Array, codes: Array, weights: Array) -> NormalEquations:
        kernel, views = self._points.kernel(self._views(rows)), self._for_views(weights, codes)
        return run_on_device(NormalEquations.of, self._factor, kernel, *views)

    @may_use_gpu
    def solve(self, summary: NormalEquations) -> None:
        sample = self._sample
        if sample.neighbourhoods:
            views = self._for_views(sample.weights, sample.codes)
            features = self._factor.T.copy()  # a point's own are its row of the factor
            summary += run_on_device(NormalEquations.of_features, features, *views)
        chosen = balanced_sample(sample.codes, _CALIBRATION_SAMPLE)
        codes, rows = sample.codes[chosen], chosen[:, None] * self.n_views + np.arange(self.n_views)
        system = summary.scatter, summary.moments, self._penalty, self._factor
        left_out = rows, self._targets(codes), sample.class_weights[codes]
        dual, errors = run_on_device(solve_with_left_out, *system, *left_out)
        self._keep(dual, self._fit_calibration(codes, errors, np.ones(len(codes))))
        del self._factor, self._sample

    def _class_scores(self, rows: Array) -> Array:
        return self._scores(self._points.kernel(self._views(rows)))

    def _scores(self, kernel: Array) -> Array:
        by_view = (kernel @ self.dual_coef_).reshape(-1, self.n_views, len(self.classes_))
        return np.asarray(by_view.mean(1) + self.intercept_)
