"""An evaluation again, with only the leading components of its projection."""

from collections.abc import Iterator
from copy import deepcopy

import numpy as np
from sklearn.base import clone

from eigenlens._messages import Listener, listen
from eigenlens._types import Array
from eigenlens.evaluation._result import Evaluation
from eigenlens.evaluation._rounds import Bench
from eigenlens.model._fit import read_all
from eigenlens.model._model import Model
from eigenlens.model._structure import chain, members


class _Silence(Listener):
    def note(self, text: str) -> None:
        """The evaluation has said it already."""


def component_counts(model: Model) -> list[int]:
    """For each branch that ends before the classifier, how many it has, or 0."""
    last = model.describers[-1][1] if model.describers else None
    ends = [link for member in members(last) for link in chain(*member)[-1:]] or [("", last)]
    return [getattr(step, "n_components_", 0) for _, step in ends]


def _round(bench: Bench, trained: Array, tested: Array, shares: Array) -> Iterator[tuple[int, int]]:
    """For each share of the components, their number and that of the right answers."""
    model, trained = bench.fit(trained), bench.reading.usable(trained)
    counts, labels = component_counts(model), bench.reading.labels.astype(str)
    known = bench.reading.describe(model, trained).collect("Fitting fewer components")
    probes = list(bench.features(model, tested, np.asarray))
    for share in shares:
        kept = np.concatenate([np.arange(count) < max(1, round(share * count)) for count in counts])
        columns = np.resize(kept, known.shape[-1])  # flattened 2DPCA repeats its axes in each row
        head = clone(model.chain[-1][1]).fit(known[..., columns], labels[trained])
        hits = (head.predict(own[..., columns]) == labels[tested[rows]] for rows, own in probes)
        yield kept.sum(), sum(map(np.count_nonzero, hits))


def accuracies_by_components(result: Evaluation) -> dict[int, float]:
    """Over all rounds, so that it ends at the result's accuracy. A key is the rounds' mean."""
    plan, model = result.plan, deepcopy(result.model)
    shares = np.geomspace(1 / max(component_counts(model)), 1, 10)
    to_fit = model.chain, len(result.trained), plan.untested, plan.pool
    with listen(_Silence()):
        bench = Bench(model, read_all(model, plan.pictures, plan.data.labels, True, *to_fit))
        rounds = np.array([list(_round(bench, *own, shares)) for own in plan.rounds()])
    points = zip(rounds[..., 0].mean(0), rounds[..., 1].sum(0) / len(result.trials), strict=True)
    return {round(count): accuracy for count, accuracy in points}
