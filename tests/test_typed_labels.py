"""Splits, tables and figures, with labels that are not text."""

from dataclasses import replace

import numpy as np
import pytest
from support import portrait, write_image

import eigenlens as el
from eigenlens.evaluation import _tables as tables


@pytest.mark.parametrize("kind", ["folds", "random", "first", "leave-one-out"])
@pytest.mark.parametrize("values", [[0, 2, 10], [False, True]])
def test_a_split_does_not_depend_on_the_type_of_the_labels(kind, values):
    labels = np.array(values * 4, object)
    split, groups = el.Split(kind, 2), np.arange(len(labels))
    assert np.array_equal(
        split.test_sets(labels, groups), split.test_sets(labels.astype(str), groups)
    )


@pytest.mark.parametrize("values", [[0, 1], [False, True]])
def test_a_label_that_is_zero_is_shown_as_any_other(values, tmp_path):
    persons = [0] * 6 + [1] * 5 + [0]  # so the last is taken for the first label
    paths = [write_image(tmp_path / f"{n}.png", portrait(p, n)) for n, p in enumerate(persons)]
    labels = [value for value in values for _ in range(6)]
    (text,) = el.evaluate(el.Dataset(paths, list(map(str, labels))), "lbph", detect=False)
    trials = text.trials.copy()
    trials["guess"] = [{str(value): value for value in values}[g] for g in trials["guess"]]
    typed = replace(text, plan=replace(text.plan, data=el.Dataset(paths, labels)), trials=trials)
    assert str(values[0]) in [row[-1] for row in tables.mistakes(typed).rows]
    assert tables.mistakes(typed) == tables.mistakes(text)
    assert tables.per_class([typed]) == tables.per_class([text])
    for plot in (el.plots.confusion, el.plots.mistakes):
        drawn = [[a.images[0].get_array().tolist() for a in plot(r).axes] for r in (typed, text)]
        assert drawn[0] == drawn[1]
