"""The one check on rows and stacks, and the one on labels."""

import math
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d, validate_data

from eigenlens._device import is_on_gpu, may_use_gpu, to_host
from eigenlens._messages import InputError
from eigenlens._settings import refuse_missing_labels
from eigenlens._types import Array
from eigenlens.ops._arrays import as_pixels, refuse_masked

INPUT_FIELDS = {"n_features_in_": "count d", "image_shape_": "shape d"}
"""What `check_rows` remembers, in the terms of `Step.stored`."""


def require_fitted(step: Any, attribute: str = "n_features_in_") -> None:
    if not hasattr(step, attribute):
        raise NotFittedError(f"This {type(step).__name__} is not fitted yet. Call fit first.")
    for name, value in vars(step).get("_fitted_with", {}).items():
        if getattr(step, name) != value:
            then = f"This {type(step).__name__} was fitted with {name}={value!r}."
            raise NotFittedError(f"{then} Fit it again, or set that back.")


def mark_fitted(step: Any) -> None:
    step._fitted_with = {name: getattr(step, name) for name in step.fixed_by_fit}


def _is_sound(step: Any, X: Any, reset: bool) -> bool:
    if type(X) is not np.ndarray or X.ndim != 2 or not X.size or hasattr(step, "feature_names_in_"):
        return False
    is_finite = X.dtype.kind == "u" or (
        X.dtype.kind == "f" and X.size < 1 << 20 and np.isfinite(X).all()
    )
    return bool(is_finite and (reset or X.shape[1] == step.n_features_in_))


@may_use_gpu
def check_rows(step: Any, X: Any, *, reset: bool = False, keep_on_gpu: bool = False) -> Array:
    """Rows, or images flattened to rows. With ``reset``, remember their shape; else compare it."""
    if not reset:
        require_fitted(step)
    if is_on_gpu(X):
        rows = as_pixels(X)
        if not keep_on_gpu:
            return check_rows(step, to_host(rows), reset=reset)
        check_rows(step, to_host(rows[:1]), reset=reset)  # one sample has the shape of all
        return rows.reshape(len(rows), -1)
    refuse_masked(X)
    if isinstance(X, list | tuple):
        if len({np.shape(sample) for sample in X}) > 1:
            raise InputError("Expected images of one size, got several. Resize them first.")
        X = np.asarray(X)
    shape = X.shape[1:] if isinstance(X, np.ndarray) and X.ndim in (3, 4) else None
    if shape is not None:
        expected = shape if reset else step.image_shape_ or shape
        if shape != expected:
            wanted, got = (" x ".join(map(str, sides)) for sides in (expected, shape))
            raise InputError(f"Expected {wanted} images, got {got}. Resize them first.")
        X = X.reshape(len(X), math.prod(shape))
    if _is_sound(step, X, reset):  # scikit-learn's check takes longer than a small prediction
        rows, step.n_features_in_ = X, X.shape[1]
    else:
        try:
            rows = validate_data(step, X, reset=reset)
        except ValueError as error:
            raise InputError(str(error)) from None
    if reset:
        step.image_shape_ = shape
        mark_fitted(step)
    return np.asarray(rows, np.uint8 if rows.dtype == bool else None)


def check_labels(y: Any, n_samples: int) -> Array:
    if y is None:
        raise InputError("This step requires y to be passed, but the target y is None.")
    is_new_text = getattr(getattr(y, "dtype", None), "kind", "") == "T"
    labels: Array = column_or_1d(y.astype(object) if is_new_text else y, warn=True)
    refuse_missing_labels(labels if labels.dtype == object else ())
    if labels.dtype.kind in "uf" and np.isfinite(top := labels.max(initial=0)) and top >= 2**63:
        raise InputError(f"The label {top} has too many digits for a number. Give it as text.")
    if len(labels) != n_samples:
        raise InputError(f"Expected one label for each of {n_samples} samples, got {len(labels)}.")
    # Whole numbers and text are always classes, even when most appear once, as in a gallery.
    is_text = labels.dtype == object and all(isinstance(label, str) for label in labels)
    if labels.dtype.kind not in "biuU" and not is_text:
        check_classification_targets(labels)
    return labels


def encode_labels(y: Any, n_samples: int, classes: Any = None) -> tuple[Array, Array]:
    """The sorted classes, and each label's index among them."""
    labels = check_labels(y, n_samples)
    known = np.unique(labels if classes is None else classes)
    codes = np.minimum(np.searchsorted(known, labels), len(known) - 1)
    if (strangers := labels[known[codes] != labels]).size:
        raise InputError(
            f"The label {strangers.tolist()[0]!r} is new. Pass every class as classes= at first."
        )
    return known, codes


def require_classes(classes: Array) -> None:
    if len(classes) < 2:
        raise InputError(
            f"Expected at least two labels to tell apart, got one class: {classes.tolist()[0]!r}."
        )
