"""The step that cuts the face out of a photo."""

import math
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from eigenlens._machine import map_parallel
from eigenlens._messages import InputError, SettingError, counted, first_few, note
from eigenlens._settings import check_choice, check_flag
from eigenlens._types import Array, Images, Size
from eigenlens.faces._finder import (
    ALIGNED,
    UNMOVED,
    Detection,
    Detector,
    Frame,
    check_min_face,
    cutter,
    recall,
    smallest_face,
)
from eigenlens.model._intake import UNCLEAR, Region, box_of
from eigenlens.ops._arrays import as_images, spread_sample
from eigenlens.ops.pixels._depth import as_8_bit, without_stuck_pixels
from eigenlens.steps._base import ImageStep
from eigenlens.steps._validation import require_fitted

_TIGHT = 2  # the area of a crop at most, in areas of the face's square
_UPRIGHT = 0.7  # radians
_FRAMING = (0.8, 1.1, -0.04)  # a crop's width, height and shift downwards, in sides of the face
_CROP_WIDTH = 96
_TOO_SMALL_TO_TELL = 20  # pixels
_SMALLEST_UNASKED = 18  # below this, blurred specks begin to pass for faces


@dataclass(frozen=True)
class Survey:
    shapes: Sequence[tuple[int, ...]]
    faces: Sequence[Detection | None]  # the square of each picture's main face
    n_small: int  # of those, how many the usual search could miss for their size

    def _count(self, test: Callable[[Detection], bool]) -> int:
        return sum(face is not None and test(face) for face in self.faces)

    @property
    def has_faces(self) -> bool:
        return 3 * self._count(bool) >= len(self.shapes)

    @property
    def is_mixed(self) -> bool:
        """Too few faces for a set of faces, and too many to be chance."""
        return not self.has_faces and self._count(lambda face: face.strength >= 1) >= 2

    @property
    def has_small_faces(self) -> bool:
        return 4 * self.n_small >= len(self.shapes)

    def crops(self) -> tuple[Array, Size] | None:
        """If most faces fill their pictures, the usual framing and size of those."""
        rows = [
            (
                width / face.side,
                height / face.side,
                (height / 2 - face.y) / face.side,
                height,
                width,
            )
            for face, (height, width) in zip(self.faces, self.shapes, strict=False)
            if face and height * width <= _TIGHT * face.side**2 and abs(face.angle) < _UPRIGHT
        ]
        if not self.has_faces or 2 * len(rows) <= self._count(bool):
            return None
        *framing, height, width = np.median(rows, 0)
        # Coarse steps keep this a property of the cropping, not of any one person.
        return np.clip(np.round(np.array(framing) * 20) / 20, (0.2, 0.2, -5), 5), (
            int(height),
            int(width),
        )


def note_used_whole(indices: list[int]) -> None:
    if indices:
        count = counted(len(indices), "image")
        note(f"No face was found in {count}, used whole: {first_few(indices)}")


def _doubt(faces: list[Detection], index: int) -> str | None:
    if faces[index].strength < 1:
        return UNCLEAR
    if not index and any(other.side > 0.8 * faces[0].side for other in faces[1:]):
        return f"{len(faces)} faces; took the most prominent"
    return None


def _usual_square(crop: Array, framing: Array) -> Detection:
    """Where the face is, if the crop is framed as the training crops were."""
    side = math.sqrt(crop.size / framing[0] / framing[1])
    return Detection(crop.shape[1] / 2, len(crop) / 2 - framing[2] * side, side)


