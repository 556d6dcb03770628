"""Trains builtin:gender: the recipe `attribute`, on FairFace's labels of perceived gender.

python -m training.gender
"""

import numpy as np

import eigenlens as el
from eigenlens._weights import weights_file
from eigenlens.io._pictures import Pictures
from eigenlens.model.streams._reading import read_all
from training import _sets as sets

ABOUT = (
    "Perceived gender, as FairFace's annotators labelled appearance. "
    "It says nothing about who someone is."
)


def main():
    crops = sets.table("fairface/train.csv")
    rows = crops + sets.wide_faces()
    data = el.Dataset(*(np.array([str(row[key]) for row in rows]) for key in ("path", "label")))
    model = el.recipe("attribute")
    # A model of crops takes tight crops as they are, even in profile, and searches all else.
    model.fit_intake(Pictures.of(row["path"] for row in crops))
    reading, every = read_all(model, data, False, model.chain, len(data)), np.arange(len(data))
    reading.fit(model.chain, every)
    model.facts["training images"] = str(len(reading.usable(every)))
    model.facts |= {"about": ABOUT, "without a face": "no label, even from predict"}
    el.save(model, file := weights_file("gender-1"))
    file.chmod(0o644)
    file.with_name(f".{file.name}.lock").unlink(missing_ok=True)
    print(f"Penalty {model['classify'].regularization_}; {file.stat().st_size / 1e3:.0f} kB")


if __name__ == "__main__":
    main()
