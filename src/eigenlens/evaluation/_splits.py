"""Ways to divide one set into training and test images. A group is never divided."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from eigenlens._messages import InputError
from eigenlens._settings import check_choice, check_number, check_whole
from eigenlens._types import Array


@dataclass(frozen=True)
class Split:
    """How `evaluate` divides the data when it is given no test set.

    Parameters
    ----------
    kind : {"folds", "random", "first", "leave-one-out"}, default "folds"
        ``count`` stratified folds; ``count`` random stratified splits; the first ``count`` images
        of each label for training; or each image, or each group, tested in turn.
    count : int, default 5
    test_share : float, default 0.5
        The share of each label that a random split tests.
    seed : int, default 0

    Examples
    --------
    >>> import eigenlens as el
    >>> str(el.Split("random", 10))
    '10 random splits that test 50%'
    """

    kind: str = "folds"
    count: int = 5
    test_share: float = 0.5
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, ("folds", "random", "first", "leave-one-out"))
        check_whole(
            f"The count for {self.kind}", self.count, 2 if self.kind == "folds" else 1, 10**6
        )
        check_number("test_share", self.test_share, 0.99)
        check_whole("seed", self.seed, 0)

    def __str__(self) -> str:
        return {
            "folds": f"{self.count} stratified folds",
            "random": f"{self.count} random splits that test {self.test_share:.0%}",
            "first": f"the first {self.count} of each label against the rest",
        }.get(self.kind, self.kind)

    def test_sets(self, labels: Array, groups: Array) -> list[Array]:
        """The indices that each round tests. All others train."""
        members: dict[int, list[int]] = defaultdict(list)
        for index, group in enumerate(groups.tolist()):
            members[group].append(index)
        by_label: dict[Any, list[list[int]]] = defaultdict(list)
        for indices in members.values():
            by_label[Counter(labels[indices]).most_common(1)[0][0]].append(indices)
        if len(set(zip(labels, groups, strict=True))) == len(set(labels)):
            raise InputError(
                "Each label has only one distinct image or group, so none can be both learned and "
                "tested. Add a second of each, or give a separate test set with --test."
            )
        rng = np.random.default_rng(self.seed)
        if self.kind == "folds":
            rounds = _folds(list(by_label.values()), min(self.count, len(members)), rng)
        elif self.kind == "random":
            rounds = [
                _random_part(list(by_label.values()), self.test_share, rng)
                for _ in range(self.count)
            ]
        elif self.kind == "first":
            trained = {
                g for label in set(labels) for g in groups[labels == label][: self.count].tolist()
            }
            rounds = [
                [i for group, indices in members.items() if group not in trained for i in indices]
            ]
        else:
            rounds = list(members.values())
        if self.kind == "folds" and self.count > len(members):
            raise InputError(
                f"{self} need as many distinct images or groups; there are {len(members)}."
            )
        if not all(0 < len(tested) < len(labels) for tested in rounds):
            raise InputError(f"There are too few distinct images or groups for {self}.")
        return [np.sort(tested) for tested in rounds]


def _folds(strata: list[list[list[int]]], count: int, rng: np.random.Generator) -> list[list[int]]:
    """Each group goes, largest first, to the fold that has least of its label."""
    folds: list[list[int]] = [[] for _ in range(count)]
    for groups in strata:
        filled = [0] * count
        for group in sorted(
            (groups[i] for i in rng.permutation(len(groups))), key=len, reverse=True
        ):
            fold = min(range(count), key=lambda f: (filled[f], len(folds[f])))
            filled[fold] += len(group)
            folds[fold] += group
    return folds


def _random_part(
    strata: list[list[list[int]]], share: float, rng: np.random.Generator
) -> list[int]:
    tested: list[int] = []
    for groups in strata:
        wanted = min(max(round(share * len(groups)), 1), len(groups) - 1)
        tested += [index for i in rng.permutation(len(groups))[:wanted] for index in groups[i]]
    return tested
