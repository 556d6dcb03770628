"""Finds segmentation masks among pictures, which would otherwise be learned as pictures."""

import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from eigenlens._errors import InputError
from eigenlens._progress import counted
from eigenlens.io._read import read_image
from eigenlens.ops._arrays import spread_sample

# Some words would also be parts of others, or the names of classes, such as "shipping_label".
_MASK_WORD = re.compile(
    r"(?<!da)mask|labels|label\.|(?<=[\\/])label[_-]?(?=\d[^\\/]*$)|segment(?:ed|ation)|annotation"
    r"|truth|(?<![a-z])(?:seg|gt|lbl)(?![a-z])"
)
_FILES_READ = 8


def _share_of_edges(path: str) -> float:
    pixels = read_image(path)
    low, high = np.quantile([pixels.min(), pixels.max()], [0.25, 0.75])
    n_dark, n_light = np.count_nonzero(pixels < low), np.count_nonzero(pixels > high)
    if 10 * (pixels.size - n_dark - n_light) < min(n_dark, n_light):
        pixels = pixels > high  # it has two tones, and the rest is JPEG's ringing
    return np.count_nonzero(pixels[:, 1:] != pixels[:, :-1]) / pixels.size


def _usual_share_of_edges(paths: list[str]) -> float:
    shares = []
    for index in spread_sample(len(paths), _FILES_READ):
        with suppress(InputError):  # a bad file is reported later, with all the others
            shares.append(_share_of_edges(paths[index]))
    return float(np.median(shares or np.nan))


def refuse_masks(paths: Iterable[str], source: object) -> None:
    """Masks have a word for it in their paths, and are made of flat areas, unlike the pictures."""
    by_words: dict[tuple[str, ...], list[str]] = {}
    for path in paths:
        by_words.setdefault(tuple(_MASK_WORD.findall(path.casefold())), []).append(path)
    # The pictures may have such words too, from a folder that holds everything.
    pictures = by_words.pop(min(by_words, key=len, default=()), [])
    for named in by_words.values():
        edges = _usual_share_of_edges(named)
        if edges < 0.25 and 3 * edges < _usual_share_of_edges(pictures):
            raise InputError(
                f"{source}: has {counted(len(named), 'segmentation mask')} among its pictures, "
                f"such as {named[0]}. A model learns one label for each whole picture, so it has "
                "no use for masks. Move them elsewhere, or list only the pictures, with their "
                "classes. If they are pictures to learn, rename them."
            )
