"""Copies of photos with the answers drawn on them."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import matplotlib
from PIL import ImageDraw, ImageFont

from eigenlens._answer import Answer
from eigenlens._files import unused_path, write_atomically
from eigenlens._messages import note
from eigenlens._types import Array
from eigenlens.io._find import is_annotated
from eigenlens.io._open import ANNOTATED
from eigenlens.io._read import read_colour
from eigenlens.model._intake import Box

_NAMED, _UNNAMED = "#0b7a4b", "#b3401f"
_LANDMARK = "#ffd400"
_FONT = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")  # Pillow's has only ASCII


class Mark(NamedTuple):
    text: str
    named: bool
    box: Box | None
    landmarks: Array | None

    @classmethod
    def of(cls, answer: Answer) -> "Mark":
        unnamed = "unknown" if answer.reason == "stranger" else answer.reason
        text = " ".join(str(unnamed if answer.label is None else answer.label).split())
        return cls(text, answer.label is not None, answer.box, answer.landmarks)


def write_annotated(path: str, marks: Sequence[Mark], folder: Path) -> None:
    """Draw on an upright copy, without the original's metadata. No file is ever replaced."""
    if is_annotated(path):
        note(f"{path}: is an annotated copy, so it is not drawn on again.")
        return
    picture = read_colour(path)
    draw, unit = ImageDraw.Draw(picture), max(1, round(max(picture.size) / 300))
    font = ImageFont.truetype(_FONT, max(12, 9 * unit))
    for text, named, box, landmarks in marks:
        x, y, width, height = box or (0, 0, *picture.size)
        colour = _NAMED if named else _UNNAMED
        for point in [] if landmarks is None else landmarks.tolist():
            draw.circle(point, max(width / 90, 0.6), _LANDMARK)
        draw.rectangle((x, y, x + width - 1, y + height - 1), outline=colour, width=unit)
        _, _, right, bottom = draw.textbbox((2 * unit, unit), text, font)
        top = max(y - bottom - unit, 0)
        draw.rectangle((x, top, x + right + 2 * unit, top + bottom + unit), colour)
        draw.text((x + 2 * unit, top + unit), text, "white", font)
    with write_atomically(unused_path(folder, Path(path).stem, ".jpg")) as file:
        picture.save(file, "JPEG", quality=92, comment=ANNOTATED)
