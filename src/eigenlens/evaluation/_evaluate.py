"""Evaluates recipes and saved models."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from eigenlens._files import PathLike, as_several
from eigenlens._messages import InputError, SettingError, counted, distinct_names, first_few, note
from eigenlens._paths import Shortened, place_of
from eigenlens._settings import check_list
from eigenlens._types import Array
from eigenlens.evaluation._plan import Plan, copies_in, make_plans
from eigenlens.evaluation._result import Evaluation
from eigenlens.evaluation._rounds import (
    Bench,
    Benches,
    bench_for,
    conclude,
    evaluate_recipe,
    timed,
    try_strangers,
)
from eigenlens.evaluation._splits import Split
from eigenlens.faces._finder import recalling_faces
from eigenlens.io._dataset import Data, read_dataset
from eigenlens.io._pictures import Pictures
from eigenlens.model._fit import HELD_BYTES, read_all
from eigenlens.model._model import Model
from eigenlens.model._settings import apply_settings
from eigenlens.model._structure import all_steps
from eigenlens.recipes._blueprint import Blueprint
from eigenlens.recipes._recipes import AutoModel

MOST_VALUES = 1000


def _share_settings(drafts: Sequence[Model], settings: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Each recipe's settings. In a comparison, one goes to the recipes that have its parameter."""
    shares = []
    for model in drafts:
        known = {f"{key}.{p}" for key, step in all_steps(model) for p in step.get_params()}
        takes_all = isinstance(model, AutoModel) or len(drafts) == 1
        shares.append({key: value for key, value in settings.items() if takes_all or key in known})
        if not isinstance(model, AutoModel):
            apply_settings(model, shares[-1])
    if unused := [key for key in settings if not any(key in share for share in shares)]:
        raise SettingError(f"None of these recipes has the parameter {first_few(unused)}.")
    return shares


def _variants(
    drafts: Sequence[Model], settings: Mapping[str, Any], sweep: Mapping[str, Sequence[Any]]
) -> list[list[tuple[dict[str, Any], dict[str, Any]]]]:
    """For each recipe and each value that applies to it: all its settings, and the swept one."""
    if len(sweep) > 1:
        raise SettingError(
            f"Only one parameter can have several values, got {first_few([*sweep])}."
        )
    steps: list[dict[str, Any]] = [{}]
    for key, values in sweep.items():
        check_list(f"The sweep of {key}", values, MOST_VALUES)
        plain = (value.item() if isinstance(value, np.generic) else value for value in values)
        steps = list({repr(value): {key: value} for value in plain}.values())
    shares = [_share_settings(drafts, {**settings, **step}) for step in steps]
    variants = []
    for index in range(len(drafts)):
        pairs = [(share[index], step) for share, step in zip(shares, steps, strict=True)]
        variants.append(pairs if sweep.keys() <= pairs[0][0].keys() else [(pairs[0][0], {})])
    return variants


class _FirstReadings:
    """Reads the set once for each recipe before it is divided, so that all share the copies found.

    What fits in memory is kept for the first rounds.
    """

    def __init__(self, blueprints: list[list[Blueprint]], skip_bad: bool) -> None:
        self._blueprints, self._skip_bad = blueprints, skip_bad
        self._kept: dict[int, Benches] = {}

    def _read(self, blueprints: list[Blueprint], plan: Plan) -> tuple[str | None, Bench]:
        trained, first = next(plan.rounds())[0], blueprints[0]
        try:
            pick = first.pick(Pictures.of(plan.data.paths[trained]), plan.data.labels[trained])
            bench = bench_for(first, pick, plan, len(trained), self._skip_bad)
        except InputError:
            if len(blueprints) == 1:
                raise
            return self._read(blueprints[-1:], plan)  # a sweep may start at a value that fails
        return pick.recipe if pick else None, bench

    def find_copies(self, plan: Plan) -> Array:
        self._untested, pairs, room = plan.untested, [], float(HELD_BYTES)
        for index, blueprints in enumerate(self._blueprints):
            picked, bench = self._read(blueprints, plan)
            pairs.append(copies_in(bench.reading))
            if (size := bench.reading.stream.held_bytes) <= room or not self._kept:
                self._kept[index], room = {picked: bench}, room - size
        return np.hstack(pairs)

    def take(self, index: int, plan: Plan) -> Benches:
        """Nothing if a label chose the face of an image that this plan tests."""
        benches = self._kept.pop(index, {})
        return benches if np.isin(self._untested, plan.untested).all() else {}


