"""Takes one recipe through the rounds of a plan."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from eigenlens._messages import InputError, first_few, note, option, progress
from eigenlens._types import Array
from eigenlens.evaluation._plan import Plan
from eigenlens.evaluation._result import TRIAL, Evaluation, OpenSet, words_for
from eigenlens.evaluation._splits import Split
from eigenlens.faces._crop import labels_are_people
from eigenlens.model._fit import Reading, read_all
from eigenlens.model._model import Model
from eigenlens.model._stream import Crops, Stream
from eigenlens.recipes._blueprint import Blueprint, apply_settings
from eigenlens.recipes._recipes import Pick
from eigenlens.steps.heads._base import Classifier
from eigenlens.store._file import stored_bytes


@contextmanager
def timed(seconds: dict[str, float], key: str) -> Iterator[None]:
    start = perf_counter()
    yield
    seconds[key] = seconds.get(key, 0) + perf_counter() - start


def _decide(head: Classifier, features: Any) -> Array:
    """Each class's raw score, then the best class's reported score and whether it is named."""
    decision = head.decide(features)
    return np.column_stack([decision.raw_scores, decision.scores.max(1), decision.named])


@dataclass(frozen=True)
class Bench:
    """``model`` has its first steps fitted. Every fit takes a copy of it."""

    model: Model
    reading: Reading
    seconds: float = 0  # that the reading took
    chosen: Sequence[int] = ()  # the images in which the label could choose the region

    def with_settings(self, settings: Mapping[str, Any]) -> Bench | None:
        """On the same reading; None if a setting may be for a step that has read already."""
        later = dict(self.model.chain[self.reading.n_steps :])
        if any(key.partition(".")[0] not in later for key in settings):
            return None
        apply_settings(model := deepcopy(self.model), settings)
        return replace(self, model=model)

    def fit(self, images: Array) -> Model:
        model = deepcopy(self.model)
        self.reading.fit(model.chain, images)
        return model

    def features(self, model: Model, images: Array, then: Any) -> Iterator[tuple[Array, Array]]:
        """Batches of places in ``images``, with what ``then`` makes of their features."""
        # Where the crop depends on the head, it cannot be read once for all rounds.
        is_refitted = model is not self.model
        again = self.reading.has_box[images] & (is_refitted and model.crops_depend_on_head)
        held = self.reading.has_crop[images] & ~again
        crops = Crops(self.reading.pictures[images[again]], model.intake(answering=True))
        streams = self.reading.describe(model, images[held]), Stream(crops, (model.describe,))
        for rows, stream in zip(map(np.flatnonzero, (held, again)), streams, strict=True):
            for batch in stream.then(then).batches("Testing") if len(rows) else ():
                yield rows[: len(batch)], batch
                rows = rows[len(batch) :]

    def test(self, model: Model, images: Array) -> Array:
        """A `TRIAL` for each image that could be read."""
        images = images[self.reading.faults[images] != "error"]
        trials = np.zeros(len(images), TRIAL)
        trials[:] = (0, None, np.inf, -np.inf, 0, False)
        labels, names = self.reading.labels, model.head.classes_
        trials["image"], names = images, names.astype(str) if isinstance(labels[0], str) else names
        code_of = {name: code for code, name in enumerate(names.tolist())}
        for here, batch in self.features(model, images, partial(_decide, model.head)):
            scores, sound = batch[:, :-2], self.reading.faults[images[here]] == ""
            truth = np.array([code_of.get(t, -1) for t in labels[images[here]]])
            own = scores[np.arange(len(batch)), truth][:, None]
            ahead = (scores > own) | ((scores == own) & (np.arange(len(names)) < truth[:, None]))
            trials["guess"][here] = names[scores.argmax(1)].tolist()
            trials["rank"][here] = np.where(truth >= 0, ahead.sum(1) + 1, np.inf)
            trials["lead"][here] = np.where(truth >= 0, scores.max(1) - own[:, 0], 0)
            trials["score"][here] = np.where(sound, batch[:, -2], -np.inf)
            trials["named"][here] = sound & (batch[:, -1] > 0)
        return trials


_PEOPLE_PER_STRANGER = 5
Benches = dict[str | None, Bench]
"""What has been read for one recipe, by `auto`'s pick."""


def try_strangers(
    bench: Bench, plan: Plan, model: Model, trained: Array, trials: Array
) -> OpenSet | None:
    """Strangers against known people: those given, or else a fifth of the people held out."""
    has_threshold, words = model.answers_unknown, words_for(labels_are_people(model))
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
    source = f"{len(absent)} of the {words.labels}, held out"
    return OpenSet(known, strangers, source, has_threshold)


def conclude(name: str, plan: Plan, trials: Array, model: Model, **facts: Any) -> Evaluation:
    if not len(trials):
        raise InputError("None of the test images can be read.")
    if len(plan.strangers) and not (model.gallery or model.answers_unknown):
        note(f"{name} gives every picture a label, so it is not tested on {option('strangers')}.")
    seen = np.array([guess is not None for guess in trials["guess"]])
    if unseen := sorted(set(plan.data.labels[trials["image"][seen & np.isinf(trials["rank"])]])):
        note(f"Tested without training images, and so counted as wrong: {first_few(unseen)}")
    commonest = Counter(plan.data.labels[trials["image"]]).most_common(1)[0][1]
    facts |= {"baseline": commonest / len(trials), "model_bytes": stored_bytes(model)}
    return Evaluation(name, plan, trials, model, identifies=bool(model.gallery), **facts)


def bench_for(
    blueprint: Blueprint, pick: Pick | None, plan: Plan, n_training: int, skip_bad: bool
) -> Bench:
    start = perf_counter()
    model = blueprint.start(plan.pictures[plan.pool], plan.data.labels[plan.pool], pick)
    to_fit = model.chain, n_training, plan.untested, plan.pool
    reading = read_all(model, plan.pictures, plan.data.labels, skip_bad, *to_fit)
    return Bench(model, reading, perf_counter() - start, plan.untested.tolist())


def evaluate_recipe(
    blueprint: Blueprint, plan: Plan, skip_bad: bool, benches: Benches
) -> Evaluation:
    seconds: dict[str, float] = {}
    name, pictures, rounds, sizes = blueprint.draft().name, plan.pictures, [], []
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
    if (result.identifies or (model.answers_unknown and len(plan.strangers))) and len(rounds[-1]):
        open_set = try_strangers(bench, plan, model, result.trained, rounds[-1])
        if open_set and open_set.has_threshold:  # such scores mean the same in every round
            open_set = replace(open_set, known=result.trials)
        return replace(result, open_set=open_set)
    return result
