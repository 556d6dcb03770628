"""Trains builtin:gender: the recipe `attribute`, on FairFace's labels of perceived gender.

python -m training.gender
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import Ridge

import eigenlens as el
from eigenlens._machine import map_parallel
from eigenlens._weights import weights_file
from eigenlens.io._pictures import Pictures
from eigenlens.model._fit import read_all
from training import _sets as sets
from training._cameras import from_afar

ABOUT = (
    "Perceived gender, as FairFace's annotators labelled appearance. "
    "It says nothing about who someone is."
)
_YOUTH = {"0-2": 1, "3-9": 0.7, "10-19": 0.2}
_SIDES = 20, 80  # pixels, of the faces in the shrunk copies
_FOLDS = 5
_GAP_WEIGHT = 5  # of each group's squared gap between probability and accuracy, beside the log loss
# FairFace's labels say how a child looks. Whether it is a boy or a girl is guessed less often.
_CHILD_CAUTION = 0.06


def shrunk_copies(model, rows, face_shares):
    """Which rows' copies still show a face, their features, and how much smaller each is."""
    sides = np.exp(np.random.default_rng(0).uniform(*np.log(_SIDES), len(rows)))
    copies = map_parallel(
        lambda i: from_afar(el.read_image(rows[i]["path"]), sides[i] / face_shares[i]),
        range(len(rows)),
    )
    regions = model.intake().main_regions(Pictures.of(copies))
    found = np.flatnonzero([region.crop is not None for region in regions])
    return found, model.describe([regions[i].crop for i in found]), np.log(_SIDES[1] / sides[found])


def fit_confidence(head, features, owners, smallness, labels, ages):
    """Makes the head less sure of young and of small faces, as far as it is less often right.

    Youth and smallness are estimated from the features. They and the head's scores come from fits
    without the face at hand, in either size.
    """
    traits = np.column_stack([[_YOUTH.get(age, 0) for age in ages], smallness]).astype(np.float32)
    estimator = Ridge(features.var(0).sum())
    scores, estimates = np.empty(len(owners)), np.empty(traits.shape)
    for held in (owners % _FOLDS == fold for fold in range(_FOLDS)):
        plain = ~held & (smallness == 0)
        twin = clone(head).set_params(regularization=head.regularization_)
        scores[held] = twin.fit(features[plain], labels[plain]).decision_function(features[held])
        estimates[held] = estimator.fit(features[~held], traits[~held]).predict(features[held])
    leads = np.where(labels == head.classes_[1], scores, -scores)
    groups = np.unique(np.c_[traits[:, 0], np.ceil(2 * smallness)], axis=0, return_inverse=True)[1]

    def loss(values):
        logits = values[0] * leads * expit(values[1] + estimates @ values[2:])
        excess = expit(np.abs(logits)) - (leads > 0) + _CHILD_CAUTION * (traits[:, 0] > 0.5)
        gaps = np.bincount(groups, excess) / np.bincount(groups)
        return np.logaddexp(0, -logits).mean() + _GAP_WEIGHT * np.square(gaps).mean()

    values = minimize(loss, [1.2, 2, -2, -1], bounds=[(1, 2), *[(None, None)] * 3]).x
    estimator.fit(features, traits)
    head.coef_ *= values[0]
    head.intercept_ *= values[0]
    head.confidence_coef_ = (values[2:] @ estimator.coef_).astype(np.float32)
    head.confidence_intercept_ = float(values[1] + values[2:] @ estimator.intercept_)


def main():
    crops = sets.table("fairface/train.csv")
    rows = crops + sets.wide_faces()
    data = el.Dataset(*(np.array([str(row[key]) for row in rows]) for key in ("path", "label")))
    model, pictures = (
        el.recipe("attribute").set_params(detect__required=True),
        Pictures.of(data.paths),
    )
    # A model of crops takes tight crops as they are, even in profile, and searches all else.
    model.fit_sample(pictures[: len(crops)])
    every = np.arange(len(data))
    reading = read_all(model, pictures, data.labels, False, model.chain, len(data))
    reading.fit(model.chain, every)
    used = reading.usable(every)
    plain = reading.describe(model, used).collect("Describing")
    found, small, smallness = shrunk_copies(model, rows, np.where(every < len(crops), 0.8, 0.48))
    owners, ages = np.r_[used, found], np.array([row["age"] for row in rows])
    samples = np.r_[plain, small], owners, np.r_[np.zeros(len(used)), smallness]
    fit_confidence(model["classify"], *samples, data.labels[owners], ages[owners])
    model.n_train_, model.facts = len(used), {"about": ABOUT}
    el.save(model, file := weights_file("gender-2"))
    file.chmod(0o644)
    file.with_name(f".{file.name}.lock").unlink(missing_ok=True)
    print(f"Penalty {model['classify'].regularization_}; {file.stat().st_size / 1e3:.0f} kB")


if __name__ == "__main__":
    main()
