"""Finds segmentation masks among pictures, which would otherwise be learned as pictures."""

import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from eigenlens._errors import InputError
from eigenlens._progress import counted
from eigenlens.io._file_names import IMAGE_SUFFIX
from eigenlens.io._read import read_image
from eigenlens.ops._arrays import spread_sample

# As annotation tools and data sets write them. Cellpose's is "cp_masks".
_MASK_WORDS = (
    r"(?:cp_)?masks?|labels?|lbl|(?:simple )?seg(?:mentations?)?|gt|ground[ _-]?truth|annotations?"
)
_MASK = re.compile(rf"(?<![a-z])(?:{_MASK_WORDS})(?![a-z])")
_ROLE = re.compile(rf"(?<![a-z])(?:{_MASK_WORDS}|images?|imgs?|raw)(?![a-z])|{IMAGE_SUFFIX}$")
_PAIRS_READ = 8


def _pairs_by_name(paths: Iterable[str]) -> list[tuple[str, str]]:
    """Masks and their pictures: paths that differ only by words such as "mask" and "images"."""
    n_words = {path: len(_MASK.findall(path.casefold())) for path in paths}
    if len(set(n_words.values())) < 2:
        return []
    first: dict[tuple[str, ...], str] = {}
    pairs = []
    for path in sorted(n_words, key=n_words.__getitem__):
        other_words = re.findall(r"[^\W_]+", _ROLE.sub("", path.casefold()))
        picture = first.setdefault(tuple(other_words), path)
        if n_words[path] > n_words[picture]:
            pairs.append((path, picture))
    return pairs


def _share_of_edges(path: str) -> float:
    pixels = read_image(path)
    return np.count_nonzero(pixels[:, 1:] != pixels[:, :-1]) / pixels.size


def _is_mask_of(mask: str, picture: str) -> bool:
    """A mask is made of flat areas. A photo of someone who wears one has the name alone."""
    with suppress(InputError):  # a bad file is reported later, with all the others
        edges = _share_of_edges(mask)
        return edges < 0.25 and 3 * edges < _share_of_edges(picture)
    return False


def refuse_masks(paths: Iterable[str], source: object) -> None:
    pairs = _pairs_by_name(paths)
    sample = [pairs[index] for index in spread_sample(len(pairs), _PAIRS_READ)]
    found = [pair for pair in sample if _is_mask_of(*pair)]
    if 2 * len(found) > len(sample):
        mask, picture = found[0]
        raise InputError(
            f"{source}: has {counted(len(pairs), 'segmentation mask')} among its pictures, such as "
            f"{mask} for {picture}. A model learns one label for each whole picture, so it has no "
            "use for masks. Move them elsewhere, or list only the pictures, with their classes."
        )
