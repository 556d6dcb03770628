"""Evaluates recipes and saved models."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from eigenlens._errors import InputError, SettingError
from eigenlens._files import PathLike
from eigenlens._progress import counted, first_few, note, progress
from eigenlens._types import Array
from eigenlens.evaluation._bench import Bench, timed
from eigenlens.evaluation._plan import Plan, make_plan
from eigenlens.evaluation._result import Evaluation, OpenSet
from eigenlens.evaluation._splits import Split
from eigenlens.io._dataset import Dataset, read_dataset
from eigenlens.model.recipes._recipes import recipe as make_recipe
from eigenlens.model.recipes._settings import apply_settings, named_steps
from eigenlens.model.store._file import stored_bytes
from eigenlens.steps.classify._base import Gallery
from eigenlens.tasks._identify import classifier_of
from eigenlens.tasks._train import pick_recipe, start_model

_FEWEST_PEOPLE = 5  # to hold a fifth of them out as strangers


def _share_settings(recipes: Sequence[str], settings: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Each recipe's settings. In a comparison, one goes to the recipes that have its parameter."""
    shares = []
    for name in recipes:
        model = make_recipe(name, detect="auto")
        known = {f"{key}.{p}" for key, step in named_steps(model) for p in step.get_params()}
        takes_all = name == "auto" or len(recipes) == 1
        shares.append({key: value for key, value in settings.items() if takes_all or key in known})
        if name != "auto":
            apply_settings(model, shares[-1])
    if unused := [key for key in settings if not any(key in share for share in shares)]:
        raise SettingError(f"None of these recipes has the parameter {first_few(unused)}.")
    return shares


