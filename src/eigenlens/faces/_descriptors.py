"""The steps that describe a face crop."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin

from eigenlens._machine import map_parallel, spans
from eigenlens._messages import InputError
from eigenlens._settings import check_choice
from eigenlens._types import Array, Images
from eigenlens.faces._embedding import EMBEDDING_WEIGHTS, code_images, embed, scaled_components
from eigenlens.faces._finder import ALIGNED, DETECTOR_WEIGHTS
from eigenlens.faces._patterns import GRID_SIZE, GRID_VALUES, face_features
from eigenlens.ops._arrays import as_image, as_images, spread_sample
from eigenlens.ops.pixels._picture import as_8_bit_floats, without_stuck_pixels
from eigenlens.ops.pixels._resize import resize
from eigenlens.steps._base import ImageStep
from eigenlens.steps._validation import require_fitted

_EVEN, _HARSH = 0.25, 0.65  # the spread of a face's coarse log brightness
_FACE_ALONE = 0.58  # the share of an aligned crop's width
N_VALUES = 1024  # of an embedding
N_HARSH_LIGHT_VALUES = GRID_VALUES + 1
_MOST_GRIDS = 3000  # the time to learn them grows with the cube


class LandmarkStep(ClassNamePrefixFeaturesOutMixin, ImageStep):
    """A step that sets the landmarks of face crops itself."""

    @property
    def shipped_weights(self) -> tuple[str, ...]:
        return (*DETECTOR_WEIGHTS, EMBEDDING_WEIGHTS)

    def code_images(self, image: Array) -> list[tuple[str, Array]]:
        """The code images of the middle size, with titles, for showing to people."""
        return code_images(as_image(image))


class LandmarkPatterns(LandmarkStep):
    """Describe a face crop by local patterns round its landmarks, reduced by shipped PCAs.

    Each crop gives 5,888 float32, the same for its mirror image. `FaceEmbedding` is a linear map of
    them that keeps only who it is; these also hold age, expression, glasses and light.

    Examples
    --------
    >>> import eigenlens as el, skimage.data
    >>> el.LandmarkPatterns().transform([skimage.data.astronaut()[40:200, 145:305, 1]]).shape
    (1, 5888)
    """

    _n_features_out = 5888

    def _apply(self, images: Images) -> Array:
        return scaled_components(images)


class FaceEmbedding(LandmarkStep):
    """Describe who a face is, by local patterns round its landmarks and maps that ship trained.

    Each crop gives a unit vector of 1,024 float32. The cosine of two is about 0 for strangers and
    0.5 for one person. The step learns nothing, so one photo's embedding holds no trace of another.

    A crop may be of any size and framing, since the step sets the landmarks itself. For photos,
    put ``FaceCrop(aligned=True)`` before it.

    Examples
    --------
    >>> import eigenlens as el, skimage.data
    >>> head = skimage.data.astronaut()[40:200, 145:305, 1]
    >>> plain, mirrored = el.FaceEmbedding().transform([head, head[:, ::-1]])
    >>> plain.shape, bool(plain @ mirrored > 0.95)
    ((1024,), True)
    """

    _n_features_out = N_VALUES

    def _apply(self, images: Images) -> Array:
        return embed(images)


def _has_surroundings(crop: Array) -> bool:
    """Where a picture ends inside an aligned crop, its last column repeats up to the edge."""
    return not (np.array_equal(crop[:, 0], crop[:, 1]) and np.array_equal(crop[:, -1], crop[:, -2]))


class HarshLight(ClassNamePrefixFeaturesOutMixin, ImageStep):
    """Describe a face crop by local patterns in a fixed grid, and say how harsh its light is.

    Deep shadows mislead the landmarks of `FaceEmbedding`, and a grid needs none. In ordinary light
    it is much the weaker. Put it after that step in a ``FeatureUnion``, for an `EmbeddingGallery`
    with ``harsh_light=True``. It gives 20,864 values and a harshness from 0 to 1, or none if it
    is off.

    Parameters
    ----------
    use : "auto" or bool, default "auto"
        "auto" uses it for up to 3,000 faces that came as crops. Those may be in any light, since no
        detector had to find them.

    Attributes
    ----------
    share_ : float
        Of a crop's width, the middle part that is described. 0 if the step is off.

    Examples
    --------
    >>> import numpy as np, eigenlens as el
    >>> el.HarshLight().fit_transform(np.random.default_rng(0).random((2, 80, 64))).shape
    (2, 20865)
    """

    learns = True
    sample_size = 12
    stored: ClassVar = {"share_": "number"}

    def __init__(self, use: bool | str = "auto") -> None:
        self.use = use

    @property
    def _n_features_out(self) -> int:
        return N_HARSH_LIGHT_VALUES if self.share_ else 0

    def check_settings(self) -> None:
        check_choice("use", self.use, ("auto", True, False))

    def restore(self) -> None:
        if not (self.share_ == 0 or 0.5 <= self.share_ <= 1):
            raise InputError("share_ is out of range")

    def fit(self, X: Images, y: Any = None) -> Self:
        """Decide whether the step is on, and which part of a crop the face fills."""
        self.fit_sample(X, len(X))
        return self

    def fit_sample(self, sample: Any, n_images: int) -> None:
        self.check_settings()
        images = as_images(sample)
        crops = [images[index] for index in spread_sample(len(images), self.sample_size)]
        aligned = all(crop.shape == (ALIGNED.columns,) * 2 for crop in crops)
        from_photos = aligned and 2 * sum(map(_has_surroundings, crops)) >= len(crops)
        suits = not from_photos and n_images <= _MOST_GRIDS
        is_on = suits if self.use == "auto" else self.use
        self.share_: float = (_FACE_ALONE if aligned else 1.0) if is_on else 0.0

    def _face_in(self, crop: Array) -> Array:
        top = round(len(crop) * (1 - min(1.25 * self.share_, 1)) / 2)
        left = round(crop.shape[1] * (1 - self.share_) / 2)
        middle = without_stuck_pixels(crop[top : len(crop) - top, left : crop.shape[1] - left])
        return as_8_bit_floats(resize(middle, GRID_SIZE)[None])

    def _describe(self, crops: Images) -> Array:
        faces = np.concatenate([self._face_in(crop) for crop in crops])
        spreads = np.log(faces.reshape(len(faces), 5, 16, 4, 16).mean((2, 4)) + 4).std((1, 2))
        harshness = np.clip((spreads - _EVEN) / (_HARSH - _EVEN), 0, 1)
        return np.column_stack([face_features(faces), harshness])

    def _apply(self, images: Images) -> Array:
        require_fitted(self, "share_")
        if not self.share_:
            return np.empty((len(images), 0), np.float32)
        parts = [images[part] for part in spans(len(images), 8)]
        return np.concatenate(map_parallel(self._describe, parts, uses_blas=True))
