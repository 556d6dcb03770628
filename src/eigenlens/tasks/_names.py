"""What every edit of a gallery checks first: that it can be edited, and which label is meant."""

import re
import unicodedata
from typing import Any

import numpy as np

from eigenlens._messages import InputError, first_few, note
from eigenlens.io._dataset import clean_label
from eigenlens.model._model import Model
from eigenlens.steps.heads._gallery import Gallery

# What `clean_label` keeps though it may not show: joiners, fillers, selectors and tags.
_UNSEEN = re.compile(
    "[\u034f\u115f\u1160\u200c\u200d\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0000-\U000e01ef]"
)


def editable_gallery(model: Model) -> Gallery:
    if not model.gallery:
        raise InputError(
            f"A model of the recipe {model.name} keeps no gallery to edit. Train it again instead."
        )
    if not model.gallery.editable:
        raise InputError(
            "This model has a FaceGallery, as those of eigenlens 0.1 do. It still answers, but can "
            "no longer be edited. Train it again with the recipe faces, which names people better."
        )
    return model.gallery


def _as_seen(label: Any) -> str:
    return clean_label(_UNSEEN.sub("", str(label)))


def _as_class(label: Any, gallery: Gallery, passed_over: Any = None) -> Any:
    """The known label that looks the same, or else a new one of the model's type."""
    known = [own for own in gallery.classes_.tolist() if own != passed_over]
    for spelling in str, _as_seen:
        if same := [own for own in known if spelling(own) == spelling(label) != ""]:
            return same[0]
    if not _as_seen(label):
        raise InputError("The label is empty.")
    if isinstance(gallery.classes_[0], str):
        return clean_label(str(label))
    try:
        return int(np.int64(int(str(label))))
    except ValueError, OverflowError:
        raise InputError(
            f"This model's labels are whole numbers of up to 18 digits, and {label!r} is not one."
        ) from None


def known_label(label: Any, gallery: Gallery) -> Any:
    if (label := _as_class(label, gallery)) not in (known := gallery.classes_.tolist()):
        raise InputError(f"The model has no label {label!r}. It has: {first_few(known, 20)}")
    return label


def label_to_give(label: Any, gallery: Gallery, in_place_of: Any = None) -> Any:
    """A known label, or a new one that cannot be mistaken for the answer to a stranger."""
    is_new = (label := _as_class(label, gallery, in_place_of)) not in gallery.classes_.tolist()
    if is_new and gallery.answers_unknown and _bare(label) == "unknown":
        raise InputError(f'"{label}" is the answer for a stranger, so it cannot be a name.')
    return label


def _bare(label: Any) -> str:
    letters = unicodedata.normalize("NFKD", _as_seen(label).casefold())
    return "".join(letter for letter in letters if not "\u0300" <= letter <= "\u036f")


def note_alike_name(label: Any, known: list[Any]) -> None:
    bare = _bare(label)
    if label not in known and (alike := [other for other in known if _bare(other) == bare]):
        note(f"{label} differs from {alike[0]} only in letter case or accents, and is kept apart.")
