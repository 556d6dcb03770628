"""The step that cuts the face out of a photo."""

import math
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from eigenlens._errors import InputError
from eigenlens._parallel import map_parallel
from eigenlens._progress import counted, first_few, note
from eigenlens._settings import check_choice
from eigenlens._types import Array, Images, Size
from eigenlens.faces._detection import Detection, Detector
from eigenlens.faces._region import Box, Region
from eigenlens.ops._arrays import spread_sample
from eigenlens.ops.pixels._batches import as_images
from eigenlens.ops.pixels._resize import cast_pixels, fit_within, resize, to_depth
from eigenlens.steps._base import ImageStep
from eigenlens.steps._validation import require_fitted

_FRAMING = (0.8, 1.1, -0.04)  # a crop's width, height and shift downwards, in sides of the face
_CROP_WIDTH = 96


def note_used_whole(indices: list[int]) -> None:
    if indices:
        count = counted(len(indices), "image")
        note(f"No face was found in {count}, used whole: {first_few(indices)}")


def _box(face: Detection, shape: tuple[int, ...]) -> Box:
    left, right = (round(min(max(face.x + half * face.side, 0), shape[1])) for half in (-0.5, 0.5))
    top, bottom = (round(min(max(face.y + half * face.side, 0), shape[0])) for half in (-0.5, 0.5))
    return Box(left, top, right - left, bottom - top)


def _doubt(faces: list[Detection]) -> str | None:
    if faces[0].strength < 0.75:
        return "the face is unclear"
    if any(other.side > 0.8 * faces[0].side for other in faces[1:]):
        return f"{len(faces)} faces; took the most prominent"
    return None


