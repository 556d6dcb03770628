"""What suggests that an enrolment is a mistake."""

import unicodedata
from collections.abc import Sequence
from typing import Any

from eigenlens._progress import note
from eigenlens._types import Array
from eigenlens.steps.classify._base import Gallery

LIKELY = 0.6
"""The share of the threshold that is enough once the user has said who is in a photo."""


def _bare(label: Any) -> str:
    letters = unicodedata.normalize("NFKD", str(label).casefold())
    return "".join(letter for letter in letters if not "\u0300" <= letter <= "\u036f")


def note_alike_name(gallery: Gallery, label: Any) -> None:
    known, bare = gallery.classes_.tolist(), _bare(label)
    if label not in known and (alike := [other for other in known if _bare(other) == bare]):
        note(f"{label} differs from {alike[0]} only in letter case or accents, and is kept apart.")


def check_photos(
    gallery: Gallery, label: Any, features: Array, names: Sequence[str], move: bool
) -> list[int]:
    """Notes each photo that seems to be of someone else. Gives their copies under other labels."""
    known, threshold, copies = gallery.classes_.tolist(), gallery.threshold(), []
    scores = gallery.class_scores(features)[:, known.index(label)] if label in known else None
    for index, match in enumerate(gallery.match(features, 5)):
        name = names[index] or f"image {index}"
        held = {o: gallery.copies_of(features[index], o) for o in match.labels if o != label}
        if owners := ", ".join(str(other) for other, rows in held.items() if rows):
            fate = f"It moves to {label}." if move else "It stays there too, until you remove it."
            note(f"Check {name}: {owners} has this very photo. {fate}")
            copies += [row for rows in held.values() for row in rows]
        elif threshold is not None and match.accepted and match.labels[0] != label:
            note(f"Check {name}: it looks like {match.labels[0]}.")
        elif threshold is not None and scores is not None and scores[index] < LIKELY * threshold:
            note(f"Check {name}: it does not look like the other photos of {label}.")
    return copies
