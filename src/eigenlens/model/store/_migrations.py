"""Brings the description of a step from an earlier format to the next."""

from typing import Any

from eigenlens._errors import InputError


def from_format_1(step: dict[str, Any]) -> None:
    """Our detector takes the cascade's place. Its squares are close to those, but not equal."""
    for _, member in step.get("steps", []):
        from_format_1(member)
    if step["type"] == "FaceCrop":
        if step["settings"].pop("detector") != "cascade" or "small_faces_" in step["fitted"]:
            raise InputError("its FaceCrop is not one of format 1")
        step["fitted"]["small_faces_"] = False
