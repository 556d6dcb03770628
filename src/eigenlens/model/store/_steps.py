"""Estimators as JSON descriptions. A file can name only the steps listed here."""

from collections.abc import Callable
from typing import Any

from sklearn.pipeline import FeatureUnion, Pipeline

import eigenlens
from eigenlens._errors import InputError
from eigenlens.model.store._fields import Arrays, decode_fields, encode_field

STEP_NAMES = (
    "FaceCrop",
    "Resize",
    "Equalize",
    "NormalizeGrey",
    "TanTriggs",
    "LBPHistogram",
    "FaceDescriptor",
    "PatchDescriptor",
    "TextureDescriptor",
    "PCA",
    "TwoDPCA",
    "KernelPCA",
    "LDA",
    "NearestNeighbor",
    "LinearSVM",
    "FaceGallery",
    "KernelRidge",
)
_GROUPS = {"Pipeline": Pipeline, "FeatureUnion": FeatureUnion}
_PLACEHOLDERS = ("passthrough", "drop")


def members(step: Any) -> list[tuple[str, Any]]:
    """The named steps of a pipeline or a union; none for any other step."""
    return list(getattr(step, "steps", None) or getattr(step, "transformer_list", []))


def describe_step(step: Any, name: str, arrays: Arrays) -> dict[str, Any]:
    if step is None or step in _PLACEHOLDERS:
        return {"type": step or "passthrough"}
    kind = next(
        (key for key, group in _GROUPS.items() if isinstance(step, group)), type(step).__name__
    )
    if kind in _GROUPS:
        weights = getattr(step, "transformer_weights", None) or {}
        parts = [[key, describe_step(part, f"{name}.{key}", arrays)] for key, part in members(step)]
        return {"type": kind, "steps": parts, "weights": {k: float(w) for k, w in weights.items()}}
    if kind not in STEP_NAMES or type(step) is not getattr(eigenlens, kind):
        raise InputError(f"A model file holds only eigenlens's own steps, and {kind} is not one.")
    if not all(hasattr(step, field) for field in step.stored):
        raise InputError(f"The {kind} step is not fitted. Call fit before saving.")
    step.check_settings()
    return {
        "type": kind,
        "settings": {
            k: arrays.encode(v, f"{name}.{k}")
            for k, v in step.get_params().items()
            if k != "device"
        },
        "fitted": {
            field: encode_field(spec, getattr(step, field), f"{name}.{field}", arrays)
            for field, spec in step.stored.items()
        },
    }


def plan_step(description: dict[str, Any], arrays: Arrays) -> Callable[[], Any]:
    """Check a description, whole, and return the function that builds its step."""
    kind = description["type"]
    if kind in _PLACEHOLDERS:
        return lambda: kind
    if kind in _GROUPS:
        plans = [(str(key), plan_step(part, arrays)) for key, part in description["steps"]]
        weights = {key: float(weight) for key, weight in description["weights"].items()}
        options = {"transformer_weights": weights} if weights else {}
        if not plans:
            raise InputError(f"a {kind} has no steps")
        return lambda: _GROUPS[kind]([(key, plan()) for key, plan in plans], **options)
    if kind not in STEP_NAMES:
        raise InputError(f"it has an unknown step, {kind!r}")
    step_type = getattr(eigenlens, kind)  # lazily, so that a model loads only what it uses
    settings = {key: arrays.decode(value) for key, value in description["settings"].items()}
    if "device" in settings:
        raise InputError("it names a device")
    fields = decode_fields(step_type.stored, description["fitted"], arrays)

    def build() -> Any:
        step = step_type(**settings)
        step.check_settings()
        vars(step).update(fields)
        step.restore()
        return step

    return build
