"""Sends a `Model`'s scikit-learn methods along the route."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if

from eigenlens._types import Array
from eigenlens.io._pictures import Pictures, needs_decoding
from eigenlens.model._intake import crops_in, report
from eigenlens.model._structure import without
from eigenlens.ops._arrays import has_bands
from eigenlens.ops.pixels._batches import stacked
from eigenlens.steps._base import ImageStep

_NO_ANSWER = {"predict": None, "predict_proba": np.nan}


def _for_faces_only(model: Any, name: str, X: Any) -> Array:
    pictures, intake = Pictures.of_samples(X), model.intake()
    regions = intake.main_regions(pictures)
    report(pictures.names, regions, skip_bad=False)
    shape = (len(regions), len(model.classes_)) if name == "predict_proba" else len(regions)
    answers = np.full(shape, _NO_ANSWER[name])
    if crops := crops_in(regions):
        answers[[r.crop is not None for r in regions]] = getattr(model.head, name)(
            model.describe(crops)
        )
    return answers


def routed(name: str) -> Any:
    """Pipeline's method for any kind of picture, framed as `Model.answer` would frame it."""

    def method(self: Any, X: Any, *arguments: Any, **options: Any) -> Any:
        if self.takes_images and isinstance(self.chain[0][1], ImageStep):
            X = [X] if has_bands(getattr(X, "shape", ())) else X
        if name in _NO_ANSWER and "without a face" in self.facts:
            return _for_faces_only(self, name, X)
        if not (self.tries_framings or (self.takes_images and needs_decoding(X))):
            return getattr(Pipeline, name)(self, X, *arguments, **options)
        intake = self.intake(answering=True)
        crops = stacked(intake.crops_or_whole(Pictures.of_samples(X)))
        rest = Pipeline(without(self, intake.steps).steps)
        return getattr(rest, name)(crops, *arguments, **options)

    method.__name__, method.__doc__ = name, getattr(Pipeline, name).__doc__
    return available_if(lambda self: hasattr(self.steps[-1][1], name))(method)
