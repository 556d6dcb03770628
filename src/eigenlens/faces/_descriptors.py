"""The descriptors of local patterns on landmarks, as estimators."""

from typing import ClassVar

import numpy as np

from eigenlens._machine import map_parallel, spans
from eigenlens._messages import InputError
from eigenlens._types import Array, Images
from eigenlens.faces._detector import DETECTOR_WEIGHTS
from eigenlens.faces._embedding import EMBEDDING_WEIGHTS, projection
from eigenlens.faces._patterns import GRID_SIZE, face_features
from eigenlens.ops._arrays import as_image
from eigenlens.ops.pixels._depth import as_8_bit_floats, without_stuck_pixels
from eigenlens.ops.pixels._resize import resize
from eigenlens.steps._base import ImageStep

_EVEN, _HARSH = 0.25, 0.65  # the spread of a face's coarse log brightness


def _middle(crop: Array, share: float) -> Array:
    top, left = (
        round(n * (1 - min(s, 1)) / 2)
        for n, s in zip(crop.shape, (1.25 * share, share), strict=True)
    )
    return crop[top : len(crop) - top, left : crop.shape[1] - left]


def grid_and_harshness(crops: Images, share: float) -> Array:
    """`face_features` of the middle ``share`` of each crop's width, then a number from 0 to 1."""
    middles = (without_stuck_pixels(_middle(crop, share)) for crop in crops)
    faces = np.concatenate([as_8_bit_floats(resize(m, GRID_SIZE)[None]) for m in middles])
    spreads = np.log(faces.reshape(len(faces), 5, 16, 4, 16).mean((2, 4)) + 4).std((1, 2))
    harshness = np.clip((spreads - _EVEN) / (_HARSH - _EVEN), 0, 1)
    return np.column_stack([face_features(faces), harshness])


class LandmarkStep(ImageStep):
    """A step that sets the landmarks of face crops itself."""

    @property
    def shipped_weights(self) -> tuple[str, ...]:
        return (*DETECTOR_WEIGHTS, EMBEDDING_WEIGHTS)

    def code_images(self, image: Array) -> list[tuple[str, Array]]:
        """The code images of the middle size, with titles, for showing to people."""
        return projection().code_images(as_image(image))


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

    def _apply(self, images: Images) -> Array:
        return projection().components(images)


class FaceEmbedding(LandmarkStep):
    """Describe who a face is, by local patterns round its landmarks and maps that ship trained.

    Each crop gives a unit vector of 1,024 float32. The cosine of two is about 0 for strangers and
    0.5 for one person. The step learns nothing, so one photo's embedding holds no trace of another.

    A crop may be of any size and framing, since the step sets the landmarks itself. For photos,
    put ``FaceCrop(aligned=True)`` before it.

    Attributes
    ----------
    grid_share_ : float
        Normally 0. A ``faces`` model that is trained on crops sets it to the share of their width
        that the face fills. Each row then goes on with that part's `FaceDescriptor`, and with how
        harsh its light is, from 0 to 1: 21,889 values in all.

    Examples
    --------
    >>> import eigenlens as el, skimage.data
    >>> head = skimage.data.astronaut()[40:200, 145:305, 1]
    >>> plain, mirrored = el.FaceEmbedding().transform([head, head[:, ::-1]])
    >>> plain.shape, bool(plain @ mirrored > 0.95)
    ((1024,), True)
    """

    stored: ClassVar = {"grid_share_": "number"}
    grid_share_ = 0.0

    def restore(self) -> None:
        if not (self.grid_share_ == 0 or 0.5 <= self.grid_share_ <= 1):
            raise InputError("grid_share_ is out of range")

    def _apply(self, images: Images) -> Array:
        embeddings = projection().embed(images)
        if not self.grid_share_:
            return embeddings
        parts = [images[part] for part in spans(len(images), 8)]
        grids = map_parallel(
            lambda p: grid_and_harshness(p, self.grid_share_), parts, uses_blas=True
        )
        return np.hstack([embeddings, np.concatenate(grids)])
