"""The classifier of the ``texture`` recipe."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit, softmax

from eigenlens._answer import Answer
from eigenlens._machine import spans
from eigenlens._messages import InputError, counted, first_few, note, option
from eigenlens._settings import check_number
from eigenlens._types import Array
from eigenlens.ops.linalg._nystroem import NystroemPoints
from eigenlens.ops.linalg._ridge import ridge_with_left_out
from eigenlens.steps._validation import check_rows
from eigenlens.steps.heads._base import Decision
from eigenlens.steps.heads._calibrated import balanced_sample, fit_softmax
from eigenlens.steps.heads._kernel_ridge import KernelRidge
from eigenlens.surfaces._colour import COLOUR_NAMES, HUE, are_grey
from eigenlens.surfaces._descriptor import BINS_A_RADIUS
from eigenlens.surfaces._novelty import Novelty

_COLOUR = slice(-len(COLOUR_NAMES), None)
_SHARES = 0.5, 0.75, 0.25, 0.0  # a tie goes to the first
_HUE_SHARE = 0.2  # of the colour's variance
# A value that hardly varies in training must not be blown up.
_LEAST_SPREAD, _LEAST_HUE_SPREAD = 0.015, 0.005
_TRIAL_SAMPLES, _TRIAL_PENALTY = 500, 0.03
_ENOUGH = 8  # pictures of a label, to show how much they vary
_STEEPNESS = 4  # a usual sample of a known label then keeps over 99% of its probability
_NOVELTY = "members", "codes", "dual", "usual", "left_out"


@dataclass(repr=False, eq=False, kw_only=True)
class TextureRidge(KernelRidge):
    """A `KernelRidge` for `TextureDescriptor` that weighs colour, and answers "unknown".

    `predict` gives the best label, and `predict_proba` holds among the known labels. The scores of
    `identify` are those probabilities times the sample's familiarity, from 0 to 1. A label needs a
    familiarity of a half. Both that limit and the weight of colour come from leaving out each
    training sample in turn.

    Parameters
    ----------
    false_reject_rate : float, default 0.03
        The share of pictures of the known labels that may be answered as unknown. 0 refuses none
        for being unfamiliar. It can be changed after fitting.
    colour_share : float, optional
        Colour's share of the features' variance, below 1. By default it is the best of 0, 0.25,
        0.5 and 0.75.
    gamma, regularization, balanced, n_views, n_landmarks, device
        As for `KernelRidge`, but ``n_views`` is 2 and ``n_landmarks`` is 5000 by default.

    Attributes
    ----------
    colour_share_ : float
        0 if the rows have no colour values.
    takes_grey_ : bool array, shape (n_classes,)
        Whether a grey picture may get each label, since a third of its own were grey. None if
        colour is not used.

    Examples
    --------
    >>> import eigenlens as el, skimage.data
    >>> model = el.train(sample_folder / "train", "texture")
    >>> type(model["classify"]).__name__, el.identify(model, skimage.data.coins())[0].reason
    ('TextureRidge', 'stranger')
    """

    false_reject_rate: float = 0.03
    colour_share: float | None = None
    n_views: int = 2
    n_landmarks: int = 5000

    answers_unknown = True
    stored: ClassVar = KernelRidge.stored | {
        "colour_share_": "number",
        "colour_scales_": "float? s",
        "takes_grey_": "values? c",
        "novelty_members_": "values? n v",
        "novelty_codes_": "values? n",
        "novelty_dual_": "float? r c",
        "novelty_usual_": "float? c",
        "novelty_left_out_": "float? n t",
    }

    def check_settings(self) -> None:
        super().check_settings()
        check_number(option("false_reject_rate"), self.false_reject_rate, 0.5, zero=True)
        if self.colour_share is not None:
            check_number("colour_share", self.colour_share, 0.99, zero=True)

    @property
    def _has_colour(self) -> bool:
        """Not where `TextureDescriptor` turned colour off, and left only whole histograms."""
        n_patterns = self.n_features_in_ - len(COLOUR_NAMES)
        return bool(n_patterns > 0 and n_patterns % (self.n_views * BINS_A_RADIUS) == 0)

    def _views(self, rows: Array) -> Array:
        views = super()._views(rows[:, : _COLOUR.start] if self._has_colour else rows)
        if self.colour_scales_ is None:
            return views
        return np.hstack(
            [views, np.repeat(rows[:, _COLOUR] * self.colour_scales_, self.n_views, 0)]
        )

    def restore(self) -> None:
        if (scales := self.colour_scales_) is not None and not (
            len(scales) == len(COLOUR_NAMES) and self.takes_grey_ is not None and self._has_colour
        ):
            raise InputError("the colour's weights do not match the features")
        super().restore()
        parts = [getattr(self, f"novelty_{name}_") for name in _NOVELTY]
        if parts[0] is None:  # an older model's points, with the labels that it gives them, suffice
            scores = self._points.own_scores(self.dual_coef_, self.regularization_)
            return self._fit_novelty(scores[:: self.n_views].argmax(1))
        self._novelty = Novelty(self._points, *parts)
        # A trial shows that the parts fit each other, before any picture depends on it.
        self.decide(np.zeros((1, self.n_features_in_), np.float32))

    def _fit_exactly(self, rows: Array) -> None:
        self.colour_share_: float = 0
        self.colour_scales_: Array | None = None
        self.takes_grey_: Array | None = None
        if self._has_colour:
            self._weigh_colour(rows, self._sample.codes)
        super()._fit_exactly(rows)
        self._fit_novelty(self._sample.codes)
        sizes = self._sample.class_sizes
        if (usual := np.median(sizes)) < _ENOUGH:
            note(f"With under {_ENOUGH} pictures a label, new things often get a label too.")
        if rare := self.classes_[sizes < min(usual / 4, _ENOUGH)].tolist():
            note(f"With so few pictures, these will often be unknown: {first_few(rare)}")

    def _fit_novelty(self, codes: Array) -> None:
        self._novelty = Novelty.of(self._points, codes, self.n_views, len(self.classes_))
        for name in _NOVELTY:
            setattr(self, f"novelty_{name}_", getattr(self._novelty, name))

    def _weigh_colour(self, rows: Array, codes: Array) -> None:
        views, colour = self._views(rows), rows[:, _COLOUR]
        shares = np.full(len(COLOUR_NAMES), (1 - _HUE_SHARE) / len(COLOUR_NAMES[: HUE.start]))
        spreads = colour.std(0) + _LEAST_SPREAD
        shares[HUE], spreads[HUE] = _HUE_SHARE / 2, colour[:, HUE].std(0) + _LEAST_HUE_SPREAD
        # With these scales, colour has up to as much variance as the patterns.
        patterns = max(float(views.var(0).sum()), 1e-6)
        even = (np.sqrt(shares * patterns) / spreads).astype(np.float32)
        later_copies = [index for group in self._sample.copies for index in group[1:]]
        chosen = np.setdiff1d(np.arange(len(codes)), later_copies)
        chosen = chosen[balanced_sample(codes[chosen], _TRIAL_SAMPLES)]
        targets, counts = self._targets(codes[chosen]), np.bincount(codes[chosen])

        def loss(share: float) -> float:
            weighed = colour[chosen] * even * (share / (1 - share)) ** 0.5
            points = NystroemPoints.of(
                np.hstack([views[self.n_views * chosen], weighed]), self.gamma
            )
            kernel, lost = points.own_kernel()
            errors = ridge_with_left_out(kernel, lost + _TRIAL_PENALTY, targets, 1)[1]
            return fit_softmax(targets - errors, codes[chosen], np.ones(len(chosen)), counts).loss

        share = min(_SHARES, key=loss) if self.colour_share is None else self.colour_share
        if share:
            self.colour_share_, self.colour_scales_ = share, even * (share / (1 - share)) ** 0.5
            is_usual = 3 * np.bincount(codes, are_grey(colour)) >= np.bincount(codes)
            self.takes_grey_ = is_usual.astype(np.uint8)

    def _lack_colour(self, rows: Array, raw_scores: Array) -> Array:
        if self.takes_grey_ is None:
            return np.zeros(len(rows), bool)
        return np.asarray(are_grey(rows) & (self.takes_grey_[raw_scores.argmax(1)] == 0))

    def decide(self, X: Any, pictures: Array | None = None) -> Decision:
        self.check_settings()
        rows, parts = check_rows(self, X), []
        for part in spans(len(rows), 1024):
            kernel = self._points.kernel(self._views(rows[part]))
            parts.append(
                (self._scores(kernel), self._novelty.excess(kernel, self.false_reject_rate))
            )
        raw, excess = map(np.concatenate, zip(*parts, strict=True))
        excess[self._lack_colour(rows, raw)] = np.inf
        scores = softmax(raw, 1) * expit(-_STEEPNESS * excess.clip(None, 15))[:, None]
        return Decision(raw, scores, self.thresholds(X, scores), excess <= 0, lambda *_: "")

    def reported(self, X: Any, raw_scores: Array) -> Array:
        return self.decide(X).scores

    def thresholds(self, X: Any, scores: Array, pictures: Array | None = None) -> Array:
        return np.asarray(scores.max(1) / scores.sum(1) / 2)

    def answer(self, X: Any, top: int, pictures: Array | None = None) -> list[Answer]:
        answers = super().answer(X, top)
        if self.takes_grey_ is not None and not self.takes_grey_.all():
            for index in np.flatnonzero(are_grey(check_rows(self, X))):
                if answers[index].label is None:
                    answers[index] = replace(answers[index], reason="no colour")
        return answers

    def _checked_scores(self, X: Any) -> Array:
        scores = self.raw_scores(X)
        if count := np.count_nonzero(self._lack_colour(check_rows(self, X), scores)):
            fault = (
                f"This model needs colour, and cannot judge {counted(int(count), 'grey picture')}. "
                "To use grey ones, which are all that `read_image` gives, train it with the "
                "setting describe.colour=false."
            )
            if 2 * count > len(scores):  # a few may just show something grey
                raise InputError(fault)
            note(fault)
        return scores

    def predict(self, X: Any) -> Array:
        """The best label for each sample, even for one that `identify` answers as unknown."""
        return np.asarray(self.classes_[self._checked_scores(X).argmax(1)])

    def predict_proba(self, X: Any) -> Array:
        """Probabilities of shape ``(n, n_classes)``, given that each sample has a known label."""
        return np.asarray(softmax(self._checked_scores(X), 1))
