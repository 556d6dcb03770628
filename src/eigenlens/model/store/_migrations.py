"""Brings the content of a model file from an earlier format to the next."""

from collections.abc import Iterator
from typing import Any

from eigenlens._errors import InputError


def _croppers(step: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if step["type"] == "FaceCrop":
        yield step
    for _, member in step.get("steps", []):
        yield from _croppers(member)


def from_format_1(content: dict[str, Any]) -> None:
    """Our detector takes the cascade's place. Its squares are close to those, but not equal."""
    content["weights"] = {}
    for step in (croppers := list(_croppers(content["model"]))):
        if step["settings"].pop("detector") != "cascade" or "small_faces_" in step["fitted"]:
            raise InputError("its FaceCrop is not one of format 1")
        step["fitted"]["small_faces_"] = False
    if content["about"] and not croppers:  # it was also dropped when the cascade missed the faces
        content["about"]["detection"] = "off, perhaps because no face was found"
