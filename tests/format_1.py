"""Fits the gallery as eigenlens 0.1 did, so that the retired step's answers can be measured."""

import numpy as np

from eigenlens.steps.heads._gallery import Gallery
from eigenlens.store._retired import FaceGallery


def _calibration(inverse, dual, people, energies):
    """From each photo's scores when its person, and when only it, is left out."""
    strangers, known, count = [], [], len(people)
    for person, photos in enumerate(people):
        rows = dual[photos]
        if count > 1:
            residuals = np.linalg.solve(inverse[np.ix_(photos, photos)], rows)
            remaining = np.maximum(energies - (rows * residuals).sum(0), 1e-12)
            strangers.append(np.delete(-residuals / np.sqrt(remaining), person, 1).max(1))
        if len(photos) > 1:
            known.append((1 - rows[:, person] / inverse[photos, photos]) / energies[person] ** 0.5)
    scores, known = (np.concatenate(own or [np.zeros(1)]) for own in (strangers, known))
    evidence = len(scores) * (count - 1) / count
    scores = scores[scores <= 2.4 * max(np.median(scores), 0.02)]
    measured = np.array([scores.mean(), 1.25 * scores.std()]) * ((count - 1) / count) ** 0.4
    trust = evidence / (evidence + 6)
    tail = trust * measured + (1 - trust) * np.array([0.32, 0.06]) * count**-0.3
    return np.append(tail, np.quantile(known, 0.1))


class FittedFaceGallery(FaceGallery):
    fit = Gallery.fit

    def _learn(self):
        vars(self).pop("_templates", None)
        rows = self.gallery_ / np.linalg.norm(self.gallery_, axis=1, keepdims=True)
        inverse = np.linalg.inv(rows @ rows.T + self.regularization * np.eye(len(rows)))
        members = self.gallery_classes_[:, None] == np.arange(len(self.classes_))
        dual = inverse @ members
        energies = (dual * members).sum(0)
        people = [np.flatnonzero(own) for own in members.T]
        self.calibration_ = _calibration(inverse, dual, people, energies)
        self.weights_ = ((dual / np.sqrt(energies)).T @ rows).astype(np.float32)
