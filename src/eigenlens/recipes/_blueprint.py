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
from eigenlens.model._settings import apply_settings, use_device
from eigenlens.recipes._auto import Pick
from eigenlens.recipes._recipes import AutoModel, recipe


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
        elif self.detect is not None and model.cropper:
            model.cropper.detect = self.detect
        elif self.detect:
            aligned = isinstance(model.chain[0][1], el.FaceEmbedding | el.LandmarkPatterns)
            model.steps = [("detect", FaceCrop(True, aligned=aligned)), *model.steps]
        return model

    def pick(self, pictures: Pictures, labels: Array) -> Pick | None:
        """What `auto` makes of this data; None for any other recipe."""
        model = self.draft()
        if not isinstance(model, AutoModel):
            return None
        if model.cropper and (min_face := (self.settings or {}).get("detect.min_face")):
            model.cropper.min_face = min_face
        return model.pick(pictures, labels)

    def start(self, pictures: Pictures, pick: Pick | None) -> Model:
        """A model with its settings applied, and its intake fitted on a sample of the pictures."""
        model = self.draft()
        model = model.build(pick) if isinstance(model, AutoModel) and pick else model
        apply_settings(
            use_device(model, self.device) if self.device else model, self.settings or {}
        )
        progress("Looking at a sample")
        model.fit_intake(pictures)
        if (cropper := model.cropper) and cropper.detect == "auto":
            note(cropper.describe_choice())
        return model