class FaceCrop(ImageStep):
    """Replace each photo by its main face, upright and always framed alike.

    Fitted on crops, the step leaves a picture alone if a face fills it as faces filled those, and
    otherwise cuts out its faces the way that the crops were cut. `transform` passes on a picture
    without a face whole, with a note; `identify` reports it.

    Parameters
    ----------
    detect : "auto" or bool, default "auto"
        "auto" tells from 12 training images whether they are photos, crops, or no faces at all,
        which turns the step off. True takes them for photos, and False turns the step off.
    min_face : int, optional
        As for `find_faces`.
    aligned : bool, default False
        Cut every face, from crops too, to the 160-pixel square that suits `FaceEmbedding`.
    detector : callable, optional
        In place of ours: a function from a uint8 image to a list of `Detection`, main face first.
        A model file cannot hold a function.

    Attributes
    ----------
    detect_ : bool
        Whether the training images were photos.
    framing_ : array (width, height, shift downwards), or None if the step is off
        In units of a square a fifth larger than the face's box, or of ``detector``'s.
    crop_size_ : (height, width), or None with ``detect_``
    small_faces_ : bool
        Whether the training photos needed half the default ``min_face``, which then stays halved.

    Examples
    --------
    >>> import eigenlens as el, skimage.data
    >>> el.FaceCrop().fit_transform([skimage.data.astronaut()[..., 1]])[0].shape
    (132, 96)
    """

    learns = True
    sample_size = 12
    stored: ClassVar = {
        "detect_": "flag",
        "framing_": "float? f",
        "crop_size_": "shape",
        "small_faces_": "flag",
    }

    def __init__(
        self,
        detect: bool | str = "auto",
        *,
        min_face: int | None = None,
        aligned: bool = False,
        detector: Detector | None = None,
    ) -> None:
        self.detect = detect
        self.min_face = min_face
        self.aligned = aligned
        self.detector = detector

    @property
    def shipped_weights(self) -> tuple[str, ...]:
        from eigenlens.faces._detector import DETECTOR_WEIGHTS

        return () if self.framing_ is None else (*DETECTOR_WEIGHTS, "framing-1")

    @property
    def saw_no_faces(self) -> bool:
        return self.detect == "auto" and getattr(self, "framing_", ()) is None

    @property
    def imitates_crops(self) -> bool:
        """Whether it cuts faces like training crops that were cut by other means."""
        require_fitted(self, "detect_")
        return not (self.detect_ or self.aligned or self.framing_ is None)

    def as_aligned(self) -> "FaceCrop":
        """A step that finds the same faces, and cuts them for `FaceEmbedding`."""
        return copy(self).set_params(aligned=True)  # type: ignore[no-any-return]

    def check_settings(self) -> None:
        check_choice("detect", self.detect, ("auto", True, False))
        check_min_face(self.min_face)
        check_flag("aligned", self.aligned)
        if not (self.detector is None or callable(self.detector)):
            raise SettingError(
                f"detector must be a function, or left out for ours, got {self.detector!r}."
            )

    def restore(self) -> None:
        if self.framing_ is None:
            sound = not self.detect_
        else:
            width, height, down = self.framing_
            sound = 0.2 <= min(width, height) <= max(width, height, abs(down)) <= 5
        if not (sound and (self.detect_ or self.crop_size_)):
            raise InputError("the face framing is out of range")

    def _detect(self, image: Array, smallest: float, faint: bool = False) -> list[Detection]:
        from eigenlens.faces._finder import (
            detect_faces,  # a step that is off need not wait for Numba
        )

        pixels = as_8_bit(image)
        if self.detector:
            return self.detector(pixels)
        return recall(
            pixels, (smallest, faint), lambda: detect_faces(pixels, smallest, faint=faint)
        )

    def _squared(self, face: Detection) -> Detection:
        from eigenlens.faces._finder import squared

        return face if self.detector else squared(face)

    def _smallest(self, image: Array, halved: bool, shrunk: int = 1) -> float:
        usual = smallest_face(image.shape, self.min_face, shrunk)
        return max(usual / 2, _SMALLEST_UNASKED) if halved and self.min_face is None else usual

    def _main_face(self, image: Array) -> tuple[Detection | None, bool]:
        """Its square, even if it is faint, and whether the usual search could miss its size."""
        usual = min(self._smallest(image, False), max(min(image.shape) / 2, 5))
        faces = self._detect(image, usual, True)
        if not faces and (less := self._smallest(image, True)) < usual:
            faces = self._detect(image, less)
        return (self._squared(faces[0]), faces[0].side < 1.1 * usual) if faces else (None, False)

    def fit(self, X: Images, y: Any = None) -> Self:
        """Tell photos of faces, crops and other pictures apart, and note how crops are framed."""
        self.check_settings()
        images = as_images(X)
        sample = [images[index] for index in spread_sample(len(images), self.sample_size)]
        found = map_parallel(self._main_face, sample) if self.detect == "auto" else []
        shapes = [image.shape for image in sample]
        survey = Survey(shapes, [face for face, _ in found], sum(small for _, small in found))
        if found and self.min_face and not survey.has_faces:
            raise InputError(
                f"Too few of the images show a face of {self.min_face} pixels or more."
            )
        crops, (height, width) = survey.crops(), np.median(shapes, 0)
        self.detect_: bool = self.detect is True or (survey.has_faces and not crops)
        self.small_faces_ = self.min_face is None and survey.has_small_faces
        self.mixed_ = survey.is_mixed
        self.framing_: Array | None = np.array(_FRAMING) if self.detect_ else None
        self.crop_size_: Size | None = None if self.detect_ else (int(height), int(width))
        if crops:
            self.framing_, self.crop_size_ = crops
        return self

    def describe_choice(self) -> str:
        if self.framing_ is None:
            return "The images show no clear faces, so they are used whole. --detect looks in each."
        choice = "like face crops, so each one that a face fills is used as it is."
        if self.detect_:
            choice = "like full photos, so each one's main face is used."
            choice += " Smaller faces than usual are looked for." * self.small_faces_
        return f"The images look {choice} --no-detect uses them all whole."

    def find(self, image: Array, *, only: int | None = None, shrunk: int = 1) -> list[Region]:
        """The faces of one image, each with its ``crop`` and ``box``, and the main one first.

        With ``only``, just the face of that index, if there is one. ``shrunk`` says that the
        image is that many times smaller than the picture which ``min_face`` was meant for.
        """
        require_fitted(self, "detect_")
        if self.framing_ is None:
            return [Region(image)]
        # Before any cut, since a face alone says less of what white is than its whole picture.
        image = as_8_bit(image) if self.aligned else without_stuck_pixels(image)
        if self._is_crop(image, self.framing_):
            if self.aligned:
                image = cutter(image, _usual_square(image, self.framing_), ALIGNED)(UNMOVED)
            return [Region(image)]
        faces, regions = self._detect(image, self._smallest(image, self.small_faces_, shrunk)), []
        for index, face in enumerate(faces):
            if only not in (None, index):
                continue
            cut = cutter(image, self._squared(face), self._frame(self.framing_))
            region = Region(cut(UNMOVED), box_of(face, image.shape), face.landmarks)
            doubt = _doubt(faces, index)
            regions.append(
                region._replace(
                    remark=doubt, n_faces=len(faces), recut=cut if self.imitates_crops else None
                )
            )
        return regions

    def _is_crop(self, image: Array, framing: Array) -> bool:
        """Whether the picture's own face fills it as the training crops' faces did."""
        from eigenlens.faces._finder import has_face_at

        (height, width), size = image.shape, self.crop_size_
        if size is None or not 0.8 < height / width * size[1] / size[0] < 1.25:
            return False
        if max(min(image.shape), min(size)) < _TOO_SMALL_TO_TELL:
            return True
        place = _usual_square(image, framing)[:3]
        # A crop in harsh light shows little. A far larger picture is more likely a scene.
        return has_face_at(as_8_bit(image), *place, faint=image.size <= 2 * math.prod(size))

    def _frame(self, framing: Array) -> Frame:
        columns = min(max(self.crop_size_[1], _CROP_WIDTH), 256) if self.crop_size_ else _CROP_WIDTH
        return ALIGNED if self.aligned else Frame._make([*framing, columns])

    def _apply(self, images: Images) -> Images:
        found = map_parallel(lambda i: self.find(images[i], only=0), range(len(images)))
        note_used_whole([index for index, faces in enumerate(found) if not faces])
        return [f[0].crop if f else image for f, image in zip(found, images, strict=True)]  # type: ignore[misc]
