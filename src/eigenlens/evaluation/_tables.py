"""Evaluations as tables of text, for the terminal and the report alike."""

import re
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from eigenlens._messages import counted
from eigenlens._types import Array
from eigenlens.evaluation._result import Evaluation, Words, words_for
from eigenlens.faces._crop import labels_are_people
from eigenlens.io._find import natural_order

NO_FACE = "(no face)"
_FIGURES = {
    "mean_iou": "Mean IoU",
    "auroc": "Image AUROC",
    "pixel_auroc": "Pixel AUROC",
    "good_flagged": "Good flagged",
    "defects_flagged": "Defects flagged",
}
_STAGES = "reading", "training", "testing"
Line = tuple[str, str, list[Evaluation]]
"""One line of a sweep's chart: its title, the name of what varies along it, and its results."""


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def title(result: Evaluation) -> str:
    details = [*result.picked, *(f"{key} {value}" for key, value in result.varied.items())]
    return f"{result.recipe} ({', '.join(details)})" if details else result.recipe


def words(results: Sequence[Evaluation]) -> Words:
    return words_for(any(labels_are_people(result.model) for result in results))


def overview(results: Sequence[Evaluation]) -> str:
    first = results[0]
    sizes = f"{counted(first.n_test, 'test image')}, by {first.protocol}."
    if (count := len(first.plan.test_sets)) > 1:
        sizes += (
            f" Each of the {count:,} rounds trains on about {first.n_train:,} images, and tests "
            f"about {round(len(first.trials) / count):,} others."
        )
    elif first.n_train is not None:
        sizes = f"{first.n_train:,} training and {sizes}"
    ignored = "Accuracy counts the best candidate, and ignores the threshold. " * any(
        result.known_named is not None for result in results
    )
    return (
        f"{sizes} Always giving the commonest label scores {first.baseline:.1%}. "
        f"{ignored}Brackets hold 95% intervals. {first.legend}"
    ).strip()


def _named_shares(result: Evaluation) -> list[str]:
    """The shares of known people and of strangers that pass the threshold and get a name."""
    return ["-" if s is None else f"{s:.1%}" for s in (result.known_named, result.strangers_named)]


def _figures(result: Evaluation) -> dict[str, str]:
    present = {name: value for name, value in result.figures.items() if value is not None}
    return {_FIGURES[name]: f"{value:.1%}" for name, value in present.items()}


def comparison(results: Sequence[Evaluation]) -> Table:
    named = ["Known named", f"{words(results).others.capitalize()} named", "Known refused"]
    named *= any(r.known_named is not None for r in results)
    header = [
        "Recipe",
        *_figures(results[0]),
        "Accuracy",
        *named,
        "Balanced",
        "Read",
        "Fit",
        "Test",
        "Size",
    ]
    rows = []
    for r in results:
        times = (f"{r.seconds[k]:.1f} s" if k in r.seconds else "-" for k in _STAGES)
        size = f"{r.model_bytes / 1e6:,.1f} MB" if r.model_bytes else "-"
        refused = "-" if r.known_refused is None else f"{r.known_refused:.1%}"
        shares = [*_named_shares(r), refused] if named else []
        rows.append(
            [
                title(r),
                *_figures(r).values(),
                str(r.accuracy),
                *shares,
                str(r.balanced_accuracy),
                *times,
                size,
            ]
        )
    return Table(header, rows)


def _breakdown(results: Sequence[Evaluation], column: str, weakest_first: bool = False) -> Table:
    """Each result's accuracy for each value of a column."""
    rates = [{str(key): rate for key, rate in result.by(column).items()} for result in results]
    keys = list(rates[0])
    if weakest_first:
        keys.sort(key=lambda k: (sum(r[k].value for r in rates if k in r), natural_order(k)))
    rows = [
        [key or "(empty)", f"{rates[0][key].n:,}", *(str(r.get(key, "-")) for r in rates)]
        for key in keys
    ]
    return Table([column, "Tests", *map(title, results)], rows)


def per_class(results: Sequence[Evaluation]) -> Table:
    if not (every := [own for result in results if (own := result.label_figures)]):
        return _breakdown(results, "Label", weakest_first=True)
    rows = [
        [
            name,
            f"{n:,}",
            *(f"{own.values[name][1]:.1%}" if name in own.values else "-" for own in every),
        ]
        for name, (n, _) in every[0].values.items()
    ]
    return Table(["Label", every[0].unit, *(f"{every[0].name}: {title(r)}" for r in results)], rows)


def per_column(results: Sequence[Evaluation]) -> list[Table]:
    return [_breakdown(results, name) for name in results[0].breakdowns()]


def identification(results: Sequence[Evaluation]) -> Table | None:
    """Rank-k and strangers, from three labels on, for a gallery or any model that met strangers."""
    rows = []
    for result in results:
        if (result.identifies or result.open_set) and len(result.model.classes_) > 2:
            found = result.open_set.to_json() if result.open_set else {}
            points = [found.get("trade_off", [None])[0], found.get("at_threshold")]
            form = "{known_missed:.1%} missed, {strangers_accepted:.1%} accepted"
            texts = [form.format(**point) if point else "-" for point in points]
            rows.append([title(result), f"{result.rank(3):.1%}", f"{result.rank(5):.1%}", *texts])
    fitted = f"Threshold set on these {words(results).others}"
    header = ["Recipe", "Rank 3", "Rank 5", fitted, "Own threshold"]
    return Table(header, rows) if rows else None


