"""Evaluates recipes and saved models."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from eigenlens._files import PathLike, Shortened, as_several, place_of
from eigenlens._messages import (
    InputError,
    SettingError,
    counted,
    distinct_names,
    first_few,
    note,
    option,
)
from eigenlens._settings import check_list
from eigenlens._types import Array
from eigenlens.evaluation._defects import evaluate_defects, plan_defects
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
from eigenlens.evaluation._segments import evaluate_segments, plan_segments
from eigenlens.evaluation._splits import Split
from eigenlens.io._dataset import Data
from eigenlens.model._fit import HELD_BYTES, read_all
from eigenlens.model._intake import caching_searches
from eigenlens.model._model import Model
from eigenlens.model._structure import all_steps
from eigenlens.recipes._blueprint import Blueprint, apply_settings
from eigenlens.recipes._layouts import own_part, read_for, read_test_set
from eigenlens.recipes._recipes import MAPS, AutoModel, Pick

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


def _swept_values(sweep: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    """Each distinct value as a setting, or one empty setting if nothing is swept."""
    if len(sweep) > 1:
        raise SettingError(
            f"Only one parameter can have several values, got {first_few([*sweep])}."
        )
    for key, values in sweep.items():
        check_list(f"The sweep of {key}", values, MOST_VALUES)
        plain = (value.item() if isinstance(value, np.generic) else value for value in values)
        return list({repr(value): {key: value} for value in plain}.values())
    return [{}]


@dataclass
class _Contender:
    """One recipe of a comparison."""

    name: str
    variants: list[tuple[Blueprint, dict[str, Any]]]  # each with its swept value, if it has one
    skip_bad: bool
    benches: Benches = field(default_factory=dict)  # read before the set was divided

    def read(self, plan: Plan) -> Benches:
        trained = next(plan.rounds())[0]

        def read_for(blueprint: Blueprint) -> Benches:
            pick = blueprint.pick(plan.pictures[trained], plan.data.labels[trained])
            bench = bench_for(blueprint, pick, plan, len(trained), self.skip_bad)
            return {pick.recipe if pick else None: bench}

        if len(self.variants) > 1:
            with suppress(InputError):  # a sweep may start at a value that fails
                return read_for(self.variants[0][0])
        return read_for(self.variants[-1][0])

    def results(
        self,
        splits: Sequence[Split],
        plans: Sequence[Plan],
        run: Callable[..., Evaluation] | None = None,
    ) -> Iterator[Evaluation]:
        """A combination that fails is left out with a note, unless all do."""
        n_failures = 0
        for split, plan in zip(splits, plans, strict=True):
            benches, self.benches = self.benches, {}
            # Not those in which a label chose the face of an image that this plan tests.
            benches = {k: b for k, b in benches.items() if np.isin(b.chosen, plan.untested).all()}
            for blueprint, swept in self.variants:
                varied = ({split.kind: split.count} if len(splits) > 1 else {}) | swept
                benches = {k: b for k, old in benches.items() if (b := old.with_settings(swept))}
                try:
                    result = (run or partial(evaluate_recipe, benches=benches))(
                        blueprint, plan, self.skip_bad
                    )
                except InputError as error:
                    if (n_failures := n_failures + 1) == len(splits) * len(self.variants):
                        raise
                    place = ", ".join(f"{key} {value}" for key, value in varied.items())
                    note(f"Left out {self.name} at {place}: {error}")
                else:
                    yield replace(result, recipe=self.name, varied=varied)


def _check_options(task: str | None, strangers: PathLike | None, masks: PathLike | None) -> None:
    if task and strangers is not None:
        raise SettingError(f"{task!r} has no strangers. Put all test pictures in the test set.")
    if masks is not None and task != "defects":
        raise SettingError(f"Only the recipe 'defects' is evaluated with {option('masks')}.")


def _own_masks(data: Data, task: str) -> PathLike | None:
    return own_part(data, "ground_truth") if task == "defects" else None


def _for_maps(
    task: str, pick: Pick | None, masks: PathLike | None
) -> tuple[Callable[..., Plan], Callable[..., Evaluation]]:
    """How to plan, and how to take a model or a blueprint through a plan."""
    if task == "defects":
        return plan_defects, partial(evaluate_defects, pick=pick, folder=masks)
    return plan_segments, partial(evaluate_segments, pick=pick)


def _find_copies(contenders: list[_Contender], plan: Plan) -> Array:
    """Each recipe reads the set before it is divided, so that all share the copies that any finds.

    What fits in memory is kept for the first rounds.
    """
    pairs, room = [], float(HELD_BYTES)
    for contender in contenders:
        (bench,) = (benches := contender.read(plan)).values()
        pairs.append(copies_in(bench.reading))
        if (size := bench.reading.stream.held_bytes) <= room or contender is contenders[0]:
            contender.benches, room = benches, room - size
    return np.hstack(pairs)


@caching_searches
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
    masks: PathLike | None = None,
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
    masks : path, optional
        For `defects`, a folder with a mask for each flawed test picture, which adds the pixel
        AUROC. A ``data`` folder in MVTec AD's layout brings its own test set and masks.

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
    splits = list(dict.fromkeys(split)) if isinstance(split, Iterable) else [split or Split()]
    if len({replace(s, count=2) for s in splits}) != 1:
        raise SettingError("Give one or more splits that differ only in their counts.")
    drafts = [Blueprint(recipe, detect=detect).draft() for recipe in recipes]
    values = _swept_values(sweep or {})
    shares = [_share_settings(drafts, {**(settings or {}), **value}) for value in values]
    contenders = []
    for index, name in enumerate(distinct_names([draft.name for draft in drafts])):
        own = [Blueprint(recipes[index], share[index], detect, device) for share in shares]
        is_swept = values[0].keys() <= shares[0][index].keys()
        variants = list(zip(own, values if is_swept else [{}], strict=False))
        contenders.append(_Contender(name, variants, skip_bad))
    training, pick = read_for(data, contenders[0].variants[0][0])
    tasks = {pick.recipe if pick and own.name == "auto" else own.task for own in drafts}
    if task := next((own for own in MAPS if own in tasks), None):
        if len(tasks) > 1:
            raise SettingError(
                f"{task!r} learns from other data than the rest, so evaluate it apart."
            )
        if test is None and (part := own_part(data, "test")):
            if split is not None:
                raise SettingError(
                    f"{data}: has its own test set. To split, give {training.source}"
                )
            test, masks = part, masks or _own_masks(data, task)
    _check_options(task, strangers, masks)
    testing = None if test is None else read_test_set(test, task)
    for column in (by := as_several(by)):
        (testing or training).column(column)
    if task:
        make_plan, run = _for_maps(task, pick, masks)
        splits = [Split(count=min(max(len(training), 2), 5))] if split is None else splits
        plans = [make_plan(training, testing, own, group) for own in splits]
        return [
            replace(r, columns=by) for own in contenders for r in own.results(splits, plans, run)
        ]
    find_copies = partial(_find_copies, contenders)
    plans = make_plans(training, testing, splits, group, strangers, find_copies)
    return [replace(r, columns=by) for own in contenders for r in own.results(splits, plans)]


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
    masks: PathLike | None = None,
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
    _check_options(task := (model := Model.of(model)).task, strangers, masks)
    if task and (test := own_part(data, "test")):
        data, masks = test, masks or _own_masks(data, task)
    testing = read_test_set(data, task)
    if isinstance(model.head.classes_[0], str):  # then 7 means "7", as it would in a file
        testing = replace(testing, labels=testing.labels.astype(str))
    for column in (by := as_several(by)):
        testing.column(column)
    if task:
        make_plan, run = _for_maps(task, None, masks)
        return replace(run(model, make_plan(None, testing, Split(), group), skip_bad), columns=by)
    plan = make_plans(None, testing, [Split()], group, strangers)[0]
    seconds: dict[str, float] = {}
    with timed(seconds, "reading"):
        bench = Bench(model, read_all(model, plan.pictures, plan.data.labels, skip_bad))
    with timed(seconds, "testing"):
        trials = bench.test(model, plan.test_sets[0])
    n_train, open_set = model.n_train_, None
    if not model.gallery:
        note("This model keeps no list of its training images. Be sure that these are others.")
    else:
        n_train = len(model.gallery.sources_)
        found = bench.features(model, tested := plan.test_sets[0], model.gallery.has_copy)
        copies = [path for rows, held in found for path in plan.data.paths[tested[rows[held]]]]
        if enrolled := list(dict.fromkeys(_among(testing.paths, model.gallery.sources_) + copies)):
            note(
                f"Enrolled photos flatter the result: "
                f"{counted(len(enrolled), 'test image')}: {first_few(enrolled)}"
            )
    if len(plan.strangers) and (model.gallery or model.answers_unknown):
        open_set = try_strangers(bench, plan, model, plan.pool, trials)
    facts = {"trained": plan.pool, "n_train": n_train, "seconds": seconds, "open_set": open_set}
    return conclude(model.name, plan, trials, model, columns=by, **facts)
