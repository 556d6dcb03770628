"""Evaluations as tables of text, for the terminal and the report alike."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from eigenlens.evaluation._result import Evaluation, Rate, Words, words_for
from eigenlens.faces._crop import names_people
from eigenlens.io._find import natural_order

NO_FACE = "(no face)"
_STAGES = "reading", "training", "testing"
Line = tuple[str, str, list[Evaluation]]
"""A title, the name of what varies along it, and its results."""


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def title(result: Evaluation) -> str:
    details = [*result.picked, *(f"{key} {value}" for key, value in result.varied.items())]
    return f"{result.recipe} ({', '.join(details)})" if details else result.recipe


def words(results: Sequence[Evaluation]) -> Words:
    return words_for(any(names_people(result.model) for result in results))


def overview(results: Sequence[Evaluation]) -> str:
    first = results[0]
    trained = "" if first.n_train is None else f"{first.n_train:,} training and "
    return (
        f"{trained}{first.n_test:,} test images, by {first.protocol}. "
        f"Always giving the commonest label scores {first.baseline:.1%}. "
        "Brackets hold 95% intervals."
    )


def sweep_overview(results: Sequence[Evaluation]) -> str:
    protocols = list(dict.fromkeys(result.protocol for result in results))
    counts = ", ".join(dict.fromkeys(str(next(iter(r.varied.values()), "")) for r in results))
    protocol = (
        protocols[0] if len(protocols) == 1 else re.sub(r"\d+", counts, protocols[0], count=1)
    )
    return (
        f"Accuracy, by {protocol}. A value chosen from these figures needs new images to check it."
    )


def named_shares(result: Evaluation) -> list[str]:
    """What a threshold lets through, which accuracy ignores."""
    return ["-" if s is None else f"{s:.1%}" for s in (result.known_named, result.strangers_named)]


def comparison(results: Sequence[Evaluation]) -> Table:
    named = ["Known named", f"{words(results).others.capitalize()} named"]
    named *= any(r.known_named is not None for r in results)
    header = ["Recipe", "Accuracy", *named, "Balanced", "Read", "Fit", "Test", "Size"]
    rows = []
    for r in results:
        times = (f"{r.seconds[k]:.1f} s" if k in r.seconds else "-" for k in _STAGES)
        size = f"{r.model_bytes / 1e6:,.1f} MB" if r.model_bytes else "-"
        rows.append(
            [
                title(r),
                str(r.accuracy),
                *named_shares(r)[: len(named)],
                str(r.balanced_accuracy),
                *times,
                size,
            ]
        )
    return Table(header, rows)


def _breakdown(
    name: str, results: Sequence[Evaluation], rates: list[dict[str, Rate]], keys: list[str]
) -> Table:
    rows = [
        [key or "(empty)", f"{rates[0][key].n:,}", *(str(r.get(key, "-")) for r in rates)]
        for key in keys
    ]
    return Table([name, "Tests", *map(title, results)], rows)


def per_class(results: Sequence[Evaluation]) -> Table:
    """The weakest labels first."""
    rates = [result.by("label") for result in results]
    labels = sorted(
        rates[0], key=lambda key: (sum(r[key].value for r in rates if key in r), natural_order(key))
    )
    return _breakdown("Label", results, rates, labels)


def per_column(results: Sequence[Evaluation]) -> list[Table]:
    return [
        _breakdown(name, results, [result.by(name) for result in results], list(rates))
        for name, rates in results[0].breakdowns().items()
    ]


def identification(results: Sequence[Evaluation]) -> Table | None:
    """Rank-k and strangers, for the recipes that keep a gallery of three labels or more."""
    rows = []
    for result in results:
        if result.identifies and len(result.model.classes_) > 2:
            found = result.open_set.to_json() if result.open_set else {}
            points = [found.get("trade_off", [None])[0], found.get("at_threshold")]
            form = "{known_missed:.1%} missed, {strangers_accepted:.1%} accepted"
            texts = [form.format(**point) if point else "-" for point in points]
            rows.append([title(result), f"{result.rank(3):.1%}", f"{result.rank(5):.1%}", *texts])
    header = [
        "Recipe",
        "Rank 3",
        "Rank 5",
        f"Threshold set on these {words(results).others}",
        "Own threshold",
    ]
    return Table(header, rows) if rows else None


def stranger_note(results: Sequence[Evaluation]) -> str:
    _, known, others, pictures = words(results)
    for found in (result.open_set for result in results):
        if found:
            return (
                f"Missed: of {len(found.known):,} {pictures} of {known}, those not rightly named. "
                f"Accepted: of {len(found.strangers):,} {pictures} of {others} "
                f"({found.source}), those given a name."
            )
    return ""


def mistakes(result: Evaluation) -> Table:
    """Each wrong answer once, the surest first."""
    wrong = result.trials[~result.right]
    no_face = np.array([guess is None for guess in wrong["guess"]], bool)
    wrong = wrong[np.lexsort((-wrong["lead"], no_face))]
    rows = (
        [str(result.data.paths[image]), str(result.data.labels[image]), guess or NO_FACE]
        for image, guess in dict.fromkeys(zip(wrong["image"], wrong["guess"], strict=True))
    )
    numbered = [[str(number), *row] for number, row in enumerate(rows, 1)]
    return Table(["", "File", "Label", "Taken for"], numbered)


def _by_recipe(results: Sequence[Evaluation]) -> list[list[Evaluation]]:
    names = dict.fromkeys(result.recipe for result in results)
    return [[result for result in results if result.recipe == name] for name in names]


def _values(results: Sequence[Evaluation], key: str) -> list[str]:
    """As text, since a value may be a list."""
    return list(dict.fromkeys(str(result.varied[key]) for result in results))


def is_sweep(results: Sequence[Evaluation]) -> bool:
    return any(result.varied for result in results)


def _named(result: Evaluation) -> list[str]:
    return named_shares(result) if result.model.answers_unknown else []


def grids(results: Sequence[Evaluation]) -> list[Table]:
    """For each recipe, a row for each value. If the split varies too, it gives the columns."""
    tables = []
    for own in _by_recipe(results):
        name, keys = own[0].recipe, list(own[0].varied)
        named = ["Known named", "Others named"] * any(map(_named, own))
        if len(keys) == 2:
            across, down = (_values(own, key) for key in keys)
            cells = {
                tuple(map(str, r.varied.values())): " / ".join(
                    [f"{r.accuracy.value:.1%}", *_named(r)]
                )
                for r in own
            }
            header = [
                f"{name}: {keys[1]}" + " (accuracy / known named / others named)" * bool(named),
                *(f"{keys[0]} {value}" for value in across),
            ]
            rows = [[row, *(cells.get((column, row), "-") for column in across)] for row in down]
        else:
            header = [
                ": ".join([name, *keys]),
                "Accuracy",
                "Training images",
                "Test images",
                *named,
            ]
            rows = [
                [
                    *map(str, r.varied.values() or ["-"]),
                    str(r.accuracy),
                    f"{r.n_train:,}",
                    f"{r.n_test:,}",
                    *_named(r),
                ]
                for r in own
            ]
        tables.append(Table(header, rows))
    return tables


def lines(results: Sequence[Evaluation]) -> list[Line]:
    """Along the parameter if one varies, and else along the split."""
    found: list[Line] = []
    for own in (own for own in _by_recipe(results) if own[0].varied):
        *others, along = own[0].varied
        for value in _values(own, others[0]) if others else [None]:
            on_line = [r for r in own if not others or str(r.varied[others[0]]) == value]
            found.append(
                (own[0].recipe + "".join(f", {key} {value}" for key in others), along, on_line)
            )
    return found


def flat_rows(results: Sequence[Evaluation]) -> list[list[Any]]:
    """A header, then a row of plain figures for each result."""
    keys = list(dict.fromkeys(key for result in results for key in result.varied))
    figures = ["n_train", "n_test", "accuracy", "accuracy_low", "accuracy_high"]
    rows: list[list[Any]] = [
        ["recipe", *keys, *figures, "balanced_accuracy", "known_named", "strangers_named"]
    ]
    for r in results:
        values = (r.varied.get(key, "") for key in keys)
        varied = [v if isinstance(v, int | float) else str(v) for v in values]
        shares = r.balanced_accuracy.value, r.known_named, r.strangers_named
        rows.append([r.recipe, *varied, r.n_train, r.n_test, *r.accuracy[:3], *shares])
    return rows
