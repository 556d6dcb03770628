"""The step that cuts the face out of a photo."""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from eigenlens._machine import map_parallel
from eigenlens._messages import InputError, NoFaceError, SettingError, first_few, option
from eigenlens._settings import check_choice, check_flag
from eigenlens._types import Array, Size
from eigenlens.faces._descriptors import N_VALUES
from eigenlens.faces._finder import (
    ALIGNED,
    DETECTOR_WEIGHTS,
    UNMOVED,
    AlignedFace,
    Detection,
    Detector,
    FaceFinder,
    Frame,
    check_min_face,
    cutter,
)
from eigenlens.faces._subjects import choose_subjects
from eigenlens.io._pictures import AS_IS, Pictures
from eigenlens.model._finder import Finder, Scorer
from eigenlens.model._intake import Intake, Region
from eigenlens.model._model import Model
from eigenlens.ops._arrays import spread_sample
from eigenlens.ops.pixels._picture import Picture, as_pictures, luma
from eigenlens.steps._validation import require_fitted

_FRAMING = (0.8, 1.1, -0.04)  # a crop's width, height and shift downwards, in sides of the face
_CROP_WIDTH = 96
_CHECKED_CROPS = 128  # of a large set, before the others are taken on trust
_TIGHT = 2  # the area of a crop at most, in areas of the face's square
_UPRIGHT = 0.7  # radians
_TOO_SMALL_TO_TELL = 20  # pixels
# Small crops may be too dark or too coarse for the detector. A larger picture is a scene.
_LARGEST_FACELESS = 128


def _usual_square(shape: tuple[int, ...], framing: Array) -> Detection:
    """Where the face is, if a crop of this shape is framed as the training crops were."""
    side = math.sqrt(shape[0] * shape[1] / framing[0] / framing[1])
    return Detection(shape[1] / 2, shape[0] / 2 - framing[2] * side, side)


def _usual_crop(found: list[tuple[Detection, Size]]) -> tuple[Array, Size] | None:
    """If most faces fill their pictures, the usual framing and size of those."""
    rows = [
        (width / face.side, height / face.side, (height / 2 - face.y) / face.side, height, width)
        for face, (height, width) in found
        if height * width <= _TIGHT * face.side**2 and abs(face.angle) < _UPRIGHT
    ]
    if 2 * len(rows) <= len(found):
        return None
    medians = np.median(rows, 0)
    # Coarse steps keep this a property of the cropping, not of any one person.
    framing = np.clip(np.round(medians[:3] * 20) / 20, (0.2, 0.2, -5), 5)
    return framing, (int(medians[3]), int(medians[4]))


