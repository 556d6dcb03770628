"""Copies of photos with the answers drawn on them."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path

import matplotlib
from PIL import ImageDraw, ImageFont

from eigenlens._files import write_atomically
from eigenlens.io._read import read_colour
from eigenlens.model._answer import Answer

_NAMED, _UNNAMED = "#0b7a4b", "#b3401f"


def _font_file() -> Path:
    """Pillow's own font has only ASCII."""
    return Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")


def write_annotated(path: str, answers: Sequence[Answer], folder: Path) -> Path:
    """Draw on an upright copy, without the original's metadata. No file is ever replaced."""
    picture = read_colour(path)
    draw, unit = ImageDraw.Draw(picture), max(1, round(max(picture.size) / 300))
    font = ImageFont.truetype(_font_file(), max(12, 9 * unit))
    for answer in answers:
        x, y, width, height = answer.box or (0, 0, *picture.size)
        colour = _UNNAMED if answer.label is None else _NAMED
        unnamed = "unknown" if answer.reason == "stranger" else answer.reason
        text = " ".join(str(unnamed if answer.label is None else answer.label).split())
        draw.rectangle((x, y, x + width - 1, y + height - 1), outline=colour, width=unit)
        _, _, right, bottom = draw.textbbox((2 * unit, unit), text, font)
        top = max(y - bottom - unit, 0)
        draw.rectangle((x, top, x + right + 2 * unit, top + bottom + unit), colour)
        draw.text((x + 2 * unit, top + unit), text, "white", font)
    names = (f"{Path(path).stem}{f'-{number}' * (number > 1)}.jpg" for number in count(1))
    target = next(folder / name for name in names if not (folder / name).exists())
    with write_atomically(target) as file:
        picture.save(file, "JPEG", quality=92, comment=b"")
    return target
