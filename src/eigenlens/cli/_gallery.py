"""The commands ``add`` and ``remove``."""

from typing import Annotated

from typer import Argument, Option

import eigenlens as el
from eigenlens._progress import counted
from eigenlens.cli import _options as options
from eigenlens.cli._console import printable, running


def add(
    model: options.Model,
    label: options.Label,
    inputs: options.Inputs,
    face: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Take each photo's Nth face, as 'detect' lists them."),
    ] = None,
    move: Annotated[
        bool, Option("--move", help="Take each photo away from any other label that has it.")
    ] = False,
    min_face: options.MinFace = None,
    jobs: options.Jobs = None,
) -> None:
    """Enrol photos of a new or a known person."""
    with running(jobs), el.edit(model) as loaded:
        count = el.add(loaded, label, inputs, min_face=min_face, face=face, move=move)
    print(f"Added {counted(count, 'photo')} of {printable(label)}.")


def remove(
    model: options.Model,
    label: options.Label,
    photos: Annotated[
        list[str] | None,
        Argument(metavar="[IMAGE]...", help="Only these photos, by path or file name."),
    ] = None,
    jobs: options.Jobs = None,
) -> None:
    """Take a person, or some of their photos, out of a model."""
    with running(jobs), el.edit(model) as loaded:
        count = el.remove(loaded, label, photos or ())
    print(f"Removed {counted(count, 'photo')} of {printable(label)}.")
