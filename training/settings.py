"""Shows what each scalar setting of `EmbeddingGallery` trades, on the training halves alone.

python -m training.settings

People are enrolled and strangers in turn. Each row changes one setting from the shipped one. A
setting is chosen to name the most people while strangers from one camera stay near 1%.
"""

from unittest.mock import patch

import numpy as np

import eigenlens as el
from benchmarks._galleries import drawn, people
from benchmarks._recognisers import recognisers
from benchmarks._timing import Quiet, print_header, print_row
from benchmarks.households import known_rates, newcomer_rates, one_camera_rates
from eigenlens.steps.classify import _embedding_gallery, _population

OTHER_VALUES = [
    (_embedding_gallery, "_EXTRA_PEOPLE", (4, 40)),
    (_embedding_gallery, "_PER_PERSON", (1, 4)),
    (_embedding_gallery, "_CAUTION_WITH_CROPS", (1, 10, 40)),
    (_population, "_SHARED", (0, 0.6)),
    (_population, "_SAME_MOMENT", ((0.6, 0.8), (0.95, 0.99))),
]


def figures(photos, crops):
    lfw, rng = people("lfw/train"), np.random.default_rng(0)
    shares = []
    for n_people, n_photos, count in ((1, 1, 400), (4, 3, 100), (40, 7, 10)):
        galleries = [drawn(lfw, n_people, n_photos, rng) for _ in range(count)]
        rest = ({k: [p for p in lfw[k] if p not in g[k]] for k in g} for g in galleries)
        pairs = zip(galleries, rest, strict=True)
        shares.append(np.mean([known_rates(photos, *pair)[1] for pair in pairs]))
    shares += [one_camera_rates(crops[name], name, 100).mean() for name in crops]
    shares.append(newcomer_rates(photos, drawn(lfw, 4, 3, rng), people("yale-b/train")).mean())
    return [f"{share:.1%}" for share in shares]


def main():
    photos = recognisers()["`faces`"]
    crops = {name: recognisers(name)["`faces`"] for name in ("orl/train", "yale-b/train")}
    named = [f"Named: {size}" for size in ("1 x 1", "4 x 3", "40 x 7")]
    print_header("Settings", "Setting", *named, *(f"Strangers: {n}" for n in (*crops, "newcomer")))
    print_row("As shipped", *figures(photos, crops))
    for module, name, values in OTHER_VALUES:
        for value in values:
            with patch.object(module, name, value):
                print_row(f"{name} = {value}", *figures(photos, crops))
    for penalty in (2, 200):
        for system in (photos, *crops.values()):
            system.gallery = el.EmbeddingGallery(regularization=penalty)
        print_row(f"regularization = {penalty}", *figures(photos, crops))


if __name__ == "__main__":
    with el.listen(Quiet()):
        main()
