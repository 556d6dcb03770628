"""The results of a sweep, as tables and as lines to draw."""

from collections.abc import Sequence
from typing import Any

from eigenlens.evaluation._result import Evaluation
from eigenlens.evaluation._tables import Table, named_shares

Line = tuple[str, str, list[Evaluation]]
"""A title, the name of what varies along it, and its results."""


def _by_recipe(results: Sequence[Evaluation]) -> list[list[Evaluation]]:
    names = dict.fromkeys(result.recipe for result in results)
    return [[result for result in results if result.recipe == name] for name in names]


def _values(results: Sequence[Evaluation], key: str) -> list[str]:
    """As text, since a value may be a list."""
    return list(dict.fromkeys(str(result.varied[key]) for result in results))


def is_sweep(results: Sequence[Evaluation]) -> bool:
    return any(result.varied for result in results)


def _named(result: Evaluation) -> list[str]:
    return named_shares(result) if result.model.knows_strangers else []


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
