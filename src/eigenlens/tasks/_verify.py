"""Whether two photos show the same person."""

import os
from dataclasses import dataclass
from typing import Any

from eigenlens._answer import Box
from eigenlens._machine import map_parallel
from eigenlens._messages import NoFaceError, note, option
from eigenlens._settings import check_number
from eigenlens.faces._population import pair_scores, pair_thresholds
from eigenlens.tasks._detect import find_faces


@dataclass(frozen=True)
class Verification:
    """What `verify` found. It is true if ``same`` is.

    Attributes
    ----------
    same : bool
        Whether the score reaches the threshold.
    score, threshold : float
        A similarity, not a probability. The threshold is higher for faces whose strangers are more
        alike: young, frontal, tightly cut or blurred ones.
    boxes : two of (x, y, width, height)
        The faces that were compared.
    n_faces : two ints
        How many faces each photo has.

    Examples
    --------
    >>> import eigenlens as el, skimage.data
    >>> el.verify(skimage.data.astronaut(), skimage.data.astronaut()).n_faces
    (1, 1)
    """

    same: bool
    score: float
    threshold: float
    boxes: tuple[Box, ...]
    n_faces: tuple[int, ...]

    def __bool__(self) -> bool:
        return self.same


def verify(
    photo: Any, other: Any, *, false_accept_rate: float = 0.01, min_face: int | None = None
) -> Verification:
    """Compare the main faces of two photos. A note says so if one has several.

    Parameters
    ----------
    photo, other : path, bytes, PIL image, array or Face
    false_accept_rate : float, default 0.01
        The share of different people that may be called the same.
    min_face : int, optional
        As for `find_faces`.

    Raises
    ------
    MissingFileError, DamagedFileError, NoFaceError
        For either photo. Each is an `InputError`.

    Examples
    --------
    >>> import eigenlens as el, skimage.data
    >>> el.verify(skimage.data.astronaut(), skimage.data.astronaut()[::2, ::-2]).same
    True
    """
    check_number(option("false_accept_rate"), false_accept_rate, 0.99)
    found = map_parallel(lambda given: find_faces(given, min_face=min_face), [photo, other])
    for given, faces, place in zip((photo, other), found, ("first", "second"), strict=True):
        name = given if isinstance(given, str | os.PathLike) else f"The {place} photo"
        if not faces:
            raise NoFaceError(f"{name}: no face was found.")
        if len(faces) > 1:
            where = "at {},{} {}x{}".format(*faces[0].box or ())
            note(f"{name}: has {len(faces)} faces; compared the most prominent, {where}.")
    first, second = (faces[0].embedding[None] for faces in found)
    score = pair_scores(first, second).item()
    threshold = pair_thresholds(first, second, false_accept_rate).item()
    boxes = tuple(faces[0].box for faces in found if faces[0].box)
    return Verification(score >= threshold, score, threshold, boxes, tuple(map(len, found)))
