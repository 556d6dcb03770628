"""Where to draw the line between known people and strangers, from the gallery alone."""

import math
from typing import NamedTuple

import numpy as np

from eigenlens._types import Array

# What strangers' best scores are like with `FaceDescriptor`: mean and deviation, times
# people ** -0.3. A small gallery cannot measure its own, and leans on these.
_USUAL = np.array([0.32, 0.06])
_CAUTION = 1.25  # look-alikes make the real tail heavier than a gallery shows


class Calibration(NamedTuple):
    stranger_mean: float
    stranger_deviation: float
    known_floor: float  # the score that nine in ten left-out photos of known people reach

    def _stranger_quantile(self, rate: float) -> float:
        """A best score is a maximum, so its tail follows Gumbel's law."""
        steps = -math.log(-math.log1p(-rate)) - np.euler_gamma
        return self.stranger_mean + self.stranger_deviation * math.sqrt(6) / math.pi * steps

    def threshold(self, rate: float) -> float:
        """Lets in ``rate`` of strangers, or as few as a tenth of that where it costs little."""
        return min(
            max(self.known_floor, self._stranger_quantile(rate)), self._stranger_quantile(rate / 10)
        )


def left_out_scores(
    inverse: Array, dual: Array, people: list[Array], energies: Array
) -> tuple[Array, Array]:
    """Score each photo as if its person, and then as if only it, had not been enrolled.

    Both follow in closed form from the inverse of the regularised Gram matrix. ``dual`` is that
    inverse times the one-hot labels, and ``energies`` its sum over each person's own photos. The
    second score keeps the whole gallery's scale, which is the one that a new photo will meet.
    """
    as_strangers, as_known = [], []
    for person, photos in enumerate(people):
        rows = dual[photos].astype(np.float64)
        if len(people) > 1:
            residuals = np.linalg.solve(inverse[np.ix_(photos, photos)], rows)
            remaining = np.maximum(energies - (rows * residuals).sum(0), 1e-12)
            as_strangers.append(np.delete(-residuals / np.sqrt(remaining), person, 1).max(1))
        if len(photos) > 1:
            as_known.append(
                (1 - rows[:, person] / inverse[photos, photos]) / math.sqrt(energies[person])
            )
    return np.concatenate(as_strangers or [np.zeros(1)]), np.concatenate(as_known or [np.zeros(1)])


def calibrate_threshold(scores: Array, as_known: Array, count: int) -> Calibration:
    """From the `left_out_scores` of a gallery of ``count`` people."""
    evidence = len(scores) * (count - 1) / count
    # A score far above the rest is a mislabelled photo, which must not shut everyone out.
    scores = scores[scores <= 2.4 * max(np.median(scores), 0.02)]
    # With one person fewer in the gallery, those scores run higher than real strangers' do.
    measured = np.array([scores.mean(), _CAUTION * scores.std()]) * ((count - 1) / count) ** 0.4
    trust = evidence / (evidence + 6)
    mean, deviation = trust * measured + (1 - trust) * _USUAL * count**-0.3
    return Calibration(mean, deviation, float(np.quantile(as_known, 0.1)))
