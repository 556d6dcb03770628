"""Type aliases."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]
type Images = Array | Sequence[Array]
"""A stack ``(n_images, height, width)``, or a list of grey images of any sizes."""
type Size = tuple[int, int]
"""``(height, width)``."""
