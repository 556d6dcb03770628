"""Fits and tests one recipe on parts of a set that is read, and described, only once."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from eigenlens._types import Array
from eigenlens.evaluation._result import TRIAL
from eigenlens.io._dataset import Dataset
from eigenlens.model.streams._fit import fit_steps, is_active
from eigenlens.model.streams._reading import read_all
from eigenlens.steps.classify._base import Classifier
from eigenlens.tasks._identify import classifier_of
from eigenlens.tasks._train import require_labels


@contextmanager
def timed(seconds: dict[str, float], key: str) -> Iterator[None]:
    start = perf_counter()
    yield
    seconds[key] = seconds.get(key, 0) + perf_counter() - start


def _judge(classifier: Classifier, features: Any) -> Array:
    """Each class's raw score, then the best class's reported score and whether it is named."""
    raw = classifier.raw_scores(features)
    scores = classifier.calibrate(raw)
    return np.column_stack([raw, scores.max(1), classifier.accepts(features, scores)])


class Bench:
    """``model`` has its intake steps fitted. Its steps that learn are cloned for every fit."""

    def __init__(self, model: Pipeline, data: Dataset, skip_bad: bool, n_training: int) -> None:
        self.model, self.data = model, data
        self.reading = read_all(data.paths, model, skip_bad, n_training)
        self._position = np.cumsum(self.reading.usable) - 1

    def usable(self, images: Array) -> Array:
        return np.asarray(images[self.reading.usable[images]])

    def fit(self, images: Array) -> Pipeline:
        require_labels(self.data.take(images), self.reading.usable[images])
        used, done = self.usable(images), self.reading.n_steps
        learning = [(name, clone(step, safe=False)) for name, step in self.model.steps[done:]]
        stream = self.reading.stream.take(self._position[used])
        fit_steps(
            learning, stream, self.data.labels[used].astype(str), self.data.paths[used].tolist()
        )
        model = Pipeline(self.model.steps[:done] + learning)
        model.about = self.model.about
        return model

    def test(self, model: Pipeline, images: Array) -> Array:
        """A `TRIAL` for each image that could be read."""
        images = images[~self.reading.unreadable[images]]
        trials = np.zeros(len(images), TRIAL)
        trials[:] = (0, None, np.inf, -np.inf, 0, False)
        trials["image"] = images
        rows = np.flatnonzero(self.reading.usable[images])
        if not len(rows):
            return trials
        classifier = classifier_of(model)
        steps = [
            step.transform for _, step in model.steps[self.reading.n_steps : -1] if is_active(step)
        ]
        stream = self.reading.stream.take(self._position[images[rows]])
        names = classifier.classes_.astype(str)
        code_of = {name: code for code, name in enumerate(names.tolist())}
        for batch in stream.then(*steps, partial(_judge, classifier)).batches("Testing"):
            here, rows = rows[: len(batch)], rows[len(batch) :]
            scores, truth = (
                batch[:, :-2],
                np.array([code_of.get(t, -1) for t in self.data.labels[images[here]]]),
            )
            own = scores[np.arange(len(batch)), truth][:, None]
            ahead = (scores > own) | ((scores == own) & (np.arange(len(names)) < truth[:, None]))
            trials["guess"][here] = names[scores.argmax(1)].tolist()
            trials["rank"][here] = np.where(truth >= 0, ahead.sum(1) + 1, np.inf)
            trials["lead"][here] = np.where(truth >= 0, scores.max(1) - own[:, 0], 0)
            trials["score"][here], trials["named"][here] = batch[:, -2], batch[:, -1]
        return trials
