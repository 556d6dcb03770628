"""Fits a `Population`: kinds of faces, the spread within a kind, and what strangers score."""

import numpy as np
from scipy.special import ndtri
from sklearn.cluster import KMeans

from eigenlens.faces._population import Population
from eigenlens.ops.linalg._distances import unit_rows
from eigenlens.ops.linalg._moments import class_members

_KINDS = 96
_FEWEST = 50  # in a kind, so that no centre describes any one person
# Rarer scores are mostly of people who are in the set twice.
_RATES = np.geomspace(3e-2, 5e-4, 8)


def _tail(population, rows, groups):
    scores = []
    for members in class_members(groups, groups.max() + 1):
        pairs = population.scores(rows[members], population.standardise(rows[members]))
        scores.append(pairs[~np.eye(len(members), dtype=bool)])
    passed = np.quantile(np.concatenate(scores), 1 - _RATES)
    return np.polynomial.polynomial.polyfit(-ndtri(_RATES), passed, 1)


def fit_population(rows, portraits):
    """The rotation that leaves the rows' values uncorrelated within a kind, and its population."""
    rows = unit_rows(rows)
    kinds = KMeans(_KINDS, n_init=1, max_iter=50, random_state=0).fit(rows)
    variances, rotation = np.linalg.eigh(
        np.cov(rows - kinds.cluster_centers_[kinds.labels_], rowvar=False)
    )
    variances, rotation = variances[::-1], rotation[:, ::-1].astype(np.float32)
    sizes = [len(set(portraits.owners[kinds.labels_ == kind])) for kind in range(_KINDS)]
    centres = kinds.cluster_centers_[np.array(sizes) >= _FEWEST] @ rotation
    faces = rows[portraits.plain] @ rotation
    spreads = np.sqrt(np.square(faces) @ variances)
    variances, spreads = variances / spreads.mean() ** 2, spreads / spreads.mean()
    likeness = Population(centres, *[None] * 5).likeness(faces)
    limits = [likeness.mean()], np.quantile(likeness, [0.3]), np.quantile(spreads, [0.01])
    population = Population(centres, variances, *map(np.array, limits), None)
    return rotation, population._replace(tail=_tail(population, faces, portraits.groups))
