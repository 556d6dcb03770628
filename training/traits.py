"""Trains the linear estimates of the traits that make strangers look alike.

python -m training.traits
"""

import numpy as np
from scipy.ndimage import gaussian_filter
from sklearn.linear_model import Ridge

import eigenlens as el
from eigenlens._machine import map_parallel
from eigenlens.faces._embedding import embedding_weights, set_landmarks
from training import _sets as sets
from training._cameras import cut_tightly
from training._portraits import main_crops
from training.embedding import save

_YOUTH = {"0-2": 0.96, "3-9": 0.76, "10-19": 0.4}  # 1 at birth, and 0 from the age of 25
_HALF_TURNED = 0.15  # how far the nose is beside the face's middle, in eye distances
_WORST_BLUR = 7  # pixels of an aligned crop
# For each trait, the estimates that count as 0 and as 1. Under the first it is mostly noise.
_RANGES = np.array([[0, 0.5], [0, 1], [0.35, 1], [0.1, 1]])


def frontality(crop):
    points = set_landmarks([crop], embedding_weights().mean_shape)[0].landmarks
    across = points[20:24].mean() - points[3:7].mean()
    return np.exp(-abs(((points[36] - points[:34].mean()) / across).real) / _HALF_TURNED)


def _cut(crop, rng):
    """A tight crop, alone or on a plain ground."""
    ground = None if rng.random() < 0.5 else rng.integers(256)
    return cut_tightly(crop, rng, 0.33, ground)


def main():
    rows = sets.wide_faces()
    found = main_crops([row["path"] for row in rows])
    crops = [crop for crop in found if crop is not None]
    youth = [_YOUTH.get(r["age"], 0) for r, c in zip(rows, found, strict=True) if c is not None]
    frontal, rng = map_parallel(frontality, crops), np.random.default_rng(0)
    blurs = rng.uniform(0.2, 1, len(crops))
    blurred = list(map(gaussian_filter, crops, _WORST_BLUR * blurs, strict=True))
    versions = crops, [_cut(crop, rng) for crop in crops], blurred
    embeddings = np.concatenate([el.FaceEmbedding().transform(own) for own in versions])
    changes = np.repeat(np.eye(3)[:, 1:], len(crops), 0)
    changes[-len(crops) :, 1] = blurs
    traits = np.column_stack([np.tile(youth, 3), np.tile(frontal, 3), changes])
    low, high = _RANGES.T
    fit = Ridge(1.0).fit(embeddings, (traits - low) / (high - low))
    save("traits-1", {"axes": fit.coef_.T, "biases": fit.intercept_})


if __name__ == "__main__":
    main()
