"""Reads paths and labels from a folder."""

import os
import re
from pathlib import Path

from eigenlens._errors import InputError
from eigenlens._progress import counted, first_few, note
from eigenlens.io._file_names import columns_by_pattern, names_as_labels
from eigenlens.io._find import is_folder, is_image, list_folder, note_strays, walk_images
from eigenlens.io._masks import refuse_masks

_TRAINING, _TESTING = "train|training|gallery", "test|testing|val|valid|validation|dev|eval|probe"
_SET = r"(?:[ _.-]?(?:set|data|dataset|images|imgs|faces|split|dir|\d+))*"
_NOBODY = re.compile(
    r"(known[ _-]?)?(people|persons|faces|images|photos|pictures|data(set)?)", re.I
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
