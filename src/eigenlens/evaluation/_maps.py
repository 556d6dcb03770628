"""The rounds of the recipes that answer with maps, which are fitted and tested file by file."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from eigenlens._answer import Answer
from eigenlens._messages import InputError, counted, first_few, note, option, progress
from eigenlens._types import Array
from eigenlens.evaluation._plan import Plan, identical_files, join_sets, separated_by, sources_of
from eigenlens.evaluation._result import TRIAL
from eigenlens.evaluation._rounds import conclude, timed
from eigenlens.evaluation._splits import Split
from eigenlens.io._dataset import Dataset
from eigenlens.io._pictures import Pictures
from eigenlens.model._intake import Region, report
from eigenlens.model._model import Model
from eigenlens.ops.linalg._copies import merge_groups
from eigenlens.recipes._blueprint import Blueprint
from eigenlens.recipes._recipes import Pick
from eigenlens.tasks._identify import predict_files


def plan_by_file(
    training: Dataset | None,
    test: Dataset | None,
    split: Split,
    group: str | None,
    pool: Array,
    fewest: int,
    takes: Array | None = None,
) -> Plan:
    """Without a test set, the ``pool`` is split, and the others are shared among the rounds.

    ``takes`` has, for each picture of the pool, the position there of its first take.
    """
    data, n_given = (
        join_sets([own for own in (training, test) if own is not None]),
        len(training or ()),
    )
    every, copies = np.arange(len(data)), identical_files(data.paths)
    firsts = [copies, separated_by(data, group), pool if takes is None else pool[takes]]
    groups = merge_groups(len(data), [every, every, pool], firsts)
    test_sets, protocol = [every[n_given:]], "a separate test set"
    if test is None:
        parts = split.test_sets(np.zeros(len(pool), int), groups[pool]) if len(pool) > 1 else [pool]
        if (least := len(pool) - max(map(len, parts))) < fewest:
            raise InputError(
                f"Once some are held out, a round has {counted(least, 'picture')} to learn, and "
                f"needs {fewest}. Add more, or give a separate test set with {option('test')}."
            )
        others = np.setdiff1d(every, pool)
        test_sets = [np.r_[pool[own], others[i :: len(parts)]] for i, own in enumerate(parts)]
        protocol = f"{split}".replace("stratified ", "") + f", grouped by {group}" * bool(group)
    if len(crossing := n_given + np.flatnonzero(np.isin(copies[n_given:], copies[pool]))):
        count, names = (
            counted(len(crossing), "test image"),
            first_few(data.paths[crossing].tolist()),
        )
        note(f"Copies of training images flatter the result: {count}: {names}")
    return Plan(
        data,
        groups,
        pool,
        test_sets,
        every[:0],
        protocol,
        len(crossing),
        sources_of(training, test),
    )


type Judge = Callable[[int, Pictures, Answer], tuple[Any, ...]]
"""Gives a `TRIAL` for an answer, from the image's index and the image as its one picture."""


def _trials(
    plan: Plan, model: Model, images: Array, judge: Judge, skip_bad: bool
) -> Iterator[tuple[Any, ...]]:
    (pictures, owners), errors = plan.pictures[images].by_page(), []
    for index, answer in enumerate(predict_files(model, plan.data.paths[images].tolist())):
        try:
            if answer.label is None:
                raise InputError(answer.error or f"{answer.path}: has {answer.reason}.")
            yield judge(int(images[owners[index]]), pictures[[index]], answer)
        except InputError as error:
            errors.append(Region(None, fault="error", error=error))
    report(np.full(len(errors), ""), errors, skip_bad)


def run_rounds(
    plan: Plan, subject: Model | Blueprint, pick: Pick | None, judge: Judge, skip_bad: bool
) -> dict[str, Any]:
    """Test a fitted model, or one that is fitted in each round. Gives an `Evaluation`'s fields."""
    seconds: dict[str, float] = {}
    rows: list[tuple[Any, ...]] = []
    sizes = []
    for trained, tested in plan.rounds():
        if isinstance(subject, Model):
            model = subject
        else:
            pictures, labels = plan.pictures[trained], plan.data.labels[trained]
            with timed(seconds, "training"):
                model = subject.start(pictures, labels, pick)
                model.fit_rest(pictures, labels, skip_bad)
        with timed(seconds, "testing"):
            rows += _trials(plan, model, tested, judge, skip_bad)
        sizes.append(model.n_train_ or 0)
        progress(f"Evaluating {model.name}", len(sizes), len(plan.test_sets))
    seconds = {k: s / len(sizes) if k == "training" else s for k, s in seconds.items()}
    facts = {"trained": trained, "n_train": round(np.mean(sizes)), "seconds": seconds}
    facts["picked"] = [pick.recipe] if pick else ()
    return vars(conclude(model.name, plan, np.array(rows, TRIAL), model, **facts))
