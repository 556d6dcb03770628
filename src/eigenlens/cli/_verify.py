"""The command ``verify``."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import eigenlens as el
from eigenlens.cli import _options as options
from eigenlens.cli._console import print_json, running

if TYPE_CHECKING:
    from eigenlens import Verification

Photo = Annotated[str, Argument(metavar="IMAGE", help="A photo with a face.")]


def verdict(result: "Verification") -> str:
    said = "The same person" if result.same else "Not the same person"
    return f"{said}  (similarity {result.score:.3f}; threshold {result.threshold:.3f})"


def verify(
    photo: Photo,
    other: Photo,
    false_accept_rate: Annotated[
        float,
        Option(metavar="RATE", help="The share of different people that may be called the same."),
    ] = 0.01,
    min_face: options.MinFace = None,
    as_json: options.Json = False,
    jobs: options.Jobs = None,
) -> None:
    """Say whether two photos show the same person. No model is needed."""
    with running(jobs) as reporter:
        result = el.verify(photo, other, false_accept_rate=false_accept_rate, min_face=min_face)
        reporter.clear()
        if as_json:
            print_json(asdict(result))
        else:
            print(verdict(result))
