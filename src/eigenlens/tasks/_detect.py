"""Where the faces in a photo are."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from eigenlens._files import PathLike
from eigenlens._machine import count_jobs, map_parallel
from eigenlens._messages import InputError
from eigenlens._types import Array
from eigenlens.faces._embedding import projection
from eigenlens.faces._finder import (
    ALIGNED,
    SURE_SCORE,
    UNMOVED,
    check_min_face,
    cutter,
    detect_faces,
    smallest_face,
    squared,
)
from eigenlens.io._media import over_media
from eigenlens.io._pictures import Pictures
from eigenlens.io._read import see
from eigenlens.model._intake import Box, box_of
from eigenlens.ops.pixels._depth import as_8_bit


@dataclass(frozen=True)
class Face:
    """A face that `find_faces` found, in pixels of the upright photo.

    Attributes
    ----------
    box : (x, y, width, height)
        A square from forehead to chin, cut at the photo's edges.
    score : float
        From 0.73, the least that counts as a face, to 1. From 0.95 the face is sure.
    landmarks : array, shape (41, 2)
        x and y, where pixel i covers i to i + 1. Points 0 to 16 are on the left of an upright
        face as you look at it, 17 to 33 are their mirror twins, and the rest are on the midline.
    embedding : array, shape (1024,)
        Who it is, as `FaceEmbedding` gives it. It is computed when it is first read.

    Examples
    --------
    >>> import eigenlens as el, skimage.data
    >>> sorted(el.find_faces(skimage.data.astronaut())[0].to_json())
    ['box', 'landmarks', 'score']
    """

    box: Box
    score: float
    landmarks: Array = field(repr=False, compare=False)
    _crop: Array = field(repr=False, compare=False)

    @cached_property
    def embedding(self) -> Array:
        return projection().embed([self._crop]).ravel()

    def to_json(self) -> dict[str, Any]:
        """What ``detect --json`` prints, but for the path."""
        points = self.landmarks.round(1).tolist()
        return {"box": list(self.box), "score": round(self.score, 4), "landmarks": points}


def find_faces(photo: Any, *, min_face: int | None = None) -> list[Face]:
    """Find every face in a photo. The main one, large, central and clear, comes first.

    A photo without a sure face is also tried at quarter turns.

    Parameters
    ----------
    photo : path, PIL image or array
        An array is grey ``(height, width)``, or has 1, 3 (RGB) or 4 (RGBA) channels last.
    min_face : int, optional
        The side of the smallest face to look for, from 12 pixels. The default is 24, or 1/64 of
        the photo's short side if that is more. Half the size scans four times the pixels.

    Returns
    -------
    list of Face

    Examples
    --------
    >>> import eigenlens as el, skimage.data
    >>> (face,) = el.find_faces(skimage.data.astronaut())
    >>> face.score > 0.95, face.landmarks.shape
    (True, (41, 2))
    """
    check_min_face(min_face)
    pixels, shrunk = see(photo)
    image = as_8_bit(pixels)
    return [
        Face(
            Box(*(shrunk * value for value in box_of(face, image.shape))),
            face.strength * SURE_SCORE,
            shrunk * face.landmarks,
            cutter(image, squared(face), ALIGNED)(UNMOVED),
        )
        for face in detect_faces(image, smallest_face(image.shape, min_face, shrunk))
        if face.landmarks is not None
    ]


@dataclass(frozen=True)
class Finding:
    """A face, or a picture without one."""

    path: str
    time: float | None
    face: Face | None = None
    error: str | None = None

    def to_json(self) -> dict[str, Any]:
        failure = {"reason": "error", "error": self.error} if self.error else {"reason": "no face"}
        when = {} if self.time is None else {"time": self.time}
        return {"path": self.path} | (self.face.to_json() if self.face else failure) | when


def _detect_batch(min_face: int | None, pictures: Pictures) -> list[Finding]:
    def detect(index: int) -> list[Finding]:
        empty = Finding(pictures.names[index], pictures.time(index))
        try:
            faces = find_faces(pictures.see(index), min_face=min_face)
        except InputError as error:
            return [replace(empty, error=str(error))]
        return [replace(empty, face=face) for face in faces] or [empty]

    return [finding for own in map_parallel(detect, range(len(pictures))) for finding in own]


def detect_files(
    inputs: Iterable[PathLike], min_face: int | None, every: float
) -> Iterator[Finding]:
    """`find_faces` for image files, videos and folders of them, in batches."""
    return over_media("Finding faces", _detect_batch, min_face, 16 * count_jobs(), inputs, every)
