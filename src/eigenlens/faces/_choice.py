"""Which face of each of a person's photos is theirs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eigenlens._types import Array
from eigenlens.faces._likeness import pair_scores, pair_threshold
from eigenlens.ops._arrays import spread_sample

_ALIKE, _POSSIBLE = 0.005, 0.05  # the shares of strangers that pass for either
_MOST_ANCHORS = 256
_RIVAL = 0.85  # of the best support


class Choice(NamedTuple):
    faces: list[int | None]  # None where no face of the photo is like the person
    contested: bool  # someone else is in nearly as many of the photos


def choose_faces(photos: Sequence[Array]) -> Choice:
    """From each photo's faces as embeddings, main one first. The person is in most of them."""
    faces, counts = np.concatenate(photos), np.array([len(photo) for photo in photos])
    starts, owners = np.cumsum(counts) - counts, np.repeat(np.arange(len(photos)), counts)
    anchors = spread_sample(len(faces), _MOST_ANCHORS)
    alike = pair_scores(faces[anchors], faces) >= pair_threshold(_ALIKE)
    alike[np.arange(len(anchors)), anchors] = True
    # A face that is alone in a photo must be the person's. Being the main one breaks ties.
    worth = np.where(counts == 1, 3.0, 1.0)[owners] + 0.05 * np.isin(np.arange(len(faces)), starts)
    support = np.maximum.reduceat(alike * worth, starts, 1).sum(1)
    best = support.argmax()
    if len(set(owners[alike[best]])) < 2 and counts[owners[anchors[best]]] > 1:
        return Choice([None] * len(photos), False)
    own = np.flatnonzero(alike[best])
    own = own[spread_sample(len(own), _MOST_ANCHORS)]
    others = owners[:, None] != owners[own]
    likeness = (pair_scores(faces, faces[own]) * others).sum(1) / np.maximum(others.sum(1), 1)
    chosen = [
        int(scores.argmax()) if scores.max() >= pair_threshold(_POSSIBLE) else None
        for scores in np.split(likeness, starts[1:])
    ]
    rivals = ~(alike & alike[best]).any(1)
    return Choice(chosen, bool((support[rivals] >= _RIVAL * support[best]).any()))
