"""Brings the content of a model file from an earlier format to the next."""

from collections.abc import Iterator
from typing import Any

from eigenlens._messages import InputError, distinct_names


def _steps_of(kind: str, step: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if step["type"] == kind:
        yield step
    for _, member in step.get("steps", []):
        yield from _steps_of(kind, member)


def _add_scale(fitted: dict[str, Any]) -> None:
    """What `Resize` left unscaled in format 1, less whole numbers far above its white."""
    white = fitted["white_"]
    if white not in (1, 255, 1023, 4095, 65535) or "dimmest_" in fitted:
        raise InputError("its Resize is not one of format 1")
    floats = fitted["dtype_"] in ("float32", "float64")
    # The reader of that time made 16 bits of any 8 in a signed type.
    dimmest = int(white > 1) if floats else 280 * (white == 65535)
    fitted |= {"dimmest_": dimmest, "brightest_": (16 if floats else 2) * white}


def from_format_1(content: dict[str, Any]) -> None:
    """Our detector takes the cascade's place. Its squares are close to those, but not equal."""
    content["weights"] = {}
    for step in _steps_of("TextureDescriptor", content["model"]):
        step["settings"]["exact"] = True
    for step in _steps_of("Resize", content["model"]):
        _add_scale(step["fitted"])
    for step in (croppers := list(_steps_of("FaceCrop", content["model"]))):
        if step["settings"].pop("detector") != "cascade" or "small_faces_" in step["fitted"]:
            raise InputError("its FaceCrop is not one of format 1")
        step["fitted"]["small_faces_"] = False
    if content["about"] and not croppers:  # it was also dropped when the cascade missed the faces
        content["about"]["detection"] = "off, perhaps because no face was found"


def _add(step: dict[str, Any], part: str, **values: Any) -> None:
    if step[part].keys() & values.keys():
        raise InputError(f"its {step['type']} is not one of format 2")
    step[part] |= values


def _step(kind: str, settings: Any = (), fitted: Any = ()) -> dict[str, Any]:
    return {"type": kind, "settings": dict(settings), "fitted": dict(fitted)}


def _end(step: dict[str, Any], which: int) -> dict[str, Any]:
    """A pipeline's first or last step."""
    parts = [part for _, part in step.get("steps", []) if part["type"] != "passthrough"]
    return _end(parts[which], which) if parts else step


def _put_first(pipeline: dict[str, Any], name: str, step: dict[str, Any]) -> None:
    (name,) = distinct_names([name], [key for key, _ in pipeline["steps"]])
    pipeline["steps"].insert(0, [name, step])


def _state_harsh_light(model: dict[str, Any], is_recipe: bool) -> None:
    """`FaceEmbedding` had the grid within it, and the gallery told so by the width of its rows."""
    for step in list(_steps_of("FaceEmbedding", model)):
        if (share := step["fitted"].pop("grid_share_")) or is_recipe:
            grid = _step("HarshLight", {"use": "auto"}, {"share_": share})
            parts = [["embedding", dict(step)], ["harsh_light", grid]]
            step |= {"type": "FeatureUnion", "steps": parts, "weights": {}}
    for step in _steps_of("EmbeddingGallery", model):
        has_grid = is_recipe or step["fitted"]["grid_weights_"] is not None
        _add(step, "settings", shipped_statistics="auto", harsh_light=has_grid)
        _add(step, "fitted", shipped_statistics_=True, strangers_=None)


def _give_unknown(head: dict[str, Any], model_fields: dict[str, Any]) -> None:
    """`TextureRidge.restore` finds its limits. Any label may have looked like junk."""
    head["type"], model_fields["usual_faults_"] = "TextureRidge", ["too small", "blank", "noise"]
    names = "members", "codes", "dual", "usual", "left_out"
    _add(head, "fitted", **{f"novelty_{name}_": None for name in names})
    _add(head, "fitted", colour_share_=0, colour_scales_=None, takes_grey_=None)


def from_format_2(content: dict[str, Any]) -> None:
    """What was told by a sentence in ``about`` becomes a setting, a field or a step."""
    model, about = content["model"], content["about"]
    numbers = {"smallest_side_": "smallest side", "n_train_": "training images"}
    content["fitted"] = {name: int(about.pop(key)) for name, key in numbers.items() if key in about}
    _state_harsh_light(model, about.get("recipe") == "faces")
    for step in _steps_of("LinearRidge", model):
        _add(step, "fitted", confidence_coef_=None, confidence_intercept_=0.0)
    for step in _steps_of("Resize", model):
        _add(step, "fitted", colour_=False, dim_=0)
    for step in _steps_of("FaceCrop", model):
        _add(step, "settings", required="without a face" in about)
    for step in _steps_of("KernelRidge", model):
        if step["settings"].pop("mirrored"):
            step["type"] = "MirroredKernelRidge"
        else:
            del step["fitted"]["n_even_"]
            if about.get("recipe") == "texture":
                _give_unknown(step, content["fitted"])
    for step in _steps_of("TextureDescriptor", model):
        _add(step, "settings", colour=False)
        _add(step, "fitted", colour_=False)
    if model["type"] != "Pipeline":
        return
    # `add` must know of a gallery that may have been trained without its faces being found.
    if "detection" in about and _end(model, -1)["type"] == "NearestNeighbor":
        off = {"detect_": False, "framing_": None, "crop_size_": None, "small_faces_": False}
        _put_first(model, "detect", _step("FaceCrop", {"detect": "auto"}, off))
    # A step that takes rows too remembers whether it was fitted on grey images.
    if "n_features_in_" not in _end(model, 0).get("fitted", {}):
        _put_first(model, "grey", _step("Grey"))


MIGRATIONS = from_format_1, from_format_2
