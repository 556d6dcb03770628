"""Brings the content of a model file from an earlier format to the next."""

from collections.abc import Iterator
from typing import Any

from eigenlens._messages import InputError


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


def from_format_2(content: dict[str, Any]) -> None:
    for step in _steps_of("LinearRidge", content["model"]):
        if "confidence_coef_" in step["fitted"]:
            raise InputError("its LinearRidge is not one of format 2")
        step["fitted"] |= {"confidence_coef_": None, "confidence_intercept_": 0.0}


MIGRATIONS = from_format_1, from_format_2
