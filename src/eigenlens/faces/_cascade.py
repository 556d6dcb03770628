"""The frontal face cascade that scikit-image ships, as tables for our kernel.

scikit-image's own detector holds the GIL and is too slow for the many views that alignment takes.
"""

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from eigenlens._types import Array
from eigenlens.kernels._cascade import WINDOW, scan_windows
from eigenlens.kernels._compile import readonly


@cache
def _tables() -> tuple[Array, Array, Array, Array]:
    package = find_spec("skimage")
    assert package and package.origin
    root = ElementTree.parse(
        Path(package.origin).with_name("data") / "lbpcascade_frontalface_opencv.xml"
    )

    def numbers(tag: str, dtype: type) -> Array:
        return np.array([(element.text or "").split() for element in root.iter(tag)], dtype)

    # A node is two links, a block layout, and a 256-bit set of the codes that take the first leaf.
    nodes, leaves, codes = (
        numbers("internalNodes", np.int64),
        numbers("leafValues", np.float32),
        np.arange(256),
    )
    in_set = (nodes[:, 3 + (codes >> 5)] >> (codes & 31)) & 1
    votes = np.ascontiguousarray(np.where(in_set, leaves[:, :1], leaves[:, 1:]))
    ends = np.cumsum([len(stage) for stage in root.iter("weakClassifiers")])
    bars = numbers("stageThreshold", np.float32)[:, 0] - np.float32(1e-5)  # OpenCV's allowance
    return numbers("rect", np.int64)[nodes[:, 2]], votes, ends, bars


def face_windows(images: Array) -> tuple[Array, Array, Array]:
    """The 24 x 24 windows of a uint8 stack that look like a face.

    Gives each one's image, and its centre's x and y from the middle of that image.
    """
    hits = np.zeros(images.shape, bool)
    if min(images.shape[1:]) >= WINDOW:
        scan_windows(readonly(np.ascontiguousarray(images)), *_tables(), hits)
    index, top, left = np.unravel_index(np.flatnonzero(hits), hits.shape)
    return index, left + (WINDOW - images.shape[2]) / 2, top + (WINDOW - images.shape[1]) / 2
