"""Which images an evaluation trains on and tests on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from eigenlens._errors import InputError
from eigenlens._files import PathLike, as_several
from eigenlens._progress import counted, first_few, note
from eigenlens._types import Array
from eigenlens.evaluation._duplicates import duplicate_groups, merge_groups
from eigenlens.evaluation._splits import Split
from eigenlens.io._dataset import Dataset, text_array
from eigenlens.io._find import find_images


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

    def rounds(self) -> Iterator[tuple[Array, Array]]:
        return ((np.setdiff1d(self.pool, tested), tested) for tested in self.test_sets)


def _join(parts: list[Dataset]) -> Dataset:
    names = dict.fromkeys(name for part in parts for name in part.columns)
    blanks = [text_array([""] * len(part)) for part in parts]
    pairs = list(zip(parts, blanks, strict=True))
    columns = {n: np.concatenate([p.columns.get(n, blank) for p, blank in pairs]) for n in names}
    return Dataset(
        np.concatenate([p.paths for p in parts]), np.concatenate([p.labels for p in parts]), columns
    )


def _first_alike(values: Array) -> Array:
    """For each item, the index of the first with its value. An empty value is like no other."""
    _, first, codes = np.unique(values, return_index=True, return_inverse=True)
    return np.where(values == "", np.arange(len(values)), first[codes])


def _crossing(groups: Array, pool: Array, tested: Array) -> Array:
    return np.asarray(tested[np.isin(groups[tested], groups[pool])])


def make_plans(
    training: Dataset | None,
    test: Dataset | None,
    splits: Sequence[Split],
    group: str | None,
    strangers: PathLike | None,
) -> list[Plan]:
    parts = [part for part in (training, test) if part is not None]
    n_pool, n_known = len(training or ()), sum(map(len, parts))
    if strangers is not None:
        paths = find_images(strangers)
        parts.append(Dataset(text_array(paths), text_array([""] * len(paths))))
    data = _join(parts)
    every, pool = np.arange(len(data)), np.arange(n_pool)
    people = every if group is None else _first_alike(data.column(group))
    copies = duplicate_groups(data.paths)
    groups = merge_groups(len(data), [every, every], [_first_alike(copies), people])
    if test is None:
        if n_copies := n_pool - len(np.unique(copies[pool])):
            note(
                f"Found {counted(n_copies, 'duplicate image')}; "
                "each stays on the side of its original."
            )
        grouped, crossing = f", grouped by {group}" * bool(group), every[:0]
        ways = [(s.test_sets(data.labels[pool], groups[pool]), f"{s}{grouped}") for s in splits]
    else:
        tested = every[n_pool:n_known]
        ways = [([tested], "a separate test set")]
        crossing = _crossing(copies, pool, tested)
        if len(crossing):
            pairs = [
                f"{data.paths[i]} = {data.paths[j]}"
                for i, j in zip(crossing, _first_alike(copies)[crossing], strict=True)
            ]
            note(
                f"Duplicates of training images flatter the result: "
                f"{counted(len(pairs), 'test image')}: {first_few(pairs)}"
            )
        if len(shared := _crossing(people, pool, tested)):
            note(
                f"A {group} of the training set is also in "
                f"{counted(len(shared), 'test image')}: {first_few(data.paths[shared].tolist())}"
            )
    sets = {"Data": training, "Test set": test}
    sources = {
        name: str(s.source or "given in Python") for name, s in sets.items() if s is not None
    }
    if strangers is not None:
        sources["Not enrolled"] = ", ".join(map(str, as_several(strangers)))
    plans = [
        Plan(data, groups, pool, test_sets, every[n_known:], protocol, len(crossing), sources)
        for test_sets, protocol in ways
    ]
    labels = data.labels
    for plan in plans if n_pool else ():
        if all(set(labels[tested]).isdisjoint(labels[rest]) for rest, tested in plan.rounds()):
            raise InputError(
                "Nothing can be tested: no test image has a label that is in training."
            )
    return plans