class FaceCrop(ImageStep):
    """Replace each photo by its main face, upright and always framed alike.

    Fitted on images that are crops already, the step leaves those alone, and cuts faces from
    larger photos the way that the crops were cut. `transform` passes on a photo without a face
    whole, with a note; `identify` reports it.

    Parameters
    ----------
    detect : "auto" or bool, default "auto"
        Whether the training images are full photos. "auto" decides from 12 of them. False turns
        the step off.
    detector : "cascade" or callable, default "cascade"
        scikit-image's frontal face cascade, or a function from a uint8 image to a list of
        `Detection`, main face first. A model file cannot hold a function.

    Attributes
    ----------
    detect_ : bool
    framing_ : array (width, height, shift downwards), or None if the images show no faces
        In units of the face's side.
    crop_size_ : (height, width), or None with ``detect_``

    Examples
    --------
    >>> import eigenlens as el, skimage.data
    >>> el.FaceCrop().fit_transform([skimage.data.astronaut()[..., 1]])[0].shape
    (132, 96)
    """

    learns = True
    sample_size = 12
    stored: ClassVar = {"detect_": "flag", "framing_": "float? f", "crop_size_": "shape"}

    def __init__(
        self, detect: bool | str = "auto", *, detector: str | Detector = "cascade"
    ) -> None:
        self.detect = detect
        self.detector = detector

    @property
    def learned_crops(self) -> bool:
        require_fitted(self, "detect_")
        return not self.detect_ and self.framing_ is not None

    def check_settings(self) -> None:
        check_choice("detect", self.detect, ("auto", True, False))
        if not callable(self.detector):
            check_choice("detector", self.detector, ("cascade",))

    def restore(self) -> None:
        if self.framing_ is None:
            sound = not self.detect_
        else:
            width, height, down = self.framing_
            sound = 0.2 <= min(width, height) <= max(width, height, abs(down)) <= 5
        if not (sound and (self.detect_ or self.crop_size_)):
            raise InputError("the face framing is out of range")

    def _detect(self, image: Array) -> list[Detection]:
        from eigenlens.faces._detector import detect_faces  # crops need not wait for Numba

        detector = self.detector if callable(self.detector) else detect_faces
        return detector(to_depth(image, np.uint8, 255))

    def _framing_of(self, image: Array) -> tuple[float, float, float] | None:
        """How an image frames its main face, if it surely has one."""
        zoom = -(-64 // min(image.shape))
        small = resize(image, fit_within((zoom * image.shape[0], zoom * image.shape[1]), 640))
        margin = min(small.shape) // 4  # a tight crop is smaller than the detector's window
        faces = self._detect(np.pad(small, margin, "edge"))
        if not faces or faces[0].strength < 1:
            return None
        (height, width), face = small.shape, faces[0]
        return width / face.side, height / face.side, (height / 2 + margin - face.y) / face.side

    def fit(self, X: Images, y: Any = None) -> Self:
        """Decide between photos and crops, and note how crops are framed."""
        self.check_settings()
        images = as_images(X)
        sample = [images[index] for index in spread_sample(len(images), self.sample_size)]
        found = [
            f for f in map_parallel(self._framing_of, sample if self.detect == "auto" else []) if f
        ]
        tight = [framing for framing in found if framing[0] * framing[1] <= 2]
        self.detect_: bool = self.detect is True or 2 * (len(found) - len(tight)) >= len(sample)
        self.framing_: Array | None = np.array(_FRAMING) if self.detect_ else None
        self.crop_size_: Size | None = None
        if not self.detect_:
            height, width = np.median([image.shape for image in sample], 0)
            self.crop_size_ = int(height), int(width)
            if 4 * len(tight) >= len(sample):
                # Coarse steps keep this a property of the cropping, not of any one person.
                self.framing_ = np.clip(np.round(np.median(tight, 0) * 20) / 20, (0.2, 0.2, -5), 5)
        return self

    def describe_choice(self) -> str:
        if self.detect_:
            return (
                "The images look like full photos, so each one's main face is used. "
                "--no-detect uses them whole."
            )
        kind = "look like face crops" if self.framing_ is not None else "show no clear faces"
        return f"The images {kind}, so they are used whole. --detect looks for a face in each."

    def find(self, image: Array, *, main_only: bool = False) -> list[Region]:
        """The faces of one image, each with its ``crop`` and ``box``, and the main one first."""
        require_fitted(self, "detect_")
        if self.framing_ is None or self._is_surely_a_crop(image):
            return [Region(image)]
        faces = self._detect(image)
        if self.crop_size_ and self._is_large_crop(image, faces, self.framing_, self.crop_size_):
            return [Region(image)]
        return [
            Region(
                self._cut(image, face, self.framing_),
                _box(face, image.shape),
                face.landmarks,
                None,
                None if index else _doubt(faces),
                None if self.detect_ else partial(self._cut, image, face, self.framing_),
            )
            for index, face in enumerate(faces[:1] if main_only else faces)
        ]

    def _is_surely_a_crop(self, image: Array) -> bool:
        if self.crop_size_ is None:
            return False
        small = image.size <= 1.2 * math.prod(self.crop_size_) and max(image.shape) <= 256
        return small or image.shape == self.crop_size_

    @staticmethod
    def _is_large_crop(
        image: Array, faces: list[Detection], framing: Array, crop_size: Size
    ) -> bool:
        alike = 0.8 < image.shape[0] / image.shape[1] * crop_size[1] / crop_size[0] < 1.25
        if faces and faces[0].strength >= 1:
            return bool(alike and faces[0].side ** 2 * framing[0] * framing[1] > 0.6 * image.size)
        return bool(alike)  # the detector misses many faces that fill their picture

    def _cut(
        self,
        image: Array,
        face: Detection,
        framing: Array,
        across: float = 0,
        lower: float = 0,
        growth: float = 0,
    ) -> Array:
        from eigenlens.ops.pixels._views import turned_views

        x, y = face.x + across * face.side, face.y + lower * face.side
        side = face.side * (1 + growth)
        width, height, down = framing * side
        columns = min(max(self.crop_size_[1], _CROP_WIDTH), 256) if self.crop_size_ else _CROP_WIDTH
        x, y = x - math.sin(face.angle) * down, y + math.cos(face.angle) * down
        shape = round(columns * height / width), columns
        return cast_pixels(
            turned_views(image, x, y, width / columns, face.angle, shape)[0], image.dtype
        )

    def _apply(self, images: Images) -> Images:
        found = map_parallel(lambda i: self.find(images[i], main_only=True), range(len(images)))
        note_used_whole([index for index, faces in enumerate(found) if not faces])
        return [f[0].crop if f else image for f, image in zip(found, images, strict=True)]  # type: ignore[misc]
