"""Ways to name faces, each as a row for a photo and a gallery of such rows."""

from importlib.util import find_spec

import numpy as np
from scipy.spatial.distance import cdist

import eigenlens as el
from eigenlens._machine import map_parallel
from training._sets import data_folder


class Recogniser:
    def __init__(self):
        self._rows = {}

    def rows(self, photos):
        """Of (key, function that gives the grey or RGB image). NaN where no face is found."""
        new = [(key, read) for key, read in dict(photos).items() if key not in self._rows]
        described = self.describe([read for _, read in new])
        self._rows.update(zip((key for key, _ in new), described, strict=True))
        return np.array([self._rows[key] for key, _ in photos])

    def answer(self, enrolled, labels, probes):
        """For each probe, the best label and whether it is named."""
        rows, asked = self.rows(enrolled), self.rows(probes)
        usable, seen = ~np.isnan(rows[:, 0]), ~np.isnan(asked[:, 0])
        best, named = np.full(len(asked), None), np.zeros(len(asked), bool)
        if usable.any() and seen.any():
            best[seen], named[seen] = self.match(
                rows[usable], np.array(labels)[usable], asked[seen]
            )
        return best, named


class Ours(Recogniser):
    """A model's own steps, with the rows kept between galleries."""

    def __init__(self, model):
        super().__init__()
        _, self.cropper, *self.describers, self.gallery = (step for _, step in model.steps)

    def describe(self, readers):
        def describe_one(read):
            faces = self.cropper.find(read("L"), only=0)
            values = [faces[0].crop if faces else np.zeros((80, 64), np.uint8)]
            for step in self.describers:
                values = step.transform(values)
            return values[0] if faces else values[0] * np.nan

        return map_parallel(describe_one, readers, uses_blas=True)

    def match(self, rows, labels, probes):
        scores = self.gallery.fit(rows, labels).class_scores(probes)
        return self.gallery.classes_[scores.argmax(1)], self.gallery.accepts(probes, scores)


class FaceRecognition(Recogniser):
    """Its defaults, on colour where there is any, and on the face nearest the middle."""

    def describe(self, readers):
        import face_recognition

        for image in (read("RGB") for read in readers):
            boxes = face_recognition.face_locations(image)
            offsets = [np.hypot(t + b - len(image), r + x - image.shape[1]) for t, r, b, x in boxes]
            main = [boxes[np.argmin(offsets)]] if boxes else []
            yield [*face_recognition.face_encodings(image, main), np.full(128, np.nan)][0]

    def match(self, rows, labels, probes):
        distances = cdist(probes, rows)
        return labels[distances.argmin(1)], distances.min(1) <= 0.6


def recognisers(crops=None):
    """For photos, or for a set of ``crops`` such as "orl/train"."""
    data = el.read_dataset(data_folder() / (crops or "lfw/train"))
    data = data if crops else data.take(np.arange(12))
    peer = {"face_recognition": FaceRecognition()} if find_spec("face_recognition") else {}
    return {"`faces`": Ours(el.train(data, "faces"))} | peer