@recalling_faces()
def evaluate(
    data: Data,
    recipes: Sequence[str | Pipeline] = ("auto",),
    *,
    test: Data | None = None,
    split: Split | Sequence[Split] | None = None,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    group: str | None = None,
    by: Sequence[str] = (),
    strangers: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    detect: bool | None = None,
    skip_bad: bool = False,
    device: str | None = None,
) -> list[Evaluation]:
    """Train and test recipes on the same divisions of labelled image files.

    Whatever learns from labels or from other images is fitted inside each round. Duplicates, and
    images that are near-copies to any of the recipes, stay on one side, and are reported if they
    cross a given test set.

    Parameters
    ----------
    data, settings, detect, skip_bad, device
        As for `train`.
    recipes : list of str or Pipeline, default ["auto"]
        Names, or your own pipelines, of which clones are fitted.
    test : path, Dataset or DataFrame, optional
        Train on all of ``data``, and test on this.
    split : Split or list of Split, optional
        Without ``test``, how to divide ``data``. The default is 5 stratified folds. Several, which
        may differ only in their counts, are each evaluated.
    sweep : dict, optional
        One ``"step.param"`` with a list of values, each of which is evaluated.
    group : str, optional
        A column of the label file. Images that share a value stay on one side.
    by : list of str, optional
        Columns to report each value of. The default is every column with at most 30 values.
    strangers : path, optional
        A folder of people who are not enrolled. By default a fifth of the people are held out.

    Returns
    -------
    list of Evaluation
        One for each recipe, split and value. Each one's ``varied`` says which. A combination that
        cannot be fitted, such as more components than images, is left out with a note.

    Examples
    --------
    >>> import eigenlens as el
    >>> [result.n_test for result in el.evaluate(sample_folder / "train", ["lbph", "texture"])]
    [24, 24]
    """
    recipes = [recipes] if isinstance(recipes, str | Pipeline) else recipes
    if test is not None and split is not None:
        raise SettingError("Give a test set or a way to split the data, not both.")
    splits = (
        [split or Split()]
        if split is None or isinstance(split, Split)
        else list(dict.fromkeys(split))
    )
    if len({replace(s, count=2) for s in splits}) != 1:
        raise SettingError("Give one or more splits that differ only in their counts.")
    drafts = [Blueprint(recipe, detect=detect).draft() for recipe in recipes]
    variants = _variants(drafts, settings or {}, sweep or {})
    training, testing = read_dataset(data), None if test is None else read_dataset(test)
    for column in (by := as_several(by)):
        (testing or training).column(column)
    blueprints = [
        [Blueprint(recipe, changes, detect, device) for changes, _ in own]
        for recipe, own in zip(recipes, variants, strict=True)
    ]
    readings = _FirstReadings(blueprints, skip_bad)
    plans = make_plans(training, testing, splits, group, strangers, readings.find_copies)
    results: list[Evaluation] = []
    for index, name in enumerate(distinct_names([draft.name for draft in drafts])):
        own = variants[index]
        failures: list[str] = []
        for way, plan in zip(splits, plans, strict=True):
            benches = readings.take(index, plan)
            for blueprint, (_, swept) in zip(blueprints[index], own, strict=True):
                varied = ({way.kind: way.count} if len(splits) > 1 else {}) | swept
                benches = {k: b for k, old in benches.items() if (b := old.with_settings(swept))}
                try:
                    result = evaluate_recipe(blueprint, plan, skip_bad, benches)
                except InputError as error:
                    failures.append(str(error))
                    if len(failures) == len(splits) * len(own):
                        raise
                    place = ", ".join(f"{key} {value}" for key, value in varied.items())
                    note(f"Left out {name} at {place}: {error}")
                else:
                    results.append(replace(result, recipe=name, columns=by, varied=varied))
    return results


def _among(paths: Array, sources: Sequence[str]) -> list[str]:
    known = {s.place if isinstance(s, Shortened) else place_of(s) for s in sources}
    return [path for path in paths if place_of(path) in known]


def evaluate_model(
    model: Pipeline,
    data: Data,
    *,
    group: str | None = None,
    by: Sequence[str] = (),
    strangers: PathLike | None = None,
    skip_bad: bool = False,
) -> Evaluation:
    """Test a fitted model on labelled image files. The other parameters are those of `evaluate`.

    Examples
    --------
    >>> import eigenlens as el
    >>> model = el.train(sample_folder / "train", "texture")
    >>> el.evaluate_model(model, sample_folder / "test").n_test
    24
    """
    model, testing = Model.of(model), read_dataset(data)
    for column in (by := as_several(by)):
        testing.column(column)
    plan = make_plans(None, testing, [Split()], group, strangers)[0]
    seconds: dict[str, float] = {}
    with timed(seconds, "reading"):
        bench = Bench(model, read_all(model, plan.data, skip_bad))
    with timed(seconds, "testing"):
        trials = bench.test(model, plan.test_sets[0])
    count, open_set = model.facts.get("training images", ""), None
    n_train = int(count) if count.isdecimal() else None
    if not model.gallery:
        note("This model keeps no list of its training images. Be sure that these are others.")
    else:
        n_train = len(model.gallery.sources_)
        if enrolled := _among(testing.paths, model.gallery.sources_):
            note(
                f"Enrolled photos flatter the result: "
                f"{counted(len(enrolled), 'test image')}: {first_few(enrolled)}"
            )
        if len(plan.strangers):
            open_set = try_strangers(bench, plan, model, plan.pool, trials)
    facts = {"trained": plan.pool, "n_train": n_train, "seconds": seconds, "open_set": open_set}
    return conclude(model.name, plan, trials, model, columns=by, **facts)
