"""Reads paths and labels from a folder."""

import re
from pathlib import Path

from eigenlens._errors import InputError
from eigenlens._progress import counted, first_few, note
from eigenlens.io._file_names import columns_by_pattern, names_as_labels
from eigenlens.io._find import is_folder, is_image, list_folder, note_strays, walk_images

_PART = r"(?:.*[ _.-])?(?:{})(?:[ _.-]?(?:set|data|dataset|images|imgs|faces|split|dir|\d+))*"
_TRAINING = re.compile(_PART.format("train|training"), re.I)
_TESTING = re.compile(_PART.format("test|testing|val|valid|validation|dev|eval"), re.I)


def _is_nested(folder: Path, images: list[str]) -> bool:
    return all(Path(image).parent != folder for image in images)


def _refuse_wrong_level(
    root: Path, found: dict[Path, list[str]], meant: Path | None = None
) -> None:
    """Subfolders that are the parts of a split, or a lone wrapper, are not labels."""
    training = [folder for folder in found if _TRAINING.fullmatch(folder.name)]
    testing = [folder for folder in found if _TESTING.fullmatch(folder.name)]
    nested = [folder for folder in training + testing if _is_nested(folder, found[folder])]
    # Alone, "Val" may be a person and "train" a vehicle.
    if (training and testing) or any(
        not f.name.casefold().startswith(("val", "dev")) for f in nested
    ):
        part = (training or nested)[0]
        raise InputError(
            f"{root}: {part.name!r} looks like a part of a split, not a label. "
            f"Give that folder itself: {part}"
        )
    (folder, images), *others = found.items()
    if not others and _is_nested(folder, images):
        below: dict[Path, list[str]] = {}
        for image in images:
            below.setdefault(folder / Path(image).relative_to(folder).parts[0], []).append(image)
        _refuse_wrong_level(root, below, folder)
    elif meant:
        raise InputError(
            f"{root}: its one subfolder holds only more folders, so the labels seem to be "
            f"{first_few([repr(own.name) for own in found])}. Give their folder: {meant}\n"
            "If all of it is one label, move an image up into that label's own folder."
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
