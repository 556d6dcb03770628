"""Copies of pictures with the answers drawn on them, and their maps as files."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
from PIL import Image, ImageDraw, ImageFont

from eigenlens._answer import Answer, Box
from eigenlens._files import unused_path, write_atomically
from eigenlens._messages import note
from eigenlens.io._find import is_annotated
from eigenlens.io._open import ANNOTATED
from eigenlens.io._read import read_colour

_NAMED, _UNNAMED = "#0b7a4b", "#9a5400"
_LONGEST_SEGMENTED = 4096
_LANDMARK, _FLAW = "#ffd400", "#00e5ff"  # the second shows on every colour of a heat map
_FONT = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")  # Pillow's has only ASCII


def _caption(answer: Answer) -> str:
    if answer.label is None and answer.score is not None:
        return f"{answer.score:.2f}"
    unnamed = "unknown" if answer.reason == "stranger" else answer.reason
    return " ".join(str(unnamed if answer.label is None else answer.label).split())


def _with_legend(picture: Image.Image, answer: Any, font: ImageFont.FreeTypeFont) -> Image.Image:
    """Below the picture, so that it hides no label."""
    line, (width, height) = round(1.5 * font.size), picture.size
    columns = max(width // (7 * line), 1)
    page = Image.new(
        "RGB", (max(width, 7 * line), height + line * -(-len(answer.areas) // columns)), "white"
    )
    page.paste(picture)
    draw = ImageDraw.Draw(page)
    for index, ((name, share), tint) in enumerate(
        zip(answer.areas.items(), answer.legend.tints, strict=True)
    ):
        x, y = 7 * line * (index % columns), height + line * (index // columns)
        colour = tuple(tint[:3].tolist()) if tint[3] else None
        draw.rectangle(
            (x + line // 5, y + line // 5, x + line * 4 // 5, y + line * 4 // 5), colour, "grey"
        )
        draw.text((x + line, y + line // 2), f"{name}: {share:.1%}", "black", font, "lm")
    return page


def annotated(path: str, answers: Sequence[Answer]) -> Image.Image:
    """An upright copy, without the original's metadata."""
    # Labels cover the whole picture, which in RGBA would take many times its own memory.
    longest = _LONGEST_SEGMENTED if answers[0].areas else None
    picture = read_colour(path, page=answers[0].page, longest=longest)
    draw, unit = ImageDraw.Draw(picture), max(1, round(max(picture.size) / 300))
    unit = min(unit, max(min(picture.size) // 100, 1))  # on a long strip, too
    font = ImageFont.truetype(_FONT, max(12, 9 * unit))
    for answer in answers:
        x, y, width, height = answer.box or (0, 0, *picture.size)
        text, colour = _caption(answer), _UNNAMED if answer.reason or answer.boxes else _NAMED
        if (overlay := answer.overlay(picture.size[::-1])) is not None:
            picture.paste(tinted := Image.fromarray(overlay), mask=tinted)
        if answer.areas:
            return _with_legend(picture, answer, font)
        for point in [] if answer.landmarks is None else answer.landmarks.tolist():
            draw.circle(point, max(width / 90, 0.6), _LANDMARK)
        for box in answer.boxes or [Box(x, y, width, height)]:
            far = box.x + box.width - 1, box.y + box.height - 1
            draw.rectangle((*box[:2], *far), None, _FLAW if answer.boxes else colour, unit)
        _, _, right, bottom = draw.textbbox((2 * unit, unit), text, font)
        top = max(y - bottom - unit, 0)
        draw.rectangle((x, top, x + right + 2 * unit, top + bottom + unit), colour)
        draw.text((x + 2 * unit, top + unit), text, "white", font)
    return picture


def write_annotated(path: str, answers: Sequence[Answer], folder: Path) -> None:
    """No file is ever replaced."""
    if is_annotated(path):
        note(f"{path}: is an annotated copy, so it is not drawn on again.")
        return
    picture, page = annotated(path, answers), answers[0].page
    stem = Path(path).stem + f" page {page}" * (page is not None)
    with write_atomically(unused_path(folder, stem, ".jpg")) as file:
        picture.save(file, "JPEG", quality=92, comment=ANNOTATED)


def write_map(path: str, answers: Sequence[Any], folder: Path) -> None:
    """With a page for each of the picture's. No file is ever replaced.

    An anomaly map is marked as ours. A mask is not, since it may be corrected and trained on.
    """
    if any(answer.label is None for answer in answers):
        return
    if answers[0].areas:
        pages, options = (
            [own.legend.as_mask(own.classes) for own in answers],
            {"compression": "tiff_adobe_deflate"},
        )
        suffix = ".tif" if answers[0].is_tiff or len(pages) > 1 or pages[0].mode == "I" else ".png"
    else:
        pages = [Image.fromarray(answer.map) for answer in answers]
        options, suffix = {"description": ANNOTATED.decode()}, ".tiff"
    options = {"format": "PNG"} if suffix == ".png" else options | {"format": "TIFF"}
    pages[0].save(
        content := io.BytesIO(), append_images=pages[1:], **options
    )  # it reads back what it wrote
    with write_atomically(unused_path(folder, Path(path).stem, suffix)) as file:
        file.write(content.getbuffer())
