"""Evaluates recipes and saved models."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from eigenlens._errors import InputError, SettingError
from eigenlens._files import PathLike, as_several
from eigenlens._paths import Shortened, place_of
from eigenlens._progress import counted, distinct_names, first_few, note, progress
from eigenlens._types import Array
from eigenlens.evaluation._bench import Bench, timed
from eigenlens.evaluation._plan import Plan, make_plan
from eigenlens.evaluation._result import Evaluation, OpenSet
from eigenlens.evaluation._splits import Split
from eigenlens.evaluation._words import words_for
from eigenlens.io._dataset import Data, read_dataset
from eigenlens.io._pictures import Pictures
from eigenlens.model._model import Model
from eigenlens.model._structure import all_steps
from eigenlens.model.recipes._blueprint import Blueprint
from eigenlens.model.recipes._recipes import AutoModel
from eigenlens.model.recipes._settings import apply_settings
from eigenlens.model.store._file import stored_bytes
from eigenlens.model.streams._reading import read_all

_PEOPLE_PER_STRANGER = 5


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


def _open_set(
    bench: Bench, plan: Plan, model: Model, trained: Array, trials: Array
) -> OpenSet | None:
    """Strangers against known people: those given, or else a fifth of the people held out."""
    has_threshold, words = model.knows_strangers, words_for(model.names_people)
    if len(plan.strangers):
        return OpenSet(
            trials, bench.test(model, plan.strangers), f"the {words.others} given", has_threshold
        )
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


def _conclude(name: str, plan: Plan, trials: Array, model: Model, **facts: Any) -> Evaluation:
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


def _evaluate_recipe(blueprint: Blueprint, plan: Plan, skip_bad: bool) -> Evaluation:
    benches: dict[str | None, Bench] = {}
    seconds: dict[str, float] = {}
    name, pictures, rounds, sizes = blueprint.draft().name, Pictures.of(plan.data.paths), [], []
    for trained, tested in plan.rounds():
        with timed(seconds, "training"):
            pick = blueprint.pick(pictures[trained], plan.data.labels[trained])
        if (picked := pick.recipe if pick else None) not in benches:
            with timed(seconds, "reading"):
                model = blueprint.start(pictures[plan.pool], pick)
                untested = np.setdiff1d(plan.pool, np.concatenate(plan.test_sets))
                reading = read_all(model, plan.data, skip_bad, model.chain, len(trained), untested)
                benches[picked] = Bench(model, reading)
        bench = benches[picked]
        with timed(seconds, "training"):
            model = bench.fit(trained)
        with timed(seconds, "testing"):
            rounds.append(bench.test(model, tested))
        sizes.append(len(bench.reading.usable(trained)))
        progress(f"Evaluating {name}", len(rounds), len(plan.test_sets))
    seconds["training"] /= len(rounds)
    facts: dict[str, Any] = {
        "trained": bench.reading.usable(trained),
        "n_train": round(sum(sizes) / len(sizes)),
    }
    facts |= {"seconds": seconds, "picked": tuple(filter(None, benches))}
    result = _conclude(name, plan, np.concatenate(rounds), model, **facts)
    if result.identifies and len(rounds[-1]):
        return replace(result, open_set=_open_set(bench, plan, model, result.trained, rounds[-1]))
    return result


def evaluate(
    data: Data,
    recipes: Sequence[str | Pipeline] = ("auto",),
    *,
    test: Data | None = None,
    split: Split | None = None,
    group: str | None = None,
    by: Sequence[str] = (),
    strangers: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    detect: bool | None = None,
    skip_bad: bool = False,
    device: str | None = None,
) -> list[Evaluation]:
    """Train and test recipes on the same divisions of labelled image files.

    Whatever learns from labels or from other images is fitted inside each round. Duplicate images
    stay on one side, and are reported if they cross a given test set.

    Parameters
    ----------
    data, settings, detect, skip_bad, device
        As for `train`.
    recipes : list of str or Pipeline, default ["auto"]
        Names, or your own pipelines, of which clones are fitted.
    test : path, Dataset or DataFrame, optional
        Train on all of ``data``, and test on this.
    split : Split, optional
        Without ``test``, how to divide ``data``. The default is 5 stratified folds.
    group : str, optional
        A column of the label file. Images that share a value stay on one side.
    by : list of str, optional
        Columns to report each value of. The default is every column with at most 30 values.
    strangers : path, optional
        A folder of people who are not enrolled. By default a fifth of the people are held out.

    Returns
    -------
    list of Evaluation

    Examples
    --------
    >>> import eigenlens as el
    >>> [result.n_test for result in el.evaluate(sample_folder / "train", ["lbph", "texture"])]
    [24, 24]
    """
    recipes = [recipes] if isinstance(recipes, str | Pipeline) else recipes
    if test is not None and split is not None:
        raise SettingError("Give a test set or a way to split the data, not both.")
    shares = _share_settings([Blueprint(r, detect=detect).draft() for r in recipes], settings or {})
    training, testing = read_dataset(data), None if test is None else read_dataset(test)
    for column in (by := as_several(by)):
        (testing or training).column(column)
    plan = make_plan(training, testing, split or Split(), group, strangers)
    blueprints = (Blueprint(r, s, detect, device) for r, s in zip(recipes, shares, strict=True))
    results = [_evaluate_recipe(blueprint, plan, skip_bad) for blueprint in blueprints]
    names = distinct_names([result.recipe for result in results])
    return [replace(r, recipe=name, columns=by) for r, name in zip(results, names, strict=True)]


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
    plan = make_plan(None, testing, Split(), group, strangers)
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
            open_set = _open_set(bench, plan, model, plan.pool, trials)
    facts = {"trained": plan.pool, "n_train": n_train, "seconds": seconds, "open_set": open_set}
    return _conclude(model.name, plan, trials, model, columns=by, **facts)
