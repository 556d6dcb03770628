"""Type aliases."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Images: TypeAlias = Array | Sequence[Array]
"""A stack ``(n_images, height, width)``, or a list of grey images of any sizes."""
Size: TypeAlias = tuple[int, int]
"""``(height, width)``."""
