"""What suggests that an enrolment is a mistake."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from eigenlens._messages import first_few, note
from eigenlens._types import Array
from eigenlens.faces._gallery import N_VALUES, EmbeddingGallery
from eigenlens.ops.linalg._distances import unit_rows
from eigenlens.steps.heads._base import Gallery

LIKELY = 0.6
"""The share of the threshold that is enough once the user has said who is in a photo."""
# Cosines of embeddings. 99% of copies at half size or at JPEG quality 60 reach the first, and of
# those at a third of the size the second. Two children reach 0.7, and 0.91 if blurred past knowing.
_SAME_PHOTO, _NEAR_PHOTO = 0.92, 0.7


def _bare(label: Any) -> str:
    letters = unicodedata.normalize("NFKD", str(label).casefold())
    return "".join(letter for letter in letters if not "\u0300" <= letter <= "\u036f")


def note_alike_name(gallery: Gallery, label: Any) -> None:
    known, bare = gallery.classes_.tolist(), _bare(label)
    if label not in known and (alike := [other for other in known if _bare(other) == bare]):
        note(f"{label} differs from {alike[0]} only in letter case or accents, and is kept apart.")


def _likeness_elsewhere(gallery: Gallery, label: Any, features: Array) -> Array:
    """For each photo, how like it each row of another label is. A copy has 1."""
    if isinstance(gallery, EmbeddingGallery):
        likeness = unit_rows(features[:, :N_VALUES]) @ unit_rows(gallery.gallery_[:, :N_VALUES]).T
    else:  # in other rows, a changed copy may be as far off as another person
        likeness = gallery.copies_of(features)
    return np.asarray(likeness * ~gallery.rows_of(label))


def copies_elsewhere(gallery: Gallery, label: Any, features: Array) -> Array:
    """For each photo, which rows of the gallery are that photo under another label."""
    return _likeness_elsewhere(gallery, label, features) >= _SAME_PHOTO


def check_photos(
    gallery: Gallery, label: Any, features: Array, names: Sequence[str], fresh: Array, move: bool
) -> Array:
    """Notes each photo that another label has or may have, and fresh ones that seem someone else.

    Gives which rows of the gallery are the other labels' copies.
    """
    known, likeness = gallery.classes_.tolist(), _likeness_elsewhere(gallery, label, features)
    copies = likeness >= _SAME_PHOTO
    scores = gallery.class_scores(features)[:, known.index(label)] if label in known else None
    for index, match in enumerate(gallery.match(features, 1)):
        name = names[index] or f"image {index}"
        if near := [
            f"{gallery.sources_[row] or 'a photo'} of {known[gallery.gallery_classes_[row]]}"
            for row in np.flatnonzero((likeness[index] >= _NEAR_PHOTO) & ~copies[index])
        ]:
            note(f"Check {name}: it is much like {first_few(near)}. Remove any that is misnamed.")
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