def _open_set(
    bench: Bench, plan: Plan, model: Pipeline, trained: Array, trials: Array
) -> OpenSet | None:
    """Strangers against known people: those given, or else a fifth of the people held out."""
    has_threshold = classifier_of(model).knows_strangers
    if len(plan.strangers):
        return OpenSet(
            trials, bench.test(model, plan.strangers), "the strangers given", has_threshold
        )
    labels, tested = plan.data.labels, trials["image"]
    people = np.unique(labels[trained])
    if len(people) < _FEWEST_PEOPLE:
        return None
    if len(tested) < len(people):  # leave-one-out: its last round is too small to say anything
        tested = (
            Split().test_sets(labels[plan.pool], plan.groups[plan.pool])[0]
            if tested[0] in plan.pool
            else tested
        )
        trained = np.setdiff1d(plan.pool, tested)
    absent = set(np.random.default_rng(0).permutation(people)[: len(people) // _FEWEST_PEOPLE])
    is_absent = np.array([label in absent for label in labels])
    if is_absent[tested].all():
        return None
    smaller = bench.fit(trained[~is_absent[trained]])
    known, strangers = (
        bench.test(smaller, i) for i in (tested[~is_absent[tested]], np.flatnonzero(is_absent))
    )
    return OpenSet(known, strangers, f"{len(absent)} of the people, held out", has_threshold)


def _conclude(name: str, plan: Plan, trials: Array, model: Pipeline, **facts: Any) -> Evaluation:
    if not len(trials):
        raise InputError("None of the test images can be read.")
    if len(plan.strangers) and not isinstance(classifier_of(model), Gallery):
        note(f"{name} keeps no gallery, so it is not tested on the strangers.")
    seen = np.array([guess is not None for guess in trials["guess"]])
    if unseen := sorted(set(plan.data.labels[trials["image"][seen & np.isinf(trials["rank"])]])):
        note(f"Tested without training images, and so counted as wrong: {first_few(unseen)}")
    return Evaluation(
        name,
        plan.protocol,
        plan.data,
        plan.groups,
        trials,
        model,
        baseline=Counter(plan.data.labels[trials["image"]]).most_common(1)[0][1] / len(trials),
        model_bytes=stored_bytes(model),
        identifies=isinstance(classifier_of(model), Gallery),
        n_crossing=plan.n_crossing,
        **facts,
    )


def _evaluate_recipe(name: str, plan: Plan, open_bench: Callable[[str], Bench]) -> Evaluation:
    benches: dict[str, Bench] = {}
    seconds: dict[str, float] = {}
    rounds, sizes = [], []
    for trained, tested in plan.rounds():
        with timed(seconds, "training"):
            picked, reason = pick_recipe(name, plan.data.take(trained))
        if picked not in benches:
            if reason:
                note(f"Picked the recipe {picked}: {reason}")
            with timed(seconds, "reading"):
                benches[picked] = open_bench(picked)
        bench = benches[picked]
        with timed(seconds, "training"):
            model = bench.fit(trained)
        with timed(seconds, "testing"):
            rounds.append(bench.test(model, tested))
        sizes.append(len(bench.usable(trained)))
        progress(f"Evaluating {name}", len(rounds), len(plan.test_sets))
    seconds["training"] /= len(rounds)
    result = _conclude(
        name,
        plan,
        np.concatenate(rounds),
        model,
        trained=bench.usable(trained),
        n_train=round(sum(sizes) / len(sizes)),
        seconds=seconds,
        picked=tuple(benches) if name == "auto" else (),
    )
    if result.identifies and len(rounds[-1]):
        return replace(result, open_set=_open_set(bench, plan, model, result.trained, rounds[-1]))
    return result


def evaluate(
    data: PathLike | Dataset,
    recipes: Sequence[str] = ("auto",),
    *,
    test: PathLike | Dataset | None = None,
    split: Split | None = None,
    group: str | None = None,
    by: Sequence[str] = (),
    strangers: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    detect: bool | None = None,
    skip_bad: bool = False,
    device: str = "cpu",
) -> list[Evaluation]:
    """Train and test recipes on the same divisions of labelled image files.

    Whatever learns from labels or from other images is fitted inside each round. Duplicate images
    stay on one side, and are reported if they cross a given test set.

    Parameters
    ----------
    data, settings, detect, skip_bad, device
        As for `train`.
    recipes : list of str, default ["auto"]
    test : path or Dataset, optional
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
    recipes = [recipes] if isinstance(recipes, str) else recipes
    if test is not None and split is not None:
        raise SettingError("Give a test set or a way to split the data, not both.")
    shares = _share_settings(recipes, settings or {})
    training, testing = read_dataset(data), None if test is None else read_dataset(test)
    for column in by:
        (testing or training).column(column)
    plan = make_plan(training, testing, split or Split(), group, strangers)
    results = []
    for name, share in zip(recipes, shares, strict=True):

        def open_bench(picked: str, share: Mapping[str, Any] = share) -> Bench:
            model = start_model(picked, training.paths, share, detect, device)
            return Bench(model, plan.data, skip_bad, len(training))

        results.append(replace(_evaluate_recipe(name, plan, open_bench), columns=by))
    return results


def evaluate_model(
    model: Pipeline,
    data: PathLike | Dataset,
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
    classifier, testing = classifier_of(model), read_dataset(data)
    for column in by:
        testing.column(column)
    plan = make_plan(None, testing, Split(), group, strangers)
    seconds: dict[str, float] = {}
    with timed(seconds, "reading"):
        bench = Bench(model, plan.data, skip_bad, 0)
    with timed(seconds, "testing"):
        trials = bench.test(model, plan.test_sets[0])
    about, open_set = getattr(model, "about", {}), None
    n_train = int(count) if (count := about.get("training images", "")).isdecimal() else None
    if not isinstance(classifier, Gallery):
        note("This model keeps no list of its training images. Be sure that these are others.")
    if isinstance(classifier, Gallery):
        n_train = len(classifier.gallery_)
        sources = {Path(source).resolve() for source in classifier.sources_ if "\0" not in source}
        if enrolled := [path for path in testing.paths if Path(path).resolve() in sources]:
            note(
                f"Enrolled photos flatter the result: "
                f"{counted(len(enrolled), 'test image')}: {first_few(enrolled)}"
            )
        if len(plan.strangers):
            open_set = _open_set(bench, plan, model, plan.pool, trials)
    name = about.get("recipe", "model")
    facts = {"trained": plan.pool, "n_train": n_train, "seconds": seconds, "open_set": open_set}
    return _conclude(name, plan, trials, model, columns=by, **facts)
