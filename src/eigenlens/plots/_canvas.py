"""What every figure is drawn on."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from eigenlens._messages import InputError
from eigenlens._types import Array
from eigenlens.ops.pixels._picture import luma

WIDTH = 5.2  # inches: narrow enough to read on a phone
ACCENT, CONTRAST = "#1f5fa8", "#b45f06"


class NotApplicableError(InputError):
    """The model or the result has nothing for this figure to show."""


class Canvas(Figure):
    """A figure that a notebook can show without pyplot."""

    def _repr_svg_(self) -> str:
        text = io.StringIO()
        # The browser draws the text, so a label in any script finds a font.
        with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
            no_font = "Glyph .* missing|Matplotlib currently does not support"
            warnings.filterwarnings("ignore", no_font)
            no_metadata = dict.fromkeys(("Date", "Creator", "Type", "Format"))
            self.savefig(text, format="svg", dpi=110, metadata=no_metadata)
        return text.getvalue()


def plain(label: object) -> str:
    """A label that Matplotlib shows as it is, rather than as mathematics."""
    text = "".join(c if c.isprintable() else "?" for c in str(label))
    # Long labels often share a start, so the end is kept too.
    return (text if len(text) <= 18 else f"{text[:10]}…{text[-7:]}").replace("$", r"\$")


def chart(x_label: str, y_label: str, height: float = 3.2) -> tuple[Canvas, Any]:
    figure = Canvas((WIDTH, height), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return figure, axes


def picture_grid(
    pictures: Sequence[tuple[str, Array]], columns: int = 4, footer: float = 0
) -> Canvas:
    """Grey pictures with titles. The layout is fixed, which draws far faster than a solved one."""
    rows, cell = -(-len(pictures) // columns), WIDTH / columns
    tall = cell * 0.94 * min(max(image.shape[0] / image.shape[1] for _, image in pictures), 1.5)
    caption = 0.12 + 0.15 * max(text.count("\n") + 1 for text, _ in pictures)
    height = rows * (tall + caption) + footer
    figure = Canvas((WIDTH, height))
    for index, (text, image) in enumerate(pictures):
        row, column = divmod(index, columns)
        left, bottom = (column + 0.03) / columns, 1 - (row + 1) * (tall + caption) / height
        axes = figure.add_axes((left, bottom, 0.94 / columns, tall / height))
        axes.imshow(luma(image), cmap="gray")
        axes.set_title(text, fontsize=9, pad=3)
        axes.set_axis_off()
    return figure
