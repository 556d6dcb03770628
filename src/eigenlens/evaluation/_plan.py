"""Which images an evaluation trains on and tests on."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from eigenlens._files import PathLike, as_several
from eigenlens._machine import map_parallel
from eigenlens._messages import InputError, counted, first_few, note
from eigenlens._types import Array, Size
from eigenlens.evaluation._splits import Split
from eigenlens.io._dataset import Dataset, text_array
from eigenlens.io._find import find_images
from eigenlens.io._pictures import Pictures
from eigenlens.io._read import read_image
from eigenlens.model._fit import Reading
from eigenlens.model._stream import join
from eigenlens.ops.linalg._copies import (
    FEWEST_FEATURES,
    THUMBNAIL_SIDE,
    Neighbourhoods,
    detail,
    duplicate_groups,
    merge_groups,
    sketch,
    thumbnail,
)

_DECODED: dict[object, Size] = {thumbnail: (6 * THUMBNAIL_SIDE,) * 2, detail: (256, 256)}
_TOLERANCE = 0.02  # distance between thumbnails of unit length; a second JPEG save gives 0.01


def _small_forms(describe: Callable[[Array], Array], pictures: Pictures) -> Array:
    def of_picture(index: int) -> Array:
        try:
            return describe(read_image(pictures.source(index), shrink_to=_DECODED[describe]))
        except InputError:  # it is reported when it is read for the model
            return describe(np.zeros((THUMBNAIL_SIDE,) * 2, np.uint8))

    return np.stack(map_parallel(of_picture, range(len(pictures))))


def small_forms(paths: Array, describe: Callable[[Array], Array]) -> Array:
    """Each file's `thumbnail` or `detail`, by which its copies are known."""
    batches = Pictures.of(paths).in_batches("Looking for duplicates", _small_forms, describe, 256)
    return np.asarray(join(batches, len(paths)))


def duplicates_among(paths: Array) -> Array:
    """A group number for each file; duplicates of one picture share theirs."""
    return duplicate_groups(small_forms(paths, thumbnail), _TOLERANCE)


def _sketches(samples: Any) -> Any:
    """Pictures of several sizes come as a list, and cannot be compared."""
    return sketch(samples) if isinstance(samples, np.ndarray) else [np.empty(0)] * len(samples)


def copies_in(reading: Reading) -> Array:
    """Pairs of images, of shape (2, n), that are the same to the first step that learns."""
    images = np.flatnonzero(reading.has_crop)
    sketches = join(reading.stream.then(_sketches).batches("Looking for copies"), len(images))
    if isinstance(sketches, list) or sketches.shape[1] < FEWEST_FEATURES:
        return np.empty((2, 0), int)
    codes = np.unique_inverse(reading.labels[images])[1]
    first, second = links = Neighbourhoods.of(sketches, codes).links()
    # A label whose pictures are all the same to the model, as blank pages are, is that by nature.
    kinds = np.unique(np.c_[codes, merge_groups(len(codes), [first], [second])], axis=0)[:, 0]
    return np.asarray(images[links[:, np.bincount(kinds)[codes[first]] > 1]])


@dataclass(frozen=True)
class Plan:
    data: Dataset  # the training set, the test set and the strangers, end to end
    groups: Array
    pool: Array  # the images that train whenever they are not tested
    test_sets: list[Array]
    strangers: Array
    protocol: str
    n_crossing: int
    sources: dict[str, str]  # where each part was read from

    @cached_property
    def pictures(self) -> Pictures:
        return Pictures.of_dataset(self.data)

    def rounds(self) -> Iterator[tuple[Array, Array]]:
        return ((np.setdiff1d(self.pool, tested), tested) for tested in self.test_sets)

    @property
    def untested(self) -> Array:
        return np.setdiff1d(self.pool, np.concatenate(self.test_sets))


def join_sets(parts: list[Dataset]) -> Dataset:
    names = dict.fromkeys(name for part in parts for name in part.columns)
    blanks = [text_array([""] * len(part)) for part in parts]
    pairs = list(zip(parts, blanks, strict=True))
    columns = {n: np.concatenate([p.columns.get(n, blank) for p, blank in pairs]) for n in names}
    paths = np.concatenate([part.paths for part in parts])
    return Dataset(paths, np.concatenate([part.labels for part in parts]), columns)


