"""Reads paths and labels from a folder, and refuses a layout that holds something else."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from eigenlens._messages import InputError, counted, first_few, note
from eigenlens.io._file_names import columns_by_pattern, names_as_labels
from eigenlens.io._find import is_folder, is_image, list_folder, note_strays, walk_images
from eigenlens.io._read import read_image
from eigenlens.ops._arrays import spread_sample

_TRAINING, _TESTING = "train|training|gallery", "test|testing|val|valid|validation|dev|eval|probe"
_SET = r"(?:[ _.-]?(?:set|data|dataset|images|imgs|faces|split|dir|\d+))*"
_NOBODY = re.compile(
    r"(known[ _-]?)?(people|persons|faces|images|photos|pictures|data(set)?)", re.I
)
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


def _is_just(words: str, folder: Path) -> bool:
    return bool(re.fullmatch(f"(?:{words}){_SET}", folder.name, re.I))


def _subfolders(folder: Path, images: list[str]) -> dict[Path, list[str]]:
    """With their images, if those are most of the folder's."""
    below: dict[Path, list[str]] = {}
    for image in images:
        first, separator, _ = str(Path(image)).removeprefix(f"{folder}{os.sep}").partition(os.sep)
        if separator:
            below.setdefault(folder / first, []).append(image)
    return below if 2 * sum(map(len, below.values())) > len(images) else {}


def _part_of_split(found: dict[Path, list[str]]) -> Path | None:
    """A name alone is too little: "Val" may be a person, and "freight_train" a vehicle."""
    for folder, images in found.items():
        if not re.search(f"(?<![a-z])({_TRAINING})", folder.name, re.I):
            continue
        own, others = {sub.name for sub in _subfolders(folder, images)}, found.keys() - {folder}
        if _is_just(_TRAINING, folder) and (own or any(_is_just(_TESTING, f) for f in others)):
            return folder
        tested = (f for f in others if re.search(f"(?<![a-z])({_TESTING})", f.name, re.I))
        if any(own & {sub.name for sub in _subfolders(f, found[f])} for f in tested):
            return folder
    tests = (folder for folder in found if _is_just("test|testing|validation", folder))
    return next((folder for folder in tests if _subfolders(folder, found[folder])), None)


def _refuse_wrong_level(
    root: Path, found: dict[Path, list[str]], meant: Path | None = None
) -> None:
    """Subfolders that are the parts of a split, or a lone wrapper, are not labels."""
    if part := _part_of_split(found):
        raise InputError(
            f"{root}: {part.name!r} looks like a part of a split, not a label. "
            f"Give that folder itself: {part}"
        )
    (folder, images), *others = found.items()
    below = {} if others else _subfolders(folder, images)
    if len(below) > 1 or sum(map(len, below.values())) == len(images):
        _refuse_wrong_level(root, below, folder)
    elif meant or (not others and _NOBODY.fullmatch(folder.name)):
        raise InputError(
            f"{root}: its one subfolder seems to hold the labels, not to be one. "
            f"Give this folder: {meant or folder}\n"
            "If all of it is one label, put the images straight into a folder with that name."
        )


def read_label_folder(root: Path, label: str | None, pattern: str | None) -> dict[str, list[str]]:
    strays: list[str] = []
    loose: list[str] = []
    listed: dict[Path, list[str]] = {}
    for entry in list_folder(root):
        if is_folder(entry):
            listed[Path(entry)] = walk_images(entry.path, strays, (root.resolve(),))
        else:
            (loose if is_image(entry) else strays).append(entry.path)
    found = {folder: images for folder, images in listed.items() if images}
    paths = [image for images in found.values() for image in images]
    if not (paths or loose):
        raise InputError(
            f"{root}: expected one subfolder of images for each label, found no images."
        )
    if found and pattern is None:
        _refuse_wrong_level(root, found)
    refuse_masks(paths if found and pattern is None else loose + paths, root)
    note_strays(strays, [folder for folder in listed if folder not in found])
    if pattern is not None:
        return {"path": loose + paths} | columns_by_pattern(loose + paths, pattern, label)
    if not found:
        return {"path": loose, "label": names_as_labels(loose, root)}
    if loose:
        note(
            f"Passed over {counted(len(loose), 'image')} outside any label's folder: "
            f"{first_few(loose)}"
        )
    return {"path": paths, "label": [f.name for f, images in found.items() for _ in images]}