@dataclass(repr=False, eq=False)
class FaceCrop(Finder):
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
    required : bool, default False
        Have a model's ``predict`` give None for a picture without a face, and not use it whole.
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

    detect: bool | str = "auto"
    _: KW_ONLY
    min_face: int | None = None
    aligned: bool = False
    required: bool = False
    detector: Detector | None = None

    noun = "face"
    learns = True
    sample_size = 12
    stored: ClassVar = {
        "detect_": "flag",
        "framing_": "float? f",
        "crop_size_": "shape",
        "small_faces_": "flag",
    }

    def check_settings(self) -> None:
        check_choice("detect", self.detect, ("auto", True, False))
        check_min_face(self.min_face)
        check_flag("aligned", self.aligned)
        check_flag("required", self.required)
        if not (self.detector is None or callable(self.detector)):
            raise SettingError(
                f"detector must be a function, or left out for ours, got {self.detector!r}."
            )

    def restore(self) -> None:
        sound = not self.detect_
        if self.framing_ is not None:
            width, height, down = self.framing_
            sound = 0.2 <= min(width, height) <= max(width, height, abs(down)) <= 5
            sound = sound and bool(self.detect_ or self.crop_size_)
        if not sound:
            raise InputError("the face framing is out of range")

    @property
    def shipped_weights(self) -> tuple[str, ...]:
        return () if self.framing_ is None else (*DETECTOR_WEIGHTS, "framing-1")

    @property
    def trained_without_faces(self) -> bool:
        """Whether "auto" turned the step off, because the training pictures showed no faces."""
        return self.detect == "auto" and getattr(self, "framing_", ()) is None

    @property
    def uses_scores(self) -> bool:
        """No one framing matches crops that were cut by other means, so several are tried."""
        require_fitted(self, "detect_")
        return not (self.detect_ or self.aligned or self.framing_ is None)

    @property
    def searches(self) -> bool:
        return self.detect_

    @property
    def takes_regions(self) -> bool:
        """A `Face` is cut from its photo as this step cuts, but not as other people's crops are."""
        return self.detect_ or (self.aligned and self.framing_ is not None)

    @property
    def has_small_crops(self) -> bool:
        return self.aligned and self.framing_ is not None

    def _main_face(self, picture: Picture) -> tuple[Detection | None, bool]:
        """Its square, even if it is faint, and whether the usual search could miss its size."""
        finder = FaceFinder(self.min_face, detector=self.detector)
        usual = min(finder.smallest(picture), max(min(picture.pixels.shape[:2]) / 2, 5))
        faces = finder.detect(picture, usual, faint=True)
        if not faces and (less := replace(finder, halved=True).smallest(picture)) < usual:
            faces = finder.detect(picture, less)
        return (finder.square(faces[0]), faces[0].side < 1.1 * usual) if faces else (None, False)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Tell photos of faces, crops and other pictures apart, and note how crops are framed."""
        self.check_settings()
        pictures = as_pictures(X)
        sample = [pictures[index] for index in spread_sample(len(pictures), self.sample_size)]
        shapes = [(len(picture.pixels), picture.pixels.shape[1]) for picture in sample]
        are_faces = self.detect == "auto" and any(picture.is_region for picture in sample)
        is_open = self.detect == "auto" and not are_faces
        mains = map_parallel(self._main_face, sample) if is_open else []
        found = [(face, shape) for (face, _), shape in zip(mains, shapes, strict=False) if face]
        has_faces = 3 * len(found) >= len(sample)
        if mains and self.min_face and not has_faces:
            raise NoFaceError(
                f"Too few of the images show a face of {self.min_face} pixels or more."
            )
        crops, (height, width) = _usual_crop(found) if has_faces else None, np.median(shapes, 0)
        self.detect_: bool = self.detect is True or are_faces or (has_faces and not crops)
        self.small_faces_ = not self.min_face and 4 * sum(s for _, s in mains) >= len(sample)
        # Too few faces for a set of faces, and too many to be chance.
        self.mixed_ = not has_faces and sum(face.strength >= 1 for face, _ in found) >= 2
        self.framing_: Array | None = np.array(_FRAMING) if self.detect_ else None
        self.crop_size_: Size | None = None if self.detect_ else (int(height), int(width))
        if crops:
            self.framing_, self.crop_size_ = crops
        return self

    def check_fit(self, names: list[str], open_set: bool) -> None:
        are_scenes = open_set and max(self.crop_size_ or [0]) > _LARGEST_FACELESS
        if self.trained_without_faces and (self.mixed_ or are_scenes):
            raise NoFaceError(
                f"Found too few faces in a sample of {first_few(names, 3)}, and the background "
                f"must not decide who someone is. {option('detect', True)} learns the faces there "
                f"are, {option('min_face')} finds very small ones, and {option('detect', False)} "
                "learns the pictures whole."
            )

    def none_found(self, names: list[str]) -> InputError:
        return NoFaceError(
            f"No face was found in {first_few(names)}. {option('min_face')} looks for smaller "
            f"faces, and {option('detect', False)} uses pictures whole."
        )

    def describe_choice(self) -> str:
        if self.framing_ is None:
            advice = f"{option('detect', True)} looks in each."
            return f"Nothing was found to crop to, so the images are used whole. {advice}"
        choice = "like face crops, so each one that a face fills is used as it is."
        if self.detect_:
            choice = "like full photos, so each one's main face is used."
            choice += " Smaller faces than usual are looked for." * self.small_faces_
        return f"The images look {choice} {option('detect', False)} uses them all whole."

    def find(
        self,
        image: Any,
        *,
        only: int | None = None,
        open_set: bool = False,
        score: Scorer | None = None,
    ) -> list[Region]:
        require_fitted(self, "detect_")
        picture = Picture.of(image)
        if self.framing_ is None:
            limited = open_set and self.trained_without_faces and self.crop_size_
            is_scene = limited and max(picture.size) > 2 * _LARGEST_FACELESS
            return [] if is_scene else [Region(picture)]
        columns = min(max(self.crop_size_[1], _CROP_WIDTH), 256) if self.crop_size_ else _CROP_WIDTH
        frame = ALIGNED if self.aligned else Frame._make([*self.framing_, columns])
        finder = FaceFinder(self.min_face, frame, self.small_faces_, self.detector)
        picture = finder.prepare(picture)
        is_trusted = only == AS_IS and picture.size == self.crop_size_
        if isinstance(picture, AlignedFace) or not (
            is_trusted or self._is_crop(picture, self.framing_)
        ):
            return finder.find(picture, 0 if only == AS_IS else only, score)
        if self.aligned:
            square = _usual_square(picture.pixels.shape, self.framing_)
            picture = replace(cutter(picture, square, ALIGNED)(UNMOVED), size=picture.size)
        return [Region(picture)]

    def _is_crop(self, picture: Picture, framing: Array) -> bool:
        """Whether the picture's own face fills it as the training crops' faces did."""
        from eigenlens.faces._detector import has_face_at

        (height, width), size = picture.pixels.shape[:2], self.crop_size_
        if size is None or not 0.8 < height / width * size[1] / size[0] < 1.25:
            return False
        if max(min(height, width), min(size)) < _TOO_SMALL_TO_TELL:
            return True
        place = _usual_square((height, width), framing)[:3]
        # A crop in harsh light shows little. A far larger picture is more likely a scene.
        faint = height * width <= 2 * math.prod(size)
        return has_face_at(picture.grey().to_depth().pixels, *place, faint=faint)

    def vouches_for(self, intake: Intake, pictures: Pictures) -> bool:
        if self.detect_ or self.framing_ is None or len(pictures) < 4 * _CHECKED_CROPS:
            return False
        regions = intake.main_regions(pictures[spread_sample(len(pictures), _CHECKED_CROPS)])
        return sum(bool(own.box or not own.picture) for own in regions) <= 0.05 * len(regions)

    def choose(
        self, intake: Intake, pictures: Pictures, labels: Array, regions: list[Region]
    ) -> Array:
        aligned = Intake(intake.before, copy(self).set_params(aligned=True).regions)
        return choose_subjects(aligned, pictures, labels, regions)


def trained_without_faces(model: Model) -> bool:
    return isinstance(model.finder, FaceCrop) and model.finder.trained_without_faces


def labels_are_people(model: Model) -> bool:
    """Whether a model's labels are known to be people, and not traits or things."""
    of_faces = isinstance(model.finder, FaceCrop) or model.answers_unknown
    return bool(model.gallery) and of_faces and not trained_without_faces(model)


def has_shipped_embedding(model: Model) -> bool:
    """Whether a model's features begin with `FaceEmbedding`'s, by which faces are compared."""
    return model.is_open_gallery and getattr(model.head, "shipped_statistics_", False)


def embeddings_for(model: Model, crops: Sequence[Array], features: Any) -> Array:
    """The shipped embeddings of a model's crops. Those of ``faces`` begin its features."""
    from eigenlens.faces._embedding import embed

    if has_shipped_embedding(model):
        return np.asarray(features)[:, :N_VALUES]
    return embed(list(map(luma, crops)))
