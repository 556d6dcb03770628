"""The face descriptor, as an estimator."""

import numpy as np

from eigenlens._errors import InputError
from eigenlens._parallel import map_parallel, spans
from eigenlens._types import Array, Images
from eigenlens.ops._arrays import as_stack
from eigenlens.ops.patterns._face_features import channels, face_features
from eigenlens.steps._base import ImageStep

_BATCH = 8  # the block counts of this many faces stay in cache


class FaceDescriptor(ImageStep):
    """Describe face crops in a way that changes little with light, small shifts and mirroring.

    It learns nothing, so one photo's descriptor holds no trace of any other. Crops should be
    80 x 64 pixels, the size that its filters suit. Each gives a unit vector of 20,864 float32.

    Examples
    --------
    >>> import numpy as np, eigenlens as el
    >>> el.FaceDescriptor().transform(np.random.default_rng(0).random((2, 80, 64))).shape
    (2, 20864)
    """

    def code_images(self, image: Array) -> list[tuple[str, Array]]:
        """The code images that are counted, with titles, for showing to people."""
        return [p for channel in channels(as_stack(image)[0]) for p in channel.pictures()]

    def _apply(self, images: Images) -> Array:
        stack = as_stack(images)[0]
        if not 40 <= min(stack.shape[1:]) <= max(stack.shape[1:]) <= 512:
            raise InputError(
                "Expected face crops of 40 to 512 pixels a side, "
                f"got {stack.shape[1]} x {stack.shape[2]}. Resize them to 80 x 64 first."
            )
        parts = [stack[part] for part in spans(len(stack), _BATCH)]
        return np.concatenate(map_parallel(face_features, parts, uses_blas=True))
