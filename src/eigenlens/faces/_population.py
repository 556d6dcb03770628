"""How alike two faces are, on the scale of `EmbeddingGallery`'s scores."""

from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from eigenlens._machine import spans
from eigenlens._types import Array
from eigenlens._weights import load_weights
from eigenlens.ops._arrays import spread_sample
from eigenlens.ops.linalg._distances import unit_rows
from eigenlens.ops.linalg._moments import class_members
from eigenlens.ops.linalg._ridge import one_hot, solve_ridge

_CROWDING = 0.85  # the share of a face's excess likeness to the commonest faces that is taken off
_SHARED = 0.3  # the same, of the gallery's other people's scores, which overlap with that
_SAME_MOMENT = 0.8, 0.9  # cosines from which two photos count partly, and wholly, as one
_MOST_COMPARED = 1000  # photos or people, so that time stays linear
_FEWEST_TO_MEASURE = 8  # people
STRANGERS, TRAITS = "embedding-strangers-1", "traits-1"
_TRAIT_MARGINS = 0.025, 0.14, 0.25, 0.35  # for a face that is young, frontal, cut tightly, blurred
# The more people a gallery has, the more of what they share with strangers its regression leaves
# out. So each margin is divided by this power of their number.
_FADING = 1, 0.3, 0.1, 0.1


def photo_shares(rows: Array, codes: Array) -> Array:
    """How much each unit row counts. Near-copies of one person share a count of 1."""
    shares, (low, high) = np.ones(len(rows), np.float32), _SAME_MOMENT
    for photos in (p for p in class_members(codes, codes.max() + 1) if len(p) > 1):
        compared = photos[spread_sample(len(photos), _MOST_COMPARED)]
        for part in (photos[span] for span in spans(len(photos), 4096)):
            alike = np.clip((rows[part] @ rows[compared].T - low) / (high - low), 0, 1)
            others = np.where(part[:, None] == compared, 0, alike).sum(1)
            shares[part] = 1 / (1 + others * len(photos) / len(compared))
    return shares


def weighted_scatter(rows: Array, shares: Array) -> Array:
    scatter = np.zeros((rows.shape[1],) * 2, rows.dtype)
    for part in spans(len(rows), 8192):
        scaled = rows[part] * np.sqrt(shares[part])[:, None]
        scatter += scaled.T @ scaled
    return scatter


def _weighted_sums(rows: Array, shares: Array, codes: Array) -> Array:
    return np.asarray(csr_array((shares, (codes, np.arange(len(codes))))) @ rows)


def ridge_directions(
    rows: Array, shares: Array, codes: Array, penalty: float, scatter: Array | None = None
) -> Array:
    """Unit rows from weighted ridge regression to one-hot labels, by its smaller system."""
    if len(rows) < rows.shape[1]:
        roots = np.sqrt(shares)[:, None]
        scaled = rows * roots
        dual = solve_ridge(scaled @ scaled.T, penalty, roots * one_hot(codes, codes.max() + 1))
        return unit_rows(dual.T @ scaled)
    scatter = weighted_scatter(rows, shares) if scatter is None else scatter.copy()
    return unit_rows(solve_ridge(scatter, penalty, _weighted_sums(rows, shares, codes).T).T)


def passed_by(rate: float, tail: Array) -> float:
    """The score that this share of a normal distribution, of (mean, deviation), passes."""
    return float(tail[0] - tail[1] * NormalDist().inv_cdf(max(rate, 1e-300)))


class Templates(NamedTuple):
    weights: Array  # (people, values)
    offsets: Array


