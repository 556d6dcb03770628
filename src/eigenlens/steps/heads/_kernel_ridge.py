"""The classifier of the ``texture`` recipe."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any, ClassVar, Self

import numpy as np

from eigenlens._device import check_device, may_use_gpu, run_on_device
from eigenlens._machine import require_memory, spans
from eigenlens._messages import InputError
from eigenlens._settings import check_flag, check_number, check_whole
from eigenlens._types import Array
from eigenlens.ops.linalg._moments import merged
from eigenlens.ops.linalg._nystroem import Landmarks, NormalEquations, solve_with_left_out
from eigenlens.ops.linalg._ridge import factorise, ridge_with_left_out
from eigenlens.steps._validation import INPUT_FIELDS, check_rows, encode_labels
from eigenlens.steps.heads._calibrated import CalibratedRidge, Softmax, balanced_sample

_BATCH = 4096
_CALIBRATION_SAMPLE = 2000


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
    mirrored : bool, default False
        The second half of a row is negated by a mirror, and a mirror must not change the answer.
    n_views : int, default 1
        A row is this many descriptors of one sample, end to end. Each trains, all are left out
        together, and their scores are averaged.
    n_landmarks : int, default 10000
        Up to this many samples the solution is exact. Past it, that many serve as landmarks
        (Nyström's approximation), and time grows in step with the number of samples.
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

    fixed_by_fit = ("mirrored", "n_views")
    keeps: ClassVar = "the labels, and descriptors of the training samples, in 8 bits"
    stored: ClassVar = INPUT_FIELDS | {
        "classes_": "labels c",
        "dual_coef_": "float m c",
        "intercept_": "float c",
        "regularization_": "number",
        "mean_": "float w",
        "scale_": "number",
        "n_even_": "count",
        "axes_": "values? k w",
        "axis_steps_": "float? k",
        "points_": "values m k",
        "point_steps_": "float m",
        "lengths_": "float m",
    }

    def __init__(
        self,
        *,
        gamma: float = 0.3,
        regularization: float | Sequence[float] = (0.015, 0.1, 0.6),
        balanced: bool = True,
        mirrored: bool = False,
        n_views: int = 1,
        n_landmarks: int = 10_000,
        device: str = "cpu",
    ) -> None:
        self.gamma = gamma
        self.regularization = regularization
        self.balanced = balanced
        self.mirrored = mirrored
        self.n_views = n_views
        self.n_landmarks = n_landmarks
        self.device = device

    def check_settings(self) -> None:
        check_device(self.device)
        check_number("gamma", self.gamma, 100)
        super().check_settings()
        check_flag("mirrored", self.mirrored)
        check_whole("n_views", self.n_views, 1, 64)
        check_whole("n_landmarks", self.n_landmarks, 2)

    def restore(self) -> None:
        self._landmarks = Landmarks(
            *(getattr(self, f"{field.name}_") for field in fields(Landmarks))
        )
        width, kept = len(self._landmarks.mean), self._landmarks.points.shape[1]
        whole = self._landmarks.axes is None or self._landmarks.axis_steps is None
        view = width * (1 + self.mirrored)
        if view * self.n_views != self.n_features_in_ or (whole and kept != view):
            raise InputError("the landmarks do not match the features")

    def choose_sample(self, labels: Array) -> Array:
        return balanced_sample(labels, self.n_landmarks)

    def summary_bytes(self, n_samples: int, shape: tuple[int, ...]) -> float:
        return (
            np.inf if n_samples <= self.n_landmarks else 4 * (self.n_views * self.n_landmarks) ** 2
        )

    def fit_bytes(self, n_samples: int, example: Array) -> float:
        return n_samples * (
            6 * example.size + 8 * self.n_views**2 * min(n_samples, self.n_landmarks)
        )

    def _views(self, rows: Array) -> Array:
        return rows.reshape(len(rows) * self.n_views, -1)

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from rows ``(n, n_features)`` and their labels."""
        self.check_settings()
        rows = check_rows(self, X, reset=True)
        if len(rows) <= self.n_landmarks:
            self._fit_exactly(*self._prepare_sample(X, y, None))
            self._forget_sample()
            return self
        classes, codes = encode_labels(y, len(rows))
        labels, chosen = classes[codes], self.choose_sample(codes)
        self.prepare(rows[chosen], labels[chosen], labels)
        parts = spans(len(rows), _BATCH)
        self.solve(merged(self.summarise(rows[part], labels[part]) for part in parts))
        check_rows(self, X, reset=True)  # `prepare` saw only flattened rows
        return self

    @may_use_gpu
    def _fit_exactly(self, rows: Array, codes: Array) -> None:
        if rows.shape[1] % (n_parts := self.n_views * (1 + self.mirrored)):
            raise InputError(f"Expected rows of {n_parts} equal parts, got {rows.shape[1]} values.")
        rows, sample_codes, codes = self._views(rows), codes, np.repeat(codes, self.n_views)
        require_memory(
            8 * len(rows) ** 2, f"A kernel of {len(rows):,} samples", "Set n_landmarks lower."
        )
        self._landmarks = Landmarks.of(rows, self.gamma, self.mirrored)
        self.__dict__.update(
            {f"{f.name}_": getattr(self._landmarks, f.name) for f in fields(Landmarks)}
        )
        weights = self._class_weights[codes] * np.repeat(self._shares, self.n_views)
        targets, trials = self._targets(codes), []
        for penalty in self._penalties():
            matrix, lost = self._landmarks.own_kernel()
            system = matrix, lost + penalty / weights, targets, self.n_views, self._copies
            dual, errors = run_on_device(ridge_with_left_out, *system)
            calibration = self._fit_calibration(sample_codes, errors, self._shares)
            trials.append((calibration, penalty, dual))
            del matrix, system
        calibration, self.regularization_, dual = min(trials, key=lambda trial: trial[0].loss)
        self._keep(dual, calibration)

    def _keep(self, dual: Array, calibration: Softmax) -> None:
        self.dual_coef_: Array = np.ascontiguousarray(calibration.scale * dual, np.float32)
        self.intercept_ = calibration.biases

    @may_use_gpu
    def prepare(self, X: Any, y: Any, classes: Array | None) -> None:
        """Fit exactly on the sample, which gives the landmarks and the penalty."""
        rows, codes = self._prepare_sample(X, y, classes)
        self._fit_exactly(rows, codes)
        self._landmark_codes = codes
        matrix, lost = self._landmarks.own_kernel()
        self._penalty = self.regularization_ + float(lost.mean())
        self._factor = run_on_device(
            factorise, matrix, 2e-7 * len(matrix)
        )  # just above float32's noise

    def _for_views(self, weights: Array, codes: Array) -> tuple[Array, Array]:
        return np.repeat(weights, self.n_views), self._targets(np.repeat(codes, self.n_views))

    @may_use_gpu
    def summarise(self, X: Any, y: Any) -> NormalEquations:
        rows = check_rows(self, X)
        codes = encode_labels(y, len(rows), self.classes_)[1]
        kernel = self._landmarks.kernel(self._views(rows))
        views = self._for_views(self._batch_weights(rows, codes), codes)
        return run_on_device(NormalEquations.of, self._factor, kernel, *views)

    @may_use_gpu
    def solve(self, summary: NormalEquations) -> None:
        if self._sampled:
            views = self._for_views(self._class_weights[self._landmark_codes], self._landmark_codes)
            features = self._factor.T.copy()  # a landmark's own are its row of the factor
            summary += run_on_device(NormalEquations.of_features, features, *views)
        chosen = balanced_sample(self._landmark_codes, _CALIBRATION_SAMPLE)
        codes, rows = (
            self._landmark_codes[chosen],
            chosen[:, None] * self.n_views + np.arange(self.n_views),
        )
        system = summary.scatter, summary.moments, self._penalty, self._factor
        left_out = rows, self._targets(codes), self._class_weights[codes]
        dual, errors = run_on_device(solve_with_left_out, *system, *left_out)
        self._keep(dual, self._fit_calibration(codes, errors, np.ones(len(codes))))
        del self._factor, self._landmark_codes
        self._forget_sample()

    def _class_scores(self, rows: Array) -> Array:
        scores = self._landmarks.kernel(self._views(rows)) @ self.dual_coef_
        return np.asarray(scores.reshape(len(rows), self.n_views, -1).mean(1) + self.intercept_)
