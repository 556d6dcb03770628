"""Which parts of a picture drove a decision."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np
from sklearn.metrics import euclidean_distances
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import normalize

from eigenlens._answer import Answer
from eigenlens._messages import InputError
from eigenlens._types import Array
from eigenlens.model._model import Model
from eigenlens.ops.pixels._grey import smooth
from eigenlens.ops.pixels._picture import Picture
from eigenlens.ops.pixels._resize import cast_pixels, fit_within, resize
from eigenlens.steps.heads._base import Classifier

_GRID = 7
_LARGEST = 512
_OVERLAP = 1.8  # how many of the blurred regions cover a pixel, on average


def evidence_map(model: Pipeline, crop: Any, label: Any = None) -> Array:
    """Share a decision out among the pixels, by blurring one region after another.

    This asks the model itself, so it works for every recipe that labels a whole picture or face.

    Parameters
    ----------
    model : Pipeline
    crop : array or Answer
        The picture that was classified: an `Answer`, or its ``crop``.
    label : str, optional
        The default is the best candidate.

    Returns
    -------
    float array, the height and width of the crop
        Positive values speak for the label, and negative ones against it. They add up to the
        label's lead over its closest rival. If the answer is "unknown", or there is only one
        label, they add up to its score less the threshold. So the sum is positive just if the
        scores give this label. A lone label without a threshold always wins, and its map adds up
        to the size of its score. For `defects`, it is the anomaly map, whose peak is the score.

    Examples
    --------
    >>> import eigenlens as el
    >>> model = el.train(sample_folder / "train", "lbph")
    >>> answer, = el.identify(model, sample_folder / "test/brick/0.png", top=2)
    >>> best, second = answer.candidates
    >>> total = el.evidence_map(model, answer).sum()
    >>> bool(abs(total / (best.score - second.score) - 1) < 0.001)
    True
    """
    answer = crop if isinstance(crop, Answer) else None
    model, image = Model.of(model), Picture.of(answer.crop if answer else crop).pixels
    if model.task == "defects":
        return np.asarray(model.head.answer([image], 1)[0].map)
    features, shape = model.describe([image]), (len(image), image.shape[1])
    leads = _leads(model.head, features, label, answer)
    (lead,) = leads(features)
    if not model.has_small_crops:
        image = resize(image, fit_within(shape, _LARGEST))  # a texture may be of any size
    blurred = model.describe([image, *_with_each_region_blurred(image)])
    falls = ((own := leads(blurred))[0] - own[1:]) / _OVERLAP
    # Regions do not act alone, and blur has a leaning of its own, as towards a smooth face. So the
    # falls miss the lead, and each region makes up for that as far as the model noticed its blur.
    flat = blurred if np.ndim(blurred) == 2 else np.reshape(blurred, (len(blurred), -1))
    noticed = euclidean_distances(flat[:1], flat[1:], squared=True)[0] + 1e-30
    shares = falls + (lead - falls.sum()) * noticed / noticed.sum()
    rows, columns = (normalize(_windows(length) + 1e-9, "l1") for length in shape)
    return np.asarray(rows.T @ shares.reshape(_GRID, _GRID).astype(np.float32) @ columns)


def _leads(
    head: Classifier, features: Any, label: Any, answer: Answer | None
) -> Callable[[Any], Array]:
    """From features to the label's lead over what it had to beat in this picture."""
    classes, scores = head.classes_.tolist(), head.raw_scores(features)[0]
    if label is not None and label not in classes:
        raise InputError(f"The model has no label {label!r}.")
    chosen = int(scores.argmax()) if label is None else classes.index(label)
    rivals = [index for index in np.argsort(-scores)[:2] if index != chosen]
    answer = answer or head.answer(features, 1)[0]  # a second face of a photo may need more
    if (threshold := answer.threshold) is not None and (answer.label is None or not rivals):
        return lambda own: head.class_scores(own)[:, chosen] - threshold
    if not rivals:  # a lone label wins at any distance, so its map is about nearness
        return lambda own: head.raw_scores(own)[:, chosen] - scores[chosen] + abs(scores[chosen])
    weights = np.zeros(len(classes))
    weights[rivals[:1]], weights[chosen] = -1, 1
    return lambda own: head.raw_scores(own) @ weights


def _windows(length: int) -> Array:
    """Soft edges add no false contours. They sum to 1 at every pixel."""
    offsets = np.linspace(0, _GRID - 1, length) - np.arange(_GRID)[:, None]
    return np.asarray(np.maximum(1 - np.abs(offsets), 0), np.float32)


def _with_each_region_blurred(image: Array) -> Iterator[Array]:
    channels = np.moveaxis(np.atleast_3d(image), 2, 0)
    lost = smooth(channels, max(image.shape) / _GRID) - channels
    for row, column in product(*map(_windows, image.shape[:2])):
        blurred = channels + np.minimum(2 * np.outer(row, column), 1) * lost
        yield cast_pixels(np.dstack(tuple(blurred)).reshape(image.shape), image.dtype)


def evidence_colours(evidence: Array) -> Array:
    """An RGBA overlay: green for the label, purple against it, and as dense as the evidence."""
    strength = np.abs(evidence) / (np.abs(evidence).max() or 1)
    colours = np.where(evidence[..., None] > 0, (0, 175, 70), (185, 85, 235))
    return np.dstack([colours, 170 * strength]).astype(np.uint8)
