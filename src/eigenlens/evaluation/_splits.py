"""Ways to divide one set into training and test images. A group is never divided."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from eigenlens._messages import InputError, option
from eigenlens._settings import check_choice, check_number, check_whole
from eigenlens._types import Array

Strata = list[list[list[int]]]
"""For each label, its groups; for each group, the indices of its images."""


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
        fewest = 2 if self.kind == "folds" else 1
        check_whole(f"The count for {self.kind}", self.count, fewest, 10**6)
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
        if len(set(zip(labels, groups, strict=True))) == len(set(labels)):
            raise InputError(
                "Each label has only one distinct image or group, so none can be both learned and "
                f"tested. Add a second of each, or give a separate test set with {option('test')}."
            )
        members, by_label = defaultdict(list), defaultdict(list)
        for index, group in enumerate(groups.tolist()):
            members[group].append(index)
        for indices in members.values():
            by_label[Counter(labels[indices]).most_common(1)[0][0]].append(indices)
        strata, rng = list(by_label.values()), np.random.default_rng(self.seed)
        if self.kind == "folds":
            if self.count > (n := len(members)):
                raise InputError(f"{self} need as many distinct images or groups; there are {n}.")
            rounds = _folds(strata, self.count, rng)
        elif self.kind == "random":
            rounds = [_random_part(strata, self.test_share, rng) for _ in range(self.count)]
        elif self.kind == "first":
            trained = np.concatenate([groups[labels == name][: self.count] for name in set(labels)])
            rounds = [np.flatnonzero(~np.isin(groups, trained)).tolist()]
        else:
            rounds = list(members.values())
        if not all(0 < len(tested) < len(labels) for tested in rounds):
            raise InputError(f"There are too few distinct images or groups for {self}.")
        return [np.sort(tested) for tested in rounds]


def _folds(strata: Strata, count: int, rng: np.random.Generator) -> list[list[int]]:
    """Each group goes, largest first, to the fold that has least of its label."""
    folds: list[list[int]] = [[] for _ in range(count)]
    for groups in strata:
        filled, shuffled = [0] * count, [groups[i] for i in rng.permutation(len(groups))]
        for group in sorted(shuffled, key=len, reverse=True):
            fold = min(range(count), key=lambda f: (filled[f], len(folds[f])))
            filled[fold] += len(group)
            folds[fold] += group
    return folds


def _random_part(strata: Strata, share: float, rng: np.random.Generator) -> list[int]:
    tested: list[int] = []
    for groups in strata:
        wanted = min(max(round(share * len(groups)), 1), len(groups) - 1)
        tested += [index for i in rng.permutation(len(groups))[:wanted] for index in groups[i]]
    return tested