def stranger_note(results: Sequence[Evaluation]) -> str:
    _, known, others, pictures = words(results)
    if not (found := next((result.open_set for result in results if result.open_set), None)):
        return ""
    is_partial = any(r.open_set and len(r.open_set.known) < len(r.trials) for r in results)
    return (
        f"Missed: {pictures} of {known} that were not rightly named. "
        f"Accepted: of {len(found.strangers):,} {pictures} of {others} "
        f"({found.source}), those given a name."
    ) + " A recipe without a threshold of its own is tried on a part of the tests." * is_partial


def surest_mistakes(result: Evaluation) -> list[tuple[int, Any]]:
    """Each wrong answer once, as the image's index and the guess. Those with no face come last."""
    wrong = result.trials[~result.right][["image", "guess", "lead"]].tolist()
    wrong.sort(key=lambda trial: (trial[1] is None, -trial[2]))
    return list(dict.fromkeys((image, guess) for image, guess, _ in wrong))


def refused_images(result: Evaluation) -> set[int]:
    """Those that got no label in any round, from a model that answers "unknown"."""
    images = result.trials["image"]
    unnamed = np.setdiff1d(images, images[result.trials["named"]])
    return set(unnamed.tolist()) if result.model.answers_unknown else set()


def mistakes(result: Evaluation) -> Table:
    rows, data, refused = [], result.data, refused_images(result)
    for number, (image, guess) in enumerate(surest_mistakes(result), 1):
        cells = number, data.paths[image], data.labels[image], NO_FACE if guess is None else guess
        rows.append(list(map(str, cells)))
        rows[-1][-1] += " (answered as unknown)" * (guess is not None and image in refused)
    return Table(["", "File", "Label", "Taken for"], rows)


def left_unnamed(result: Evaluation) -> Array:
    """The images whose best candidate is right, but does not pass the threshold."""
    missed = result.right & ~result.trials["named"] & (result.known_named is not None)
    return np.unique(result.trials["image"][missed])


def unnamed(result: Evaluation) -> Table:
    images = left_unnamed(result)
    pairs = zip(result.data.paths[images], result.data.labels[images], strict=True)
    return Table(["", "File", "Label"], [list(map(str, (n, *p))) for n, p in enumerate(pairs, 1)])


def is_sweep(results: Sequence[Evaluation]) -> bool:
    return any(result.varied for result in results)


def sweep_overview(results: Sequence[Evaluation]) -> str:
    protocol = results[0].protocol
    if any(result.protocol != protocol for result in results):
        counts = dict.fromkeys(str(next(iter(r.varied.values()), "")) for r in results)
        protocol = re.sub(r"\d+", ", ".join(counts), protocol, count=1)
    caution = "A value chosen from these figures needs new images to check it."
    return f"Accuracy, by {protocol}. {caution}"


def _by_recipe(results: Sequence[Evaluation]) -> list[list[Evaluation]]:
    names = dict.fromkeys(result.recipe for result in results)
    return [[result for result in results if result.recipe == name] for name in names]


def _grid(results: Sequence[Evaluation]) -> Table:
    """One recipe's sweep, with a row for each value. If the split varies too, it gives columns."""
    name, keys = results[0].recipe, list(results[0].varied)
    shares = [_named_shares(r) if r.model.answers_unknown else [] for r in results]
    if len(keys) != 2:
        header = [": ".join([name, *keys]), "Accuracy", "Training images", "Test images"]
        rows = []
        for r, named in zip(results, shares, strict=True):
            values = map(str, r.varied.values() or ["-"])
            counts = f"{r.n_train:,}", f"{r.n_test:,}"
            rows.append([*values, str(r.accuracy), *counts, *_figures(r).values(), *named])
        header += _figures(results[0])
        return Table(header + ["Known named", "Others named"] * any(shares), rows)
    cells = {}
    for r, named in zip(results, shares, strict=True):
        cells[tuple(map(str, r.varied.values()))] = " / ".join([f"{r.accuracy.value:.1%}", *named])
    across, down = map(dict.fromkeys, zip(*cells, strict=True))
    corner = f"{name}: {keys[1]}" + " (accuracy / known named / others named)" * any(shares)
    rows = [[row, *(cells.get((column, row), "-") for column in across)] for row in down]
    return Table([corner, *(f"{keys[0]} {value}" for value in across)], rows)


def grids(results: Sequence[Evaluation]) -> list[Table]:
    return [_grid(own) for own in _by_recipe(results)]


def lines(results: Sequence[Evaluation]) -> list[Line]:
    """The lines of a sweep's chart. They run along the parameter if one varies, else the split."""
    found: dict[str, Line] = {}
    for result in chain(*_by_recipe([result for result in results if result.varied])):
        *others, along = result.varied
        name = result.recipe + "".join(f", {key} {result.varied[key]}" for key in others)
        found.setdefault(name, (name, along, []))[2].append(result)
    return list(found.values())


def flat_rows(results: Sequence[Evaluation]) -> list[list[Any]]:
    """A header, then a row of plain figures for each result."""
    keys = list(dict.fromkeys(key for result in results for key in result.varied))
    figures = ["n_train", "n_test", "accuracy", "accuracy_low", "accuracy_high"]
    figures += ["balanced_accuracy", "known_named", "strangers_named", "known_refused"]
    rows: list[list[Any]] = [["recipe", *keys, *figures, *results[0].figures]]
    for r in results:
        values = (r.varied.get(key, "") for key in keys)
        varied = [v if isinstance(v, int | float) else str(v) for v in values]
        shares = r.balanced_accuracy.value, r.known_named, r.strangers_named, r.known_refused
        rows.append([r.recipe, *varied, r.n_train, r.n_test, *r.accuracy[:3], *shares])
        rows[-1] += r.figures.values()
    return rows
