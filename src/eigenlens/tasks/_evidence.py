"""Which parts of a picture drove a decision."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from eigenlens._messages import InputError
from eigenlens._types import Array
from eigenlens.model._model import Model
from eigenlens.ops._arrays import as_image
from eigenlens.ops.pixels._grey import smooth
from eigenlens.ops.pixels._resize import cast_pixels, fit_within, resize

_GRID = 7
_LARGEST = 512


def evidence_map(model: Pipeline, crop: Any, label: Any = None) -> Array:
    """Map how much each region supports a label, by blurring the regions one at a time.

    This asks the model itself, so it works for every recipe.

    Parameters
    ----------
    model : Pipeline
    crop : array, shape (height, width)
        The picture that was classified: an `Answer`'s ``crop``.
    label : str, optional
        The default is the best candidate.

    Returns
    -------
    float array, the shape of ``crop``
        How far the label's lead over its closest rival falls when the region is blurred.
        Negative values speak for the rival.

    Examples
    --------
    >>> import eigenlens as el
    >>> model = el.train(sample_folder / "train", "lbph")
    >>> answer, = el.identify(model, el.read_image(sample_folder / "test/brick/0.png"))
    >>> el.evidence_map(model, answer.crop).shape == answer.crop.shape
    True
    """
    model, image = Model.of(model), as_image(crop)
    shape = image.shape
    if not model.resizes:
        image = resize(image, fit_within(shape, _LARGEST))  # a texture may be of any size
    # Windows with soft edges add no false contours, and sum to 1 at every pixel.
    offsets = (np.linspace(0, _GRID - 1, n) - np.arange(_GRID)[:, None] for n in image.shape)
    rows, columns = (np.maximum(1 - np.abs(offset), 0).astype(np.float32) for offset in offsets)
    lost = smooth(image[None], max(image.shape) / _GRID)[0] - image
    windows = (np.minimum(2 * np.outer(row, column), 1) for row in rows for column in columns)
    hidden = [cast_pixels(image + window * lost, image.dtype) for window in windows]
    scores = model.head.raw_scores(model.describe([image, *hidden]))
    classes = model.head.classes_.tolist()
    if label is not None and label not in classes:
        raise InputError(f"The model has no label {label!r}.")
    chosen = int(scores[0].argmax()) if label is None else classes.index(label)
    rivals = [index for index in np.argsort(-scores[0])[:2] if index != chosen]
    leads = scores[:, chosen] - (scores[:, rivals[0]] if rivals else 0)
    falls = (leads[0] - leads[1:]).reshape(_GRID, _GRID).astype(np.float32)
    return resize(rows.T @ falls @ columns, (shape[0], shape[1]))


def evidence_colours(evidence: Array) -> Array:
    """An RGBA overlay: red for the label, blue for its rival, clear where nothing mattered."""
    strength = np.abs(evidence) / (np.abs(evidence).max() or 1)
    colours = np.where(evidence[..., None] > 0, (230, 50, 20), (20, 100, 240))
    return np.dstack([colours, 170 * strength]).astype(np.uint8)
