"""Whether labels are people, or traits that many people share."""

from typing import NamedTuple

import numpy as np

from eigenlens._types import Array
from eigenlens.faces._likeness import pair_scores, pair_threshold
from eigenlens.ops._intervals import wilson_interval

_LOOK_ALIKES = 0.01  # the share of them that pass for one person
_MATCHING = 0.45  # a person's photos match in nine pairs of ten, and a trait's in one of fifty


class Verdict(NamedTuple):
    are_people: bool
    reason: str


def judge_labels(embeddings: Array, codes: Array) -> Verdict:
    """Doubt counts for people, since only `faces` can answer "unknown"."""
    n_labels = len(set(codes.tolist()))
    if n_labels in (1, len(codes)):
        return Verdict(True, "with one label or one image a label")
    pairs = np.triu_indices(len(codes), 1)
    scores = pair_scores(embeddings, embeddings)[pairs]
    same, match = (codes == codes[:, None])[pairs], scores >= pair_threshold(_LOOK_ALIKES)
    n_free = len(codes) - n_labels  # the pairs are worth about this many independent trials
    # Every label has the same say, so that one folder of guests cannot outvote the family.
    owners = codes[pairs[0]][same]
    share = float(np.mean([match[same][owners == code].mean() for code in set(owners.tolist())]))
    measure = f"{share:.0%} of the pairs within a label look like one person"
    if wilson_interval(share, n_free)[1] < _MATCHING:
        return Verdict(False, f"but the labels look like traits, not people: {measure}")
    closer_within = (scores[same][:, None] > scores[~same]).mean()
    if match[~same].mean() > _MATCHING and wilson_interval(closer_within, n_free)[1] < 0.8:
        return Verdict(False, "but the labels look like traits: the same person is in several")
    certainty = "look like" if share >= _MATCHING else "may be"
    return Verdict(True, f"and the labels {certainty} people: {measure}")