def _first_alike(values: Array) -> Array:
    """For each item, the index of the first with its value. An empty value is like no other."""
    _, first, codes = np.unique(values, return_index=True, return_inverse=True)
    return np.where(values == "", np.arange(len(values)), first[codes])


def separated_by(data: Dataset, column: str | None) -> Array:
    return np.arange(len(data)) if column is None else _first_alike(data.column(column))


def identical_files(paths: Array) -> Array:
    """For each file, the first with its bytes. Good parts look too alike for `duplicates_among`."""

    def digest(path: str) -> str:
        with suppress(OSError), Path(path).open("rb") as file:  # reading it will report it
            return hashlib.file_digest(file, "sha256").hexdigest()
        return ""

    return _first_alike(text_array(map_parallel(digest, paths.tolist())))


def sources_of(training: Dataset | None, test: Dataset | None) -> dict[str, str]:
    sets = {"Data": training, "Test set": test}
    return {name: str(s.source or "given in Python") for name, s in sets.items() if s is not None}


def _crossing(groups: Array, pool: Array, tested: Array) -> Array:
    return np.asarray(tested[np.isin(groups[tested], groups[pool])])


def _name_copies(paths: Array, copies: Array, chosen: Array) -> str:
    pairs = zip(paths[chosen], paths[_first_alike(copies)[chosen]], strict=True)
    return first_few([f"{copy} = {original}" for copy, original in pairs])


def make_plans(
    training: Dataset | None,
    test: Dataset | None,
    splits: Sequence[Split],
    group: str | None,
    strangers: PathLike | None,
    find_copies: Callable[[Plan], Array] | None = None,
) -> list[Plan]:
    """``find_copies`` gives more pairs of copies, from a first plan that knows only duplicates."""
    parts = [part for part in (training, test) if part is not None]
    n_pool, n_known = len(training or ()), sum(map(len, parts))
    sources = sources_of(training, test)
    if strangers is not None:
        paths = find_images(strangers)
        nobody = type(parts[0].labels[0])()  # never compared, but of the labels' own type
        parts.append(Dataset(text_array(paths), text_array([nobody] * len(paths))))
        sources["Not trained on"] = ", ".join(map(str, as_several(strangers)))
    data = join_sets(parts)
    every, labels = np.arange(len(data)), data.labels
    pool, tested, unknown = np.split(every, [n_pool, n_known])
    people = separated_by(data, group)

    def plan_for(split: Split, copies: Array) -> Plan:
        groups = merge_groups(len(data), [every, every], [_first_alike(copies), people])
        test_sets, protocol = [tested], "a separate test set"
        if test is None:
            test_sets = split.test_sets(labels[pool], groups[pool])
            protocol = f"{split}" + f", grouped by {group}" * bool(group)
        n_crossing = len(_crossing(copies, pool, tested))
        plan = Plan(data, groups, pool, test_sets, unknown, protocol, n_crossing, sources)
        if n_pool and all(set(labels[a]).isdisjoint(labels[b]) for a, b in plan.rounds()):
            raise InputError(
                "Nothing can be tested: no test image has a label that is in training."
            )
        return plan

    copies = duplicates_among(data.paths)
    if find_copies:
        first, second = find_copies(plan_for(splits[0], copies))
        copies = merge_groups(len(data), [every, first], [_first_alike(copies), second])
    repeats = pool[_first_alike(copies)[pool] != pool]
    # The faces of a group photo also stay on one side, but are no duplicates.
    is_other_face = (_first_alike(data.paths) != every) & data.boxes.astype(bool)
    if test is None and len(repeats := repeats[~is_other_face[repeats]]):
        note(
            f"Found {counted(len(repeats), 'duplicate image')}, exact or near; each stays on the "
            f"side of its original: {_name_copies(data.paths, copies, repeats)}"
        )
    if len(crossing := _crossing(copies, pool, tested)):
        note(
            "Duplicates of training images, exact or near, flatter the result: "
            f"{counted(len(crossing), 'test image')}: {_name_copies(data.paths, copies, crossing)}"
        )
    if len(shared := _crossing(people, pool, tested)):
        note(
            f"A {group} of the training set is also in "
            f"{counted(len(shared), 'test image')}: {first_few(data.paths[shared].tolist())}"
        )
    return [plan_for(split, copies) for split in splits]
