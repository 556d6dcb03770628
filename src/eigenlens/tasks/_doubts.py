"""What suggests that an enrolment is a mistake."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from eigenlens._progress import first_few, note
from eigenlens._types import Array
from eigenlens.steps.classify._base import Gallery
from eigenlens.steps.classify._embedding_gallery import EmbeddingGallery

LIKELY = 0.6
"""The share of the threshold that is enough once the user has said who is in a photo."""
# A colour JPEG that is pasted or given as an array has other grey levels than its file. That moves
# an embedding by up to 0.2 of its length, as resizing does, and two shots are over 0.3 apart.
# The rows of the textbook recipes have no such gap.
_SAME_PHOTO = 0.25


def _bare(label: Any) -> str:
    letters = unicodedata.normalize("NFKD", str(label).casefold())
    return "".join(letter for letter in letters if not "\u0300" <= letter <= "\u036f")


def note_alike_name(gallery: Gallery, label: Any) -> None:
    known, bare = gallery.classes_.tolist(), _bare(label)
    if label not in known and (alike := [other for other in known if _bare(other) == bare]):
        note(f"{label} differs from {alike[0]} only in letter case or accents, and is kept apart.")


def copies_elsewhere(gallery: Gallery, label: Any, features: Array) -> Array:
    """For each photo, which rows of the gallery are that photo under another label."""
    tolerance = _SAME_PHOTO if isinstance(gallery, EmbeddingGallery) else 0
    return np.asarray(gallery.copies_of(features, tolerance) & ~gallery.rows_of(label))


def check_photos(
    gallery: Gallery, label: Any, features: Array, names: Sequence[str], fresh: Array, move: bool
) -> Array:
    """Notes each photo that another label has, and each fresh one that seems to be someone else.

    Gives which rows of the gallery are those of the other labels.
    """
    known, copies = gallery.classes_.tolist(), copies_elsewhere(gallery, label, features)
    scores = gallery.class_scores(features)[:, known.index(label)] if label in known else None
    for index, match in enumerate(gallery.match(features, 1)):
        name = names[index] or f"image {index}"
        if owners := [known[code] for code in np.unique(gallery.gallery_classes_[copies[index]])]:
            exact = gallery.holds(features[[index]], owners[0])[0]
            doubt = "{} has this very photo" if exact else "it looks like {}, who has a copy"
            fate = f"It moves to {label}." if move else "It stays there too; --move takes it away."
            note(f"Check {name}: {doubt.format(first_few(owners))}. {fate}")
        elif match.threshold is None or index not in fresh:
            continue
        elif match.accepted and match.labels[0] != label:
            note(f"Check {name}: it looks like {match.labels[0]}.")
        elif scores is not None and scores[index] < LIKELY * match.threshold:
            note(f"Check {name}: it does not look like the other photos of {label}.")
    return np.asarray(copies.any(0))
