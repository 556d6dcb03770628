"""Where the faces in a photo are."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from eigenlens._answer import Answer
from eigenlens._machine import count_jobs
from eigenlens._types import Array
from eigenlens.faces._finder import AlignedFace, FaceFinder, check_min_face
from eigenlens.io._pictures import Pictures, over_media
from eigenlens.io._read import decode_picture
from eigenlens.model._intake import Intake, Region, with_sources


@dataclass(frozen=True)
class Face(Answer):
    """A face that `find_faces` found, in pixels of the upright photo.

    It is an `Answer` without a label. `identify`, `verify` and `add` take it in place of a photo.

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

    @classmethod
    def of(cls, region: Region) -> Face:
        return region.place(cls(score=region.score))

    @cached_property
    def embedding(self) -> Array:
        from eigenlens.faces._embedding import embed  # `detect` need not wait for its kernels

        return embed([self.picture.pixels]).ravel()

    @property
    def picture(self) -> AlignedFace:
        assert self.crop is not None
        size = len(self.crop), self.crop.shape[1]
        return AlignedFace(self.crop, (0, 255), size, self.box, self.landmarks, self.score)

    def to_json(self) -> dict[str, Any]:
        """The object that ``detect --json`` prints."""
        found = self._present("path", "box")
        if self.score is not None and self.landmarks is not None:
            found |= {"score": round(self.score, 4), "landmarks": self.landmarks.round(1).tolist()}
        return found | self._present("reason", "error", "time")


def face_intake(min_face: int | None) -> Intake:
    check_min_face(min_face)
    return Intake(find=FaceFinder(min_face).regions)


def find_faces(photo: Any, *, min_face: int | None = None) -> list[Face]:
    """Find every face in a photo. The main one, large, central and clear, comes first.

    A photo without a sure face is also tried at quarter turns.

    Parameters
    ----------
    photo : path, bytes, PIL image or array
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
    regions = face_intake(min_face).regions(decode_picture(photo))
    return [Face.of(region) for region in regions if region.picture]


def _detect_batch(intake: Intake, pictures: Pictures) -> list[Face]:
    found = intake.read(pictures)
    return with_sources([Face.of(region) for own in found for region in own], found, pictures)


def detect_files(inputs: Any, min_face: int | None, every: float) -> Iterator[Face]:
    """`find_faces` for image files, videos and folders. A picture without any gives its reason."""
    intake = face_intake(min_face)
    return over_media("Finding faces", _detect_batch, intake, 16 * count_jobs(), inputs, every)
