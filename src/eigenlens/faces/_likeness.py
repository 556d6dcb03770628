"""How alike two faces are, on the scale of `EmbeddingGallery`'s scores."""

import numpy as np

from eigenlens._parallel import spans
from eigenlens._types import Array
from eigenlens.steps.classify._embedding_gallery import STRANGERS
from eigenlens.steps.classify._population import margins, population


def pair_terms(embeddings: Array) -> tuple[Array, Array]:
    """Rows and offsets, such that two faces score the rows' product less both offsets."""
    rows, offsets = np.empty(embeddings.shape, np.float32), np.empty(len(embeddings), np.float32)
    strangers = population(STRANGERS)
    for part in spans(len(rows), 4096):
        spreads = strangers.spreads(embeddings[part])
        rows[part] = embeddings[part] / np.sqrt(spreads)[:, None]
        offsets[part] = strangers.crowding(embeddings[part]) * (1 + 1 / spreads) / 2
    return rows, offsets


def pair_scores(first: Array, second: Array) -> Array:
    """The same either way round, which a gallery's scores are only nearly."""
    (rows, offsets), (columns, others) = pair_terms(first), pair_terms(second)
    return np.asarray(rows @ columns.T - (offsets[:, None] + others))


def pair_threshold(rate: float) -> float:
    """The score that this share of strangers of one gender, age and origin pass."""
    return population(STRANGERS).threshold(rate)


def pair_thresholds(first: Array, second: Array, rate: float) -> Array:
    """For each pair of `pair_scores`, the score that this share of strangers like them pass."""
    return np.asarray(pair_threshold(rate) + (margins(first)[:, None] + margins(second)) / 2)
