"""What to train: a recipe or a user's own pipeline, with the options that change it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline

import eigenlens as el
from eigenlens._messages import note, progress
from eigenlens._types import Array
from eigenlens.faces._crop import FaceCrop
from eigenlens.io._pictures import Pictures
from eigenlens.model._model import Model
from eigenlens.model._structure import own_steps
from eigenlens.recipes._auto import Pick
from eigenlens.recipes._recipes import AutoModel, recipe
from eigenlens.recipes._settings import apply_settings, use_device


@dataclass(frozen=True)
class Blueprint:
    recipe: str | Pipeline
    settings: Mapping[str, Any] | None = None
    detect: bool | None = None
    device: str | None = None

    def draft(self) -> Model:
        """A new, unfitted model without the settings, which may be meant for `auto`'s pick."""
        if isinstance(self.recipe, str):
            by_sample = self.detect is None and self.recipe not in ("texture", "auto")
            return recipe(self.recipe, detect="auto" if by_sample else self.detect)
        model: Model = clone(Model.of(self.recipe))
        model.recipe = model.recipe or model.name
        if self.detect is not None and isinstance(model, AutoModel):
            model.find_faces = self.detect
        elif self.detect is not None and model.finder:
            model.finder.set_params(detect=self.detect)
        elif self.detect:
            aligned = bool(own_steps(model, el.FaceEmbedding | el.LandmarkPatterns))
            model.steps = [("detect", FaceCrop(True, aligned=aligned)), *model.steps]
        return model

    def pick(self, pictures: Pictures, labels: Array) -> Pick | None:
        """What `auto` makes of this data; None for any other recipe."""
        model = self.draft()
        if not isinstance(model, AutoModel):
            return None
        if model.finder and (min_face := (self.settings or {}).get("detect.min_face")):
            model.finder.set_params(min_face=min_face)
        return model.pick(pictures, labels)

    def start(self, pictures: Pictures, pick: Pick | None) -> Model:
        """A model with its settings applied, and its first steps fitted on a sample."""
        model = self.draft()
        model = model.build(pick) if isinstance(model, AutoModel) and pick else model
        if self.device:
            use_device(model, self.device)
        apply_settings(model, self.settings or {})
        progress("Looking at a sample")
        model.fit_sample(pictures)
        if isinstance(model.finder, FaceCrop) and model.finder.detect == "auto":
            note(model.finder.describe_choice())
        return model
