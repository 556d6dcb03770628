"""Evaluates `defects`, which is trained on good pictures and tested on good and flawed ones."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from sklearn.metrics import roc_auc_score

from eigenlens._answer import Answer
from eigenlens._files import PathLike
from eigenlens._messages import InputError, first_few, note, option
from eigenlens._types import Array
from eigenlens.evaluation._maps import plan_by_file, run_rounds
from eigenlens.evaluation._plan import Plan, small_forms
from eigenlens.evaluation._result import Evaluation, LabelFigures, Rate, rate
from eigenlens.evaluation._splits import Split
from eigenlens.io._dataset import Dataset
from eigenlens.io._find import natural_order
from eigenlens.io._masks import Masks
from eigenlens.io._pictures import Pictures
from eigenlens.model._model import Model
from eigenlens.ops.linalg._copies import detail, first_takes
from eigenlens.recipes._blueprint import Blueprint
from eigenlens.recipes._recipes import Pick
from eigenlens.surfaces._defects import FEWEST, are_good, good_ones
from eigenlens.surfaces._inspection import DEFECT, GOOD

_WRONG_KEPT = 8  # of the misses, and of the false alarms
_DROPPED_BITS = 14  # of a float32, which leaves 512 bins to an octave


@dataclass(frozen=True)
class DefectEvaluation(Evaluation):
    """A trial's ``lead`` is how far its score is from its threshold, as a share of that."""

    is_flawed: Array = field(kw_only=True)  # for each trial
    pixel_auroc: float | None = None
    wrong: list[Answer] = field(default_factory=list, repr=False)  # the surest of each kind
    legend: ClassVar = "AUROC is the chance that a flawed one scores above a good one."

    @property
    def auroc(self) -> float | None:
        if len(set(self.is_flawed)) < 2:
            return None
        return float(roc_auc_score(self.is_flawed, self.trials["score"]))

    @property
    def multiples(self) -> Array:
        """Each score over its threshold."""
        return np.asarray(1 + np.where(self.trials["guess"] == DEFECT, 1, -1) * self.trials["lead"])

    @property
    def flagged(self) -> dict[str, float]:
        is_flagged, names = self.trials["guess"] == DEFECT, self.truth.astype(str)
        return {
            name: float(is_flagged[names == name].mean()) for name in sorted(set(names.tolist()))
        }

    @cached_property
    def balanced_accuracy(self) -> Rate:
        """Good and flawed pictures weigh the same, however many kinds of flaw there are."""
        weights = 1 / np.bincount(self.is_flawed)[self.is_flawed.astype(int)]
        return rate(self.right, self.groups[self.trials["image"]], weights)

    @property
    def figures(self) -> dict[str, float | None]:
        shares = {}
        for name, own in ("good_flagged", ~self.is_flawed), ("defects_flagged", self.is_flawed):
            shares[name] = (
                float(np.mean(self.trials["guess"][own] == DEFECT)) if own.any() else None
            )
        return {"auroc": self.auroc, "pixel_auroc": self.pixel_auroc} | shares

    @property
    def label_figures(self) -> LabelFigures:
        rates, flagged = {str(k): own for k, own in self.by("label").items()}, self.flagged
        names = sorted(rates, key=lambda name: (rates[name].value, natural_order(name)))
        return LabelFigures(
            "Tests", "Flagged", {name: (rates[name].n, flagged[name]) for name in names}
        )

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | self.figures | {"flagged": self.flagged}


class _PixelCounts:
    """The maps' values, of good and of flawed pixels, in memory that does not grow."""

    def __init__(self) -> None:
        self.counts = np.zeros((2, 1 << (31 - _DROPPED_BITS)), np.int64)

    def add(self, values: Array, mask: Array | None) -> None:
        bins = np.maximum(values, 0).view(np.int32) >> _DROPPED_BITS
        if mask is not None:  # that of black and white may have smoothed edges
            bins[mask > (127 if mask.max() == 255 else 0)] += self.counts.shape[1]
        self.counts += np.bincount(bins.ravel(), minlength=self.counts.size).reshape(2, -1)

    def auroc(self) -> float | None:
        if not self.counts.sum(1).all():
            note("The masks mark no pixel, or every one, so there is no pixel AUROC.")
            return None
        good, flawed = self.counts / self.counts.sum(1, keepdims=True)
        return float(flawed @ (good.cumsum() - good / 2))


def plan_defects(
    training: Dataset | None, test: Dataset | None, split: Split, group: str | None
) -> Plan:
    pool = good_ones(training.labels) if training else np.arange(0)
    takes = (
        first_takes(small_forms(training.paths[pool], detail), FEWEST)
        if training and not test
        else None
    )
    return plan_by_file(training, test, split, group, pool, FEWEST, takes)


def _are_flawed(plan: Plan) -> Array:
    labels, tested = plan.data.labels, np.concatenate(plan.test_sets)
    own = set(map(str, labels[plan.pool]))
    if "Test set" in plan.sources and "Data" in plan.sources:
        # Loose training pictures are called "good", but tests may use their own folder's name.
        own.add(Path(plan.sources["Data"]).resolve().name)
    is_flawed = ~(are_good(labels) | np.isin(labels.astype(str), [*own]))
    if is_flawed[tested].all():
        names = first_few(sorted(set(map(str, labels[tested]))))
        note(f"These labels are all taken to mean a flaw: {names}. Call any good pictures 'good'.")
    return np.asarray(is_flawed)


def evaluate_defects(
    subject: Model | Blueprint,
    plan: Plan,
    skip_bad: bool,
    pick: Pick | None,
    folder: PathLike | None,
) -> DefectEvaluation:
    is_flawed, pixels = _are_flawed(plan), _PixelCounts()
    marked = plan.data.paths[
        np.intersect1d(np.concatenate(plan.test_sets), np.flatnonzero(is_flawed))
    ]
    if folder is not None and not len(marked):
        raise InputError(f"{option('masks')} needs flawed test pictures, and all are good.")
    masks = None if folder is None else Masks(folder, marked)
    # The surest wrong answers of each kind are kept, since a round's model is not.
    wrong: dict[str, list[tuple[float, int, Answer]]] = {GOOD: [], DEFECT: []}

    def judge(image: int, picture: Pictures, answer: Answer) -> tuple[Any, ...]:
        assert answer.score is not None and answer.threshold
        if masks:
            values = np.asarray(answer.map)
            pixels.add(values, masks.read(picture, 0, values.shape) if is_flawed[image] else None)
        rank = 1 if answer.label == (DEFECT if is_flawed[image] else GOOD) else 2
        lead = abs(answer.score / answer.threshold - 1)
        if rank > 1:
            kept = [*wrong[answer.label], (-lead, image, answer)]
            wrong[answer.label] = sorted(kept, key=lambda own: own[0])[:_WRONG_KEPT]
        return image, answer.label, rank, answer.score, lead, True

    fields = run_rounds(plan, subject, pick, judge, skip_bad)
    tested = is_flawed[fields["trials"]["image"]]
    fields["baseline"] = float(max(tested.mean(), 1 - tested.mean()))
    return DefectEvaluation(
        **fields,
        is_flawed=tested,
        wrong=[answer for own in wrong.values() for _, _, answer in own],
        pixel_auroc=pixels.auroc() if masks else None,
    )
