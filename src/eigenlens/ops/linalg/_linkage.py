"""Average linkage, for scores of the form ``a·b - offset(a) - offset(b)``.

The mean score between two clusters is then the score of their means, so no list of pairs is kept.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from eigenlens._machine import spans
from eigenlens._messages import progress
from eigenlens._types import Array
from eigenlens.ops.linalg._copies import merge_groups
from eigenlens.ops.linalg._moments import class_members

EXACT_UP_TO = 8000
"""Rows that have a partner. Their scores take 256 MB."""
_TILE = 2048


def _scores(first: Array, second: Array) -> Array:
    """A row's last value is its offset."""
    scores: Array = first[:, :-1] @ second[:, :-1].T
    scores -= first[:, -1:]
    scores -= second[:, -1]
    return scores


def _best_partners(rows: Array) -> tuple[Array, Array]:
    """Each row's best other row, and its score."""
    partners, best = np.zeros(len(rows), int), np.full(len(rows), -np.inf)
    parts = spans(len(rows), _TILE)
    for index, own in enumerate(parts):
        progress("Comparing all pairs", index, len(parts))
        for other in parts[: index + 1]:
            scores = _scores(rows[own], rows[other])
            if other == own:
                np.fill_diagonal(scores, -np.inf)
            for here, there, table in ((own, other, scores), (other, own, scores.T)):
                better = np.flatnonzero((tops := table.max(1)) > best[here])
                best[here][better] = tops[better]
                partners[here][better] = there.start + table[better].argmax(1)
    return partners, best


class Penalties(NamedTuple):
    """What is taken off the score of two clusters."""

    lone: float = 0  # if both were of one row, since a single score is less sure than a mean
    rivals: float = 0  # if any of their pairs are rivals
    rival_pair: float = 0  # from each such pair's own score


def _link(rows: Array, sizes: Array, rivals: csr_array, least: float, less: Penalties) -> Array:
    """For each row, the row that stands for its cluster, by chains of nearest neighbours."""
    scores, sizes = _scores(rows, rows), sizes.astype(np.float32)
    for row in np.flatnonzero(is_lone := sizes == 1) if less.lone else ():
        scores[row] -= np.float32(less.lone) * is_lone
    pairs = rivals.tocoo()
    scores[pairs.coords] -= less.rival_pair * pairs.data / (sizes[pairs.row] * sizes[pairs.col])
    rivals_of = np.split(rivals.indices, rivals.indptr[1:-1])
    np.fill_diagonal(scores, -np.inf)
    owners, gone = np.arange(len(rows)), np.zeros(len(rows), np.float32)
    for first in range(len(rows)):
        chain: list[int] = []
        while chain or not gone[first]:
            chain = chain or [first]
            line = scores[chain[-1]] + gone
            line[owners[rivals_of[chain[-1]]]] -= less.rivals
            near = int(line.argmax())
            if line[near] < least:  # averaging raises no score, so it stays alone
                gone[chain.pop()] = -np.inf
            elif len(chain) > 1 and line[chain[-2]] >= line[near] - 1e-6:
                kept, lost = sorted((chain.pop(), chain.pop()))
                share = sizes[lost] / (sizes[kept] + sizes[lost])
                scores[kept] = scores[:, kept] = (1 - share) * scores[kept] + share * scores[lost]
                sizes[kept] += sizes[lost]
                rivals_of[kept] = np.concatenate([rivals_of[kept], rivals_of[lost]])
                owners[owners == lost], gone[lost] = kept, -np.inf
            else:
                chain.append(near)
    return owners


def _blocks(partners: Array, linked: Array) -> list[Array]:
    """Sets of rows that lead to each other through best partners."""
    codes = merge_groups(len(partners), [linked], [partners[linked]])
    groups = (group for group in class_members(codes, codes.max() + 1) if len(group) > 1)
    return [group[part] for group in groups for part in spans(len(group), EXACT_UP_TO)]


def average_linkage(
    rows: Array,
    offsets: Array,
    least: float,
    *,
    sizes: Array | None = None,
    rivals: Array | None = None,
    penalties: Penalties = Penalties(),  # noqa: B008  (it cannot change)
) -> Array:
    """A cluster number for each row. Clusters merge while their mean score is at least ``least``.

    A row may be the mean of several, as ``sizes`` counts them. ``rivals`` has shape (2, n): the
    pairs of rows that should stay apart, each both ways round.

    Past `EXACT_UP_TO`, the first merges are made among rows that best partners connect.
    """
    means = np.column_stack([rows, offsets]).astype(np.float32, copy=False)
    sizes = np.ones(len(rows)) if sizes is None else sizes.astype(float)
    rivals = np.empty((2, 0), int) if rivals is None else rivals
    clusters, active = np.arange(len(rows)), np.arange(len(rows))
    while len(active) > 1:
        blocks, owners = [active], np.arange(len(rows))
        if not (exact := len(active) <= EXACT_UP_TO):
            partners, best = _best_partners(means[active])
            linked = np.flatnonzero(best >= least)
            exact = len(linked) <= EXACT_UP_TO
            blocks = [active[b] for b in ([linked] if exact else _blocks(partners, linked))]
            active = active[linked]
        apart = csr_array((np.ones(rivals.shape[1]), clusters[rivals]), (len(rows),) * 2)
        for block in (block for block in blocks if len(block)):
            own = apart[block][:, block]
            owners[block] = block[_link(means[block], sizes[block], own, least, penalties)]
        for lost in (merged := np.flatnonzero(owners != np.arange(len(rows)))):
            kept = owners[lost]
            sizes[kept] += sizes[lost]
            means[kept] += (means[lost] - means[kept]) * (sizes[lost] / sizes[kept])
        clusters, active = owners[clusters], np.setdiff1d(active, merged)
        if exact or not len(merged):
            break
    return np.unique(clusters, return_inverse=True)[1]
