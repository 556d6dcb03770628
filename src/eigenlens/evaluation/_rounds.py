"""Takes one recipe through the rounds of a plan."""

from collections import Counter
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np

from eigenlens._errors import InputError
from eigenlens._progress import first_few, note, progress
from eigenlens._types import Array
from eigenlens.evaluation._bench import Bench, timed
from eigenlens.evaluation._plan import Plan
from eigenlens.evaluation._result import Evaluation, OpenSet
from eigenlens.evaluation._splits import Split
from eigenlens.evaluation._words import words_for
from eigenlens.io._pictures import Pictures
from eigenlens.model._model import Model
from eigenlens.model.recipes._auto import Pick
from eigenlens.model.recipes._blueprint import Blueprint
from eigenlens.model.store._file import stored_bytes
from eigenlens.model.streams._reading import read_all

_PEOPLE_PER_STRANGER = 5
Benches = dict[str | None, Bench]
"""What has been read for one recipe, by `auto`'s pick."""


def try_strangers(
    bench: Bench, plan: Plan, model: Model, trained: Array, trials: Array
) -> OpenSet | None:
    """Strangers against known people: those given, or else a fifth of the people held out."""
    has_threshold, words = model.knows_strangers, words_for(model.names_people)
    if len(plan.strangers):
        return OpenSet(trials, bench.test(model, plan.strangers), "the folder given", has_threshold)
    labels, tested = plan.data.labels, trials["image"]
    people = np.unique(labels[trained])
    if len(people) < (2 if has_threshold else _PEOPLE_PER_STRANGER):
        return None
    if len(tested) < len(people):  # leave-one-out: its last round is too small to say anything
        if tested[0] in plan.pool:
            groups = plan.groups[plan.pool]
            split = Split(count=min(5, len(set(groups))))
            tested = split.test_sets(labels[plan.pool], groups)[0]
        trained = np.setdiff1d(plan.pool, tested)
    n_absent = max(len(people) // _PEOPLE_PER_STRANGER, 1)
    absent = set(np.random.default_rng(0).permutation(people)[:n_absent])
    is_absent = np.array([label in absent for label in labels])
    if is_absent[tested].all():
        return None
    try:
        smaller = bench.fit(trained[~is_absent[trained]])
        known = bench.test(smaller, tested[~is_absent[tested]])
        strangers = bench.test(smaller, np.flatnonzero(is_absent))
    except Exception as error:  # settings that suit all the people need not suit fewer
        cause = f"a fit without some of the {words.labels} failed: {error}"
        note(f"{words.others.capitalize()} were not tested, since {cause}")
        return None
    return OpenSet(
        known, strangers, f"{len(absent)} of the {words.labels}, held out", has_threshold
    )


def conclude(name: str, plan: Plan, trials: Array, model: Model, **facts: Any) -> Evaluation:
    if not len(trials):
        raise InputError("None of the test images can be read.")
    if len(plan.strangers) and not model.gallery:
        note(f"{name} keeps no gallery, so it is not tested on --strangers.")
    seen = np.array([guess is not None for guess in trials["guess"]])
    if unseen := sorted(set(plan.data.labels[trials["image"][seen & np.isinf(trials["rank"])]])):
        note(f"Tested without training images, and so counted as wrong: {first_few(unseen)}")
    commonest = Counter(plan.data.labels[trials["image"]]).most_common(1)[0][1]
    facts |= {"baseline": commonest / len(trials), "model_bytes": stored_bytes(model)}
    facts |= {
        "identifies": bool(model.gallery),
        "n_crossing": plan.n_crossing,
        "sources": plan.sources,
    }
    return Evaluation(name, plan.protocol, plan.data, plan.groups, trials, model, **facts)


def bench_for(
    blueprint: Blueprint, pick: Pick | None, plan: Plan, n_training: int, skip_bad: bool
) -> Bench:
    start = perf_counter()
    model = blueprint.start(Pictures.of(plan.data.paths[plan.pool]), pick)
    reading = read_all(model, plan.data, skip_bad, model.chain, n_training, plan.untested)
    return Bench(model, reading, perf_counter() - start)


def evaluate_recipe(
    blueprint: Blueprint, plan: Plan, skip_bad: bool, benches: Benches
) -> Evaluation:
    seconds: dict[str, float] = {}
    name, pictures, rounds, sizes = blueprint.draft().name, Pictures.of(plan.data.paths), [], []
    used: Benches = {}
    for trained, tested in plan.rounds():
        with timed(seconds, "training"):
            pick = blueprint.pick(pictures[trained], plan.data.labels[trained])
        if (picked := pick.recipe if pick else None) not in benches:
            benches[picked] = bench_for(blueprint, pick, plan, len(trained), skip_bad)
        used[picked] = bench = benches[picked]
        with timed(seconds, "training"):
            model = bench.fit(trained)
        with timed(seconds, "testing"):
            rounds.append(bench.test(model, tested))
        sizes.append(len(bench.reading.usable(trained)))
        progress(f"Evaluating {name}", len(rounds), len(plan.test_sets))
    seconds["training"] /= len(rounds)
    seconds["reading"] = sum(own.seconds for own in used.values())
    facts: dict[str, Any] = {
        "trained": bench.reading.usable(trained),
        "n_train": round(sum(sizes) / len(sizes)),
    }
    facts |= {"seconds": seconds, "picked": tuple(filter(None, used))}
    result = conclude(name, plan, np.concatenate(rounds), model, **facts)
    if result.identifies and len(rounds[-1]):
        return replace(
            result, open_set=try_strangers(bench, plan, model, result.trained, rounds[-1])
        )
    return result
