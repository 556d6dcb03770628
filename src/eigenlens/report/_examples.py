"""Pictures and features of an evaluation's images, read again as the model saw them."""

import numpy as np

from eigenlens._types import Array
from eigenlens.evaluation._result import Evaluation
from eigenlens.io._pictures import Pictures
from eigenlens.ops._arrays import spread_sample


def crops_of(result: Evaluation, images: Array, *, tested: bool = True) -> list[Array]:
    return result.model.intake(answering=tested).crops(Pictures.of(result.data.paths[images]))


def answered(result: Evaluation) -> Array:
    """Which trials got a guess: all but those with no face."""
    return np.array([guess is not None for guess in result.trials["guess"]])


def held_out(result: Evaluation, most: int) -> Array:
    """Up to ``most`` test images that the result's model was not fitted on."""
    images = np.setdiff1d(result.trials["image"][answered(result)], result.trained)
    return np.asarray(images[spread_sample(len(images), most)])


def fitted_on(result: Evaluation, most: int) -> Array:
    return np.asarray(result.trained[spread_sample(len(result.trained), most)])
