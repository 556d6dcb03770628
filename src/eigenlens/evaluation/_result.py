"""What an evaluation found."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from eigenlens._types import Array
from eigenlens.evaluation._plan import Plan
from eigenlens.io._dataset import Dataset
from eigenlens.model._model import Model
from eigenlens.ops.linalg._moments import class_members, wilson_interval

TRIAL = np.dtype(
    [
        ("image", int),
        ("guess", object),
        ("rank", float),
        ("score", float),
        ("lead", float),
        ("named", bool),
    ]
)
"""One test of one image. ``lead`` is how far the guess's score is above the true label's.

With no face found, the guess is None. The rank is then infinite, as for a label not in training.
"""

_OF_ANSWERS = re.compile(r"(candidate|score|photo)_\d+|x|y|width|height|threshold")  # as in a CSV
_MOST_VALUES = 30  # a column with more is an identifier, unless it is asked for by name


class Rate(NamedTuple):
    value: float
    low: float
    high: float
    n: int

    def __str__(self) -> str:
        return f"{self.value:.1%} ({100 * self.low:.1f}-{100 * self.high:.1f})"


def rate(right: Array, groups: Array, weights: Array | None = None, n_pooled: int = 0) -> Rate:
    """A weighted share with Wilson's interval, at the effective number of independent trials.

    Trials of one group (an image that is tested again, its copies, one person's photos) tend to
    agree. The spread between groups says how many independent trials they are worth. If each
    trial pools many, ``n_pooled`` is the number of those in all.
    """
    shares = np.full(len(right), 1 / len(right)) if weights is None else weights / weights.sum()
    value = float(right.mean() if weights is None else np.clip(shares @ right, 0, 1))
    codes = np.unique(groups, return_inverse=True)[1]
    effective = 1 / float(np.square(np.bincount(codes, shares)).sum())  # if groups agreed entirely
    variance = float(np.square(np.bincount(codes, shares * (right - value))).sum())
    if variance > 1e-15:
        effective = min(value * (1 - value) / variance, n_pooled or 1 / float(shares @ shares))
    return Rate(value, *wilson_interval(value, effective), len(right))


class LabelFigures(NamedTuple):
    unit: str  # what is counted
    name: str
    values: dict[str, tuple[int, float]]  # each label's count and figure, the weakest first


class Words(NamedTuple):
    labels: str
    known: str
    others: str
    pictures: str


def words_for(are_people: bool) -> Words:
    if are_people:
        return Words("people", "known people", "strangers", "photos")
    return Words("labels", "known labels", "new labels", "images")


@dataclass(frozen=True)
class OpenSet:
    """Trials of known people and of strangers, whose scores can be compared."""

    known: Array
    strangers: Array
    source: str
    has_threshold: bool

    def curve(self) -> tuple[Array, Array]:
        """Shares of strangers accepted and of known people missed, as the threshold falls."""
        bars = np.append(np.sort(self.strangers["score"])[::-1], -np.inf)
        right = np.sort(self.known["score"][self.known["rank"] == 1])
        named = len(right) - np.searchsorted(right, bars, side="right")
        return np.arange(len(bars)) / len(self.strangers), 1 - named / len(self.known)

    def to_json(self) -> dict[str, Any]:
        accepted, missed = self.curve()
        points = [np.searchsorted(accepted, share, side="right") - 1 for share in (0.01, 0.05, 0.1)]
        result: dict[str, Any] = {
            "source": self.source,
            "n_strangers": len(self.strangers),
            "n_known": len(self.known),
            "trade_off": [
                {"strangers_accepted": float(accepted[i]), "known_missed": float(missed[i])}
                for i in dict.fromkeys(points)
            ],
        }
        if self.has_threshold:
            result["at_threshold"] = {
                "strangers_accepted": float(self.strangers["named"].mean()),
                "known_missed": 1 - float((self.known["named"] & (self.known["rank"] == 1)).mean()),
            }
        return result


@dataclass(frozen=True)
class Evaluation:
    """The result of `evaluate` for one recipe or model.

    A rate is a named tuple ``(value, low, high, n)``, with a 95% interval.

    Attributes
    ----------
    accuracy, balanced_accuracy : rates
        Of the best candidate, over all test images. No face found counts as wrong.
    baseline : float
        The accuracy of always giving the commonest label.
    trials : structured array
        One row for each test of an image: its index in ``data``, the guess, the true label's rank.
    model : Pipeline
        The one fitted in the last round, on the images ``trained`` of ``data``.
    auroc, pixel_auroc, flagged : float or None, and dict
        Only for `defects`. The last is the share that is flagged, for each test label.
    mean_iou, iou : float, and dict
        Only for `segments`, whose accuracies count pixels. The second is by label.
    varied : dict
        In a sweep, its place: ``{"first": 3, "pca.n_components": 20}``, say.

    Examples
    --------
    >>> import eigenlens as el
    >>> result, = el.evaluate(sample_folder / "train", ["texture"], test=sample_folder / "test")
    >>> result.n_test, result.by("label")["brick"].n
    (24, 8)
    """

    recipe: str
    plan: Plan = field(repr=False)
    trials: Array
    model: Model
    trained: Array
    n_train: int | None
    baseline: float
    seconds: dict[str, float]
    model_bytes: int | None
    identifies: bool
    picked: Sequence[str] = ()
    open_set: OpenSet | None = None
    columns: Sequence[str] = ()
    varied: dict[str, Any] = field(default_factory=dict)
    legend: ClassVar[str] = ""
    """A sentence that explains its `figures`."""

    @property
    def protocol(self) -> str:
        return self.plan.protocol

    @property
    def data(self) -> Dataset:
        return self.plan.data

    @property
    def groups(self) -> Array:
        return self.plan.groups

    @property
    def n_crossing(self) -> int:
        return self.plan.n_crossing

    @property
    def n_test(self) -> int:
        return len(np.unique(self.trials["image"]))

    @property
    def truth(self) -> Array:
        return np.asarray(self.data.labels[self.trials["image"]])

    @property
    def right(self) -> Array:
        return np.asarray(self.trials["rank"] == 1)

    @cached_property
    def accuracy(self) -> Rate:
        return rate(self.right, self.groups[self.trials["image"]])

    @cached_property
    def balanced_accuracy(self) -> Rate:
        _, codes, counts = np.unique(self.truth, return_inverse=True, return_counts=True)
        return rate(self.right, self.groups[self.trials["image"]], 1 / counts[codes])

    @property
    def known_named(self) -> float | None:
        """The share of tests that pass the threshold with the right label, if there is one."""
        named = self.right & self.trials["named"]
        return float(named.mean()) if self.model.answers_unknown else None

    @property
    def known_refused(self) -> float | None:
        """The share of tests that are answered as unknown, if the model gives that answer."""
        return float(1 - self.trials["named"].mean()) if self.model.answers_unknown else None

    @property
    def strangers_named(self) -> float | None:
        """The share of strangers' photos that pass the threshold, if any were tested."""
        found = self.open_set
        return float(found.strangers["named"].mean()) if found and found.has_threshold else None

    @property
    def figures(self) -> dict[str, float | None]:
        """What this kind of model is measured by, besides accuracy."""
        return {}

    @property
    def label_figures(self) -> LabelFigures | None:
        """What each label is measured by, in place of its accuracy."""
        return None

    def rank(self, k: int) -> float:
        """The share of tests whose true label is among the ``k`` best candidates."""
        return float((self.trials["rank"] <= k).mean())

    def by(self, column: str) -> dict[str, Rate]:
        """Accuracy for each value of a column of the label file, or of "label"."""
        images, right = self.trials["image"], self.right
        values, codes = np.unique(self.data.column(column)[images], return_inverse=True)
        parts = class_members(codes, len(values))
        groups = self.groups[images]
        return {value: rate(right[p], groups[p]) for value, p in zip(values, parts, strict=True)}

    def breakdowns(self) -> dict[str, dict[str, Rate]]:
        """`by` for the columns asked for, or else for those with few values."""
        images = self.trials["image"]
        few = [
            name
            for name, c in self.data.columns.items()
            if 1 < len(set(c[images])) <= _MOST_VALUES and not _OF_ANSWERS.fullmatch(name)
        ]
        return {name: self.by(name) for name in self.columns or few}

    def to_json(self) -> dict[str, Any]:
        """The object that ``evaluate --json`` prints."""
        result: dict[str, Any] = {
            "recipe": self.recipe,
            "protocol": self.protocol,
            "n_train": self.n_train,
            "n_test": self.n_test,
            "accuracy": self.accuracy.value,
            "accuracy_interval": self.accuracy[1:3],
            "balanced_accuracy": self.balanced_accuracy.value,
            "balanced_accuracy_interval": self.balanced_accuracy[1:3],
            "baseline": self.baseline,
            "n_no_face": sum(guess is None for guess in self.trials["guess"]),
            "n_duplicates_across_split": self.n_crossing,
            "seconds": self.seconds,
            "model_bytes": self.model_bytes,
            "per_class": _as_json(self.by("label")),
            "by": {name: _as_json(rates) for name, rates in self.breakdowns().items()},
        }
        named = {k: getattr(self, k) for k in ("known_named", "known_refused", "strangers_named")}
        result |= {key: share for key, share in named.items() if share is not None}
        result |= {"varied": self.varied} if self.varied else {}
        result |= {"picked": list(self.picked)} if self.picked else {}
        if self.identifies:
            result["rank"] = {str(k): self.rank(k) for k in (1, 2, 3, 5, 10)}
        return result | ({"strangers": self.open_set.to_json()} if self.open_set else {})


def _as_json(rates: dict[str, Rate]) -> dict[str, Any]:
    return {key: {"accuracy": r.value, "interval": r[1:3], "n": r.n} for key, r in rates.items()}
