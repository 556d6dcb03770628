"""Groups faces by person: first those that surely match, and then those groups with each other."""

import numpy as np
from scipy.sparse import csr_array

from eigenlens._parallel import spans
from eigenlens._types import Array
from eigenlens.faces._likeness import pair_terms
from eigenlens.ops._arrays import spread_sample
from eigenlens.ops.linalg._linkage import Penalties, average_linkage
from eigenlens.steps.classify._population import margins

_SURE, _LIKELY = 0.36, 0.25  # the mean scores down to which each pass joins
_LONE, _ONE_PHOTO = 0.11, 0.06  # as `Penalties` takes them
_USUAL_WITHIN = 0.45  # the mean score among the photos of one person
# The second pass sees how alike the pile's strangers are. This share of what a group scores against
# them raises its bar, and takes the place of this share of its faces' margins.
_CROWD_SHARE, _MARGIN_SHARE = 0.35, 0.3
_USUAL_CROWD = 0.18  # it stands in where a pile has too few groups to tell
_NEAREST, _MOST_COMPARED = 8, 4000


def _in_one_photo(photos: Array) -> Array:
    """All pairs of different faces that share a photo, of shape (2, n)."""
    shown = csr_array((np.ones(len(photos), bool), (np.arange(len(photos)), photos)))
    pairs = np.array((shown @ shown.T).nonzero())
    return pairs[:, pairs[0] != pairs[1]]


def _crowding(centres: Array, offsets: Array) -> Array:
    """What each group scores against its nearest others, less the first, which may be its own."""
    compared, sums = spread_sample(len(centres), _MOST_COMPARED), np.empty(len(centres))
    others, count = centres[compared].T, max(min(_NEAREST, len(compared) - 1) - 1, 0)
    for part in spans(len(centres), 1024):
        scores = centres[part] @ others - offsets[part, None] - offsets[compared]
        scores[np.arange(len(centres))[part, None] == compared] = -np.inf
        sums[part] = np.sort(scores, 1)[:, -count - 1 : -1].sum(1)
    return (sums + 2 * _USUAL_CROWD) / (count + 2)


def group_faces(embeddings: Array, photos: Array) -> Array:
    """A group's number for each face. ``photos`` numbers the photo that each is in."""
    rows, offsets = pair_terms(embeddings)
    offsets += (own_margins := margins(embeddings)) / 2
    rivals, penalties = _in_one_photo(photos), Penalties(rivals=_ONE_PHOTO)
    groups = average_linkage(rows, offsets, _SURE, rivals=rivals, penalties=penalties)
    sizes = np.bincount(groups)
    mean = csr_array((1 / sizes[groups], (groups, np.arange(len(rows)))), dtype=np.float32)
    centres, offsets, lengths = mean @ rows, mean @ offsets, mean @ np.vecdot(rows, rows)
    within = (sizes * np.vecdot(centres, centres) - lengths) / np.maximum(sizes - 1, 1)
    # Photos that are unusually alike come from one sitting, whose strangers are alike as well.
    caution = np.where(sizes > 1, within - 2 * offsets - _USUAL_WITHIN, 0).clip(0)
    caution += _CROWD_SHARE * _crowding(centres, offsets) - _MARGIN_SHARE * (mean @ own_margins)
    joined = average_linkage(
        centres,
        offsets + caution / 2,
        _LIKELY,
        sizes=sizes,
        rivals=groups[rivals],
        penalties=Penalties(_LONE, _ONE_PHOTO),
    )
    return np.asarray(joined[groups])