class Population(NamedTuple):
    """Faces as a mixture, whose components are such as small children or wearers of sunglasses."""

    centres: Array
    variances: Array  # within a component, along each value; 1 along a usual face
    usual_likeness: Array
    # The mixture says nothing of what is unlike all faces, so that gains no more than a face can.
    least_likeness: Array
    least_spread: Array
    tail: Array  # the normal distribution that fits look-alike strangers' highest scores

    def likeness(self, rows: Array) -> Array:
        """To the two nearest components. Faces near the centre of one resemble many people."""
        return np.asarray(np.partition(rows @ self.centres.T, -2, 1)[:, -2:].mean(1))

    def could_have_made(self, rows: Array) -> bool:
        """Whether unit rows spread their energy over their values as these faces' do.

        Other libraries' features are far from that, even if they have as many values.
        """
        if rows.shape[1] != len(self.variances):
            return False
        energies = np.square(rows).mean(0).reshape(16, -1).sum(1)
        ratios = energies / self.variances.reshape(16, -1).sum(1) * self.variances.sum()
        return bool(((ratios > 0.05) & (ratios < 3)).all())

    def crowding(self, rows: Array) -> Array:
        likeness = np.maximum(self.likeness(rows), self.least_likeness)
        return np.asarray(_CROWDING * (likeness - self.usual_likeness))

    def spreads(self, directions: Array) -> Array:
        spreads = np.sqrt(np.square(directions) @ self.variances)
        return np.asarray(np.maximum(spreads, self.least_spread))

    def standardise(self, directions: Array, shared: Array | float = 0) -> Templates:
        """Templates against which strangers score alike, whatever unit direction each has."""
        spreads = self.spreads(directions)
        offsets = (self.crowding(directions) + shared) / spreads
        weights = directions / spreads[:, None]
        return Templates(weights.astype(np.float32), offsets.astype(np.float32))

    def enrol(
        self, rows: Array, shares: Array, codes: Array, penalty: float, scatter: Array | None = None
    ) -> Templates:
        """From unit rows. Each direction leaves out some of what the other people have too."""
        directions = ridge_directions(rows, shares, codes, penalty, scatter)
        means = _weighted_sums(rows, shares, codes)
        means /= np.bincount(codes, shares)[:, None]
        # The others are strangers to each person. What they still score, so would their like.
        shared = directions @ means.sum(0) - np.einsum("ij,ij->i", directions, means)
        shared /= max(len(directions) - 1, 1)
        return self.standardise(directions, _SHARED * np.maximum(shared, 0))

    def scores(self, rows: Array, templates: Templates) -> Array:
        scores: Array = rows @ templates.weights.T
        scores -= templates.offsets
        scores -= self.crowding(rows)[:, None]
        return scores

    def threshold(self, rate: float) -> float:
        """What this share of strangers of a person's gender, age and origin pass."""
        return passed_by(rate, self.tail)

    def own_tail(self, rows: Array, shares: Array, codes: Array, templates: Templates) -> Array:
        """As ``tail``, from what a gallery's people score against each other.

        The median and the quartiles ignore a pair of twins, or one person under two names.
        """
        if len(templates.weights) < _FEWEST_TO_MEASURE:
            return np.zeros(2)
        kept = np.flatnonzero(np.diff(np.floor(np.cumsum(shares, dtype=float) + 0.5), prepend=0))
        kept = kept[spread_sample(len(kept), _MOST_COMPARED)]
        people = spread_sample(len(templates.weights), _MOST_COMPARED)
        scores = self.scores(rows[kept], Templates(*(column[people] for column in templates)))
        low, middle, high = np.percentile(scores[codes[kept, None] != people], [25, 50, 75])
        return np.array([middle, (high - low) / 1.349])


@cache
def population(name: str) -> Population:
    return Population(**load_weights(name))


@cache
def _trait_weights() -> dict[str, Array]:
    return load_weights(TRAITS)


def margins(embeddings: Array, n_people: int = 1) -> Array:
    """How much higher than usual the strangers score who share each face's traits.

    Posed children and tight or blurred crops are more alike than the faces that set the thresholds.
    The traits are read from the unit embedding, so the framing of its photo has no say.
    """
    traits = embeddings @ _trait_weights()["axes"] + _trait_weights()["biases"]
    return np.asarray(traits.clip(0, 1) @ (_TRAIT_MARGINS / np.power(n_people, _FADING)))


def pair_terms(embeddings: Array) -> tuple[Array, Array]:
    """Rows and offsets, such that two faces score the rows' product less both offsets."""
    rows, offsets = np.empty(embeddings.shape, np.float32), np.empty(len(embeddings), np.float32)
    strangers = population(STRANGERS)
    for part in spans(len(rows), 4096):
        spreads = strangers.spreads(embeddings[part])
        rows[part] = embeddings[part] / np.sqrt(spreads)[:, None]
        offsets[part] = strangers.crowding(embeddings[part]) * (1 + 1 / spreads) / 2
    return rows, offsets


def pair_scores(first: Array, second: Array) -> Array:
    """The same either way round, which a gallery's scores are only nearly."""
    (rows, offsets), (columns, others) = pair_terms(first), pair_terms(second)
    return np.asarray(rows @ columns.T - (offsets[:, None] + others))


def pair_threshold(rate: float) -> float:
    """The score that this share of strangers of one gender, age and origin pass."""
    return population(STRANGERS).threshold(rate)


def pair_thresholds(first: Array, second: Array, rate: float) -> Array:
    """For each pair of `pair_scores`, the score that this share of strangers like them pass."""
    return np.asarray(pair_threshold(rate) + (margins(first)[:, None] + margins(second)) / 2)
