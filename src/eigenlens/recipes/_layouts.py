"""Reads what a model is trained or tested on, also in the layouts of `defects` and `segments`."""

import os
from pathlib import Path

import numpy as np

from eigenlens._messages import InputError
from eigenlens.io._dataset import Data, Dataset, is_unlabelled, read_dataset
from eigenlens.io._file_names import are_one_series
from eigenlens.io._find import find_images, is_folder, list_folder, walk_images
from eigenlens.io._label_folder import refuse_masks
from eigenlens.io._masks import mask_layout, read_pairs
from eigenlens.io._pictures import Pictures
from eigenlens.recipes._blueprint import Blueprint
from eigenlens.recipes._recipes import HAS_MASKS, Pick


def _folder(source: Data) -> Path | None:
    return Path(source) if isinstance(source, str | os.PathLike) and Path(source).is_dir() else None


def own_part(source: Data, name: str) -> Path | None:
    """A part of a split set whose ``train`` holds just ``good``, or pictures and masks."""
    if not ((root := _folder(source)) and (root / "train").is_dir() and (root / name).is_dir()):
        return None
    inside = [entry.name for entry in list_folder(root / "train") if is_folder(entry)]
    is_split = inside == ["good"] or mask_layout(root / "train")
    return root / name if is_split and walk_images(root / name, []) else None


def _loose(folder: Path, label: str) -> Dataset:
    paths = np.array(find_images(folder), object)
    return Dataset(paths, np.full(len(paths), label), source=folder)


def read_test_set(source: Data, task: str | None) -> Dataset:
    """For `defects`, loose pictures take the name of their folder as their label."""
    if task == "segments" and not isinstance(source, Dataset):
        if not (folder := _folder(source)):
            raise InputError(f"{source}: expected a folder of pictures and their masks.")
        return read_pairs(folder)
    if task == "defects" and isinstance(source, str | os.PathLike) and is_unlabelled(source):
        return _loose(Path(source), Path(source).resolve().name)
    return read_dataset(source)


def read_for(source: Data, blueprint: Blueprint) -> tuple[Dataset, Pick | None]:
    """The training set, and the pick of `auto` if it took that to read it."""
    draft = blueprint.draft()
    if not (is_auto := draft.name == "auto") and not draft.task:
        return read_dataset(source), None
    folder = _folder(source := own_part(source, "train") or source)
    if draft.task == "segments" or (is_auto and folder and mask_layout(folder)):
        return read_test_set(source, "segments"), HAS_MASKS if is_auto else None
    if isinstance(source, str | os.PathLike) and is_unlabelled(source):
        paths, pick = walk_images(folder, []) if folder else [], None
        if is_auto and paths and are_one_series(paths):
            pick = blueprint.pick(Pictures.of(paths), np.zeros(len(paths)))
        if not is_auto or (pick and pick.recipe == "defects"):
            refuse_masks(paths, source)
            return _loose(Path(source), "good"), pick
    data = read_dataset(source)
    has_one_label = len(set(data.labels)) == 1
    return data, blueprint.pick(Pictures.of_dataset(data), data.labels) if has_one_label else None
