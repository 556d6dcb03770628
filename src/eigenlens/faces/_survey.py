"""What a sample of training pictures shows: photos of faces, crops, or something else."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from eigenlens._types import Array, Size
from eigenlens.faces._detection import Detection

_TIGHT = 2  # the area of a crop at most, in areas of the face's square
_UPRIGHT = 0.7  # radians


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
