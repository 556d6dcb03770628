"""Pictures and features of an evaluation's images, read again as the model saw them."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from eigenlens._types import Array
from eigenlens.evaluation._result import Evaluation
from eigenlens.model.recipes._settings import named_steps
from eigenlens.model.streams._files import Files
from eigenlens.model.streams._reading import intake_steps
from eigenlens.ops._arrays import spread_sample


def steps_of(model: Any, *kinds: type) -> list[tuple[str, Any]]:
    return [(name, step) for name, step in named_steps(model) if isinstance(step, kinds)]


def crops_of(model: Pipeline, paths: Array) -> list[Array]:
    return Files(paths, intake_steps(model)).images()


def answered(result: Evaluation) -> Array:
    """Which trials got a guess: all but those with no face."""
    return np.array([guess is not None for guess in result.trials["guess"]])


def held_out(result: Evaluation, most: int) -> Array:
    """Up to ``most`` test images that the result's model was not fitted on."""
    images = np.setdiff1d(result.trials["image"][answered(result)], result.trained)
    return np.asarray(images[spread_sample(len(images), most)])


def fitted_on(result: Evaluation, most: int) -> Array:
    return np.asarray(result.trained[spread_sample(len(result.trained), most)])
