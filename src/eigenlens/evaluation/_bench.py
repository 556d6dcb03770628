"""Fits and tests one recipe on parts of a set that is read, and described, only once."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from eigenlens._types import Array
from eigenlens.evaluation._result import TRIAL
from eigenlens.io._pictures import Pictures
from eigenlens.model._model import Model
from eigenlens.model.recipes._settings import apply_settings
from eigenlens.model.streams._reading import Reading
from eigenlens.model.streams._stream import Crops, Stream
from eigenlens.steps.classify._base import Classifier


@contextmanager
def timed(seconds: dict[str, float], key: str) -> Iterator[None]:
    start = perf_counter()
    yield
    seconds[key] = seconds.get(key, 0) + perf_counter() - start


def _judge(classifier: Classifier, features: Any) -> Array:
    """Each class's raw score, then the best class's reported score and whether it is named."""
    raw = classifier.raw_scores(features)
    scores = classifier.calibrate(features, raw)
    return np.column_stack([raw, scores.max(1), classifier.accepts(features, scores)])


@dataclass(frozen=True)
class Bench:
    """``model`` has its intake fitted. Every fit takes a copy of it."""

    model: Model
    reading: Reading
    seconds: float = 0  # that the reading took

    def with_settings(self, settings: Mapping[str, Any]) -> "Bench | None":
        """On the same reading; None if a setting may be for a step that has read already."""
        later = dict(self.model.chain[self.reading.n_steps :])
        if any(key.partition(".")[0] not in later for key in settings):
            return None
        apply_settings(model := deepcopy(self.model), settings)
        return replace(self, model=model)

    def fit(self, images: Array) -> Model:
        model = deepcopy(self.model)
        self.reading.fit(model.chain, images)
        return model

    def _judged(self, model: Model, images: Array) -> Iterator[tuple[Array, Array]]:
        """Batches of places in ``images``, with their `_judge`."""
        # Which framing of a face is best depends on the gallery, so that cannot be read once.
        again = self.reading.detected[images] & (model is not self.model and model.tries_framings)
        crops = Crops(
            Pictures.of(self.reading.data.paths[images[again]]), model.intake(answering=True)
        )
        held = self.reading.has_crop[images] & ~again
        for chosen, stream in (
            (held, self.reading.describe(model, images[held])),
            (again, Stream(crops, (model.describe,))),
        ):
            rows = np.flatnonzero(chosen)
            for batch in (
                stream.then(partial(_judge, model.head)).batches("Testing") if len(rows) else ()
            ):
                yield rows[: len(batch)], batch
                rows = rows[len(batch) :]

    def test(self, model: Model, images: Array) -> Array:
        """A `TRIAL` for each image that could be read."""
        images = images[self.reading.faults[images] != "error"]
        trials = np.zeros(len(images), TRIAL)
        trials[:] = (0, None, np.inf, -np.inf, 0, False)
        trials["image"], names = images, model.head.classes_.astype(str)
        code_of = {name: code for code, name in enumerate(names.tolist())}
        for here, batch in self._judged(model, images):
            scores, sound = batch[:, :-2], self.reading.faults[images[here]] == ""
            truth = np.array([code_of.get(t, -1) for t in self.reading.data.labels[images[here]]])
            own = scores[np.arange(len(batch)), truth][:, None]
            ahead = (scores > own) | ((scores == own) & (np.arange(len(names)) < truth[:, None]))
            trials["guess"][here] = names[scores.argmax(1)].tolist()
            trials["rank"][here] = np.where(truth >= 0, ahead.sum(1) + 1, np.inf)
            trials["lead"][here] = np.where(truth >= 0, scores.max(1) - own[:, 0], 0)
            trials["score"][here] = np.where(sound, batch[:, -2], -np.inf)
            trials["named"][here] = sound & (batch[:, -1] > 0)
        return trials
