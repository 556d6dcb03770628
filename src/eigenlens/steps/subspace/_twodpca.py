"""Two-dimensional principal component analysis."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils.metaestimators import available_if

from eigenlens import _device
from eigenlens._messages import InputError
from eigenlens._settings import check_choice, check_components, check_flag
from eigenlens._types import Array
from eigenlens.ops._arrays import PIXELS_PER_BATCH, as_images, working_float
from eigenlens.ops.linalg._eigen import Eigenpairs, Wanted, fix_signs, solve_whole
from eigenlens.ops.linalg._moments import ClassMoments, Moments, class_sums, merged
from eigenlens.ops.linalg._pca import check_count, without_noise
from eigenlens.steps._base import Incremental
from eigenlens.steps._validation import INPUT_FIELDS, check_rows, encode_labels, require_fitted
from eigenlens.steps.subspace._pca import least_count, shares


@dataclass(frozen=True)
class _Sides:
    """Statistics of the images and, for the two-directional form, of their transposes."""

    sides: list[Any]

    def __add__(self, other: _Sides) -> _Sides:
        return _Sides([mine + theirs for mine, theirs in zip(self.sides, other.sides, strict=True)])


@dataclass(repr=False, eq=False)
class TwoDPCA(TransformerMixin, Incremental):
    """Project each image's rows on the axes of the image covariance (Yang et al. 2004).

    An image A, of shape (height, width), becomes the feature matrix AX, of shape (height, d).

    Parameters
    ----------
    n_components : int or float, default 0.8
        The number of axes d, or the share of the eigenvalues that they must reach. None keeps all.
    scatter : {"total", "within"}, default "total"
        Measure spread round the mean image, or round each class's own mean (needs labels).
    two_directional : bool, default False
        Project the columns too, for a much smaller feature matrix (Zhang and Zhou 2005).
    n_row_components : int or float, optional
        The same as ``n_components`` for that second projection, and equal to it by default.
    flatten : bool, default False
        Give rows in place of matrices, for estimators of other libraries.
    device : {"cpu", "cuda"}, default "cpu"
        Where the scatter and the projection are computed. A model file does not keep it.

    Attributes
    ----------
    components_ : array, shape (n_components_, width)
    row_components_ : array, shape (n_row_components_, height), or None
    mean_ : array, shape (height, width)
    explained_variance_, explained_variance_ratio_ : arrays, shape (n_components_,)

    Examples
    --------
    >>> import numpy as np, eigenlens as el
    >>> images = np.random.default_rng(0).random((10, 12, 9))
    >>> el.TwoDPCA(3).fit_transform(images).shape
    (10, 12, 3)
    """

    n_components: float | None = 0.8
    _: KW_ONLY
    scatter: str = "total"
    two_directional: bool = False
    n_row_components: float | None = None
    flatten: bool = False
    device: str = "cpu"

    takes_rows = False
    keeps: ClassVar = "the mean image, and axes of the images' rows and columns"
    stored: ClassVar = INPUT_FIELDS | {
        "mean_": "float h w",
        "components_": "float k w",
        "row_components_": "float? r h",
        "explained_variance_": "float k",
        "explained_variance_ratio_": "float k",
    }

    def check_settings(self) -> None:
        _device.check_device(self.device)
        check_components("n_components", self.n_components)
        check_components("n_row_components", self.n_row_components)
        check_choice("scatter", self.scatter, ("total", "within"))
        check_flag("two_directional", self.two_directional)
        check_flag("flatten", self.flatten)

    def restore(self) -> None:
        if self.mean_.shape != self.image_shape_:
            raise InputError("mean_ does not have the images' shape")

    @property
    def n_components_(self) -> int:
        return len(self.components_)

    @property
    def n_row_components_(self) -> int:
        return len(self.mean_ if self.row_components_ is None else self.row_components_)

    def _stack(self, X: Any, *, reset: bool = False) -> Array:
        rows = check_rows(self, as_images(X, keep_on_gpu=True), reset=reset, keep_on_gpu=True)
        return rows.reshape(len(rows), *self.image_shape_)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the axes of a stack ``(n, height, width)``."""
        self._forget_batches()
        self.prepare(X, y, None)
        self.solve(self.summarise(X, y))
        return self

    def summary_bytes(self, n_samples: int, shape: tuple[int, ...]) -> float:
        return 16 * max(shape) ** 2

    def least_output(self, n_samples: int, example: Array) -> Array:
        height = 1 if self.two_directional else len(example)
        return np.zeros((height, least_count(self.n_components, example.shape[-1])), np.float32)

    @_device.may_use_gpu
    def prepare(self, X: Any, y: Any, classes: Array | None) -> None:
        self.check_settings()
        stack = self._stack(X, reset=True)
        self._dtype = working_float(stack.dtype)
        if self.scatter == "within":
            self._classes = encode_labels(y, len(stack), classes)[0]

    @_device.may_use_gpu
    def summarise(self, X: Any, y: Any) -> _Sides:
        stack, within = self._stack(X), self.scatter == "within"
        codes = encode_labels(y, len(stack), self._classes)[1] if within else None

        def of_part(images: Array) -> _Sides:
            views = [images, images.transpose(0, 2, 1)][: 1 + self.two_directional]
            # The within-class scatter is a difference of large sums, hence float64.
            dtype = np.float64 if within else None
            return _Sides([_device.run_on_device(Moments.of, view, dtype) for view in views])

        summary = merged(_device.map_parts(of_part, stack, 2 * PIXELS_PER_BATCH // stack[0].size))
        if codes is None:
            return summary
        counts = np.bincount(codes, minlength=len(self._classes))
        sums = class_sums(_device.to_host(stack), codes, len(counts))
        pairs = zip(summary.sides, (sums, sums.transpose(0, 2, 1)), strict=False)
        return _Sides([ClassMoments(side, counts, own) for side, own in pairs])

    def solve(self, summary: _Sides) -> None:
        within = self.scatter == "within"
        if within and summary.sides[0].counts.max() < 2:
            raise InputError(
                "Within-class scatter needs two images of a label. Use scatter='total'."
            )
        overall = summary.sides[0].overall if within else summary.sides[0]
        scatters = [side.within_scatter() if within else side.scatter for side in summary.sides]
        values, self.components_ = self._axes(scatters[0], self.n_components, "n_components")
        self.explained_variance_ = values / overall.count
        self.explained_variance_ratio_ = shares(values, float(scatters[0].trace(dtype=np.float64)))
        self.mean_: Array = overall.mean.astype(self._dtype)
        self.row_components_: Array | None = None
        if self.two_directional:
            wanted = self.n_row_components or self.n_components
            self.row_components_ = self._axes(scatters[1], wanted, "n_row_components").vectors

    def _axes(self, scatter: Array, wanted: Wanted, name: str) -> Eigenpairs:
        check_count(wanted, len(scatter), f"{len(scatter)} pixels a side", name)
        values, vectors = solve_whole(scatter.astype(np.float64), wanted)
        return Eigenpairs(without_noise(values), fix_signs(vectors).astype(self._dtype))

    @_device.may_use_gpu
    def _project(self, stack: Array) -> Array:
        dtype = np.promote_types(stack.dtype, self.components_.dtype)
        axes = _device.to_device(np.array(self.components_.T, dtype, order="C"))

        def of_part(part: Array) -> Any:
            lines = _device.to_device(part).reshape(-1, part.shape[2]).astype(dtype, copy=False)
            matrices = (lines @ axes).reshape(len(part), -1, self.n_components_)
            if self.row_components_ is not None:
                matrices = _device.to_device(self.row_components_) @ matrices
            return _device.like(matrices, stack)

        return np.concatenate(_device.map_parts(of_part, stack, PIXELS_PER_BATCH // stack[0].size))

    @_device.may_use_gpu
    def transform(self, X: Any) -> Array:
        """Feature matrices, of shape ``(n, n_row_components_, n_components_)``."""
        matrices = self._project(self._stack(X))
        return matrices.reshape(len(matrices), -1) if self.flatten else matrices

    @available_if(lambda self: self.flatten)  # type: ignore[untyped-decorator]
    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """With ``flatten``, a name for each column: "twodpca0" and so on."""
        require_fitted(self)
        count = self.n_row_components_ * self.n_components_
        return np.array([f"twodpca{number}" for number in range(count)], object)

    def inverse_transform(self, X: Any) -> Array:
        """Rebuild images. What the axes do not span is taken from the mean image."""
        require_fitted(self)
        matrices = np.asarray(_device.to_host(X))
        given, shape = matrices.shape[1:], (self.n_row_components_, self.n_components_)
        if given not in (shape, (shape[0] * shape[1],)):
            raise InputError(f"Expected feature matrices of shape {shape}, got {given}.")
        change = matrices.reshape(-1, *shape) - self._project(self.mean_[None])
        if self.row_components_ is not None:
            change = self.row_components_.T @ change
        return np.asarray(self.mean_ + change @ self.components_)
