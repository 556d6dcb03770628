"""The step through which a subject says where its regions are."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from eigenlens._machine import map_parallel
from eigenlens._messages import InputError, counted, first_few, note
from eigenlens._types import Array
from eigenlens.io._pictures import Pictures
from eigenlens.model._intake import Intake, Region
from eigenlens.ops.pixels._picture import Picture, as_pictures
from eigenlens.steps._base import PictureStep

Scorer = Callable[[list[Picture]], Array]
"""For each of some crops, the best score that the model's head gives it."""


class Finder(PictureStep):
    """A subclass defines `find`. All else has a default."""

    noun: ClassVar[str] = "region"
    required = False
    """Whether even ``predict`` gives no label for a picture without a region."""

    @property
    def uses_colour(self) -> bool:
        return True

    @property
    def uses_scores(self) -> bool:
        """Whether `find` cuts other crops when it is given a `Scorer`."""
        return False

    @property
    def searches(self) -> bool:
        """Whether `find` has to search most pictures, which is slow."""
        return True

    @property
    def takes_regions(self) -> bool:
        """Whether a region that was found earlier can stand for its picture."""
        return False

    @property
    def has_small_crops(self) -> bool:
        return False

    def find(
        self,
        image: Any,
        *,
        only: int | None = None,
        open_set: bool = False,
        score: Scorer | None = None,
    ) -> list[Region]:
        """The regions of one image, each with its ``crop`` and ``box``, and the main one first.

        With ``only``, just the region of that index, if there is one. ``open_set`` says that the
        model answers "unknown", and so must not take a scene for its subject.
        """
        raise NotImplementedError

    def regions(self, picture: Picture, only: int | None, **options: Any) -> list[Region]:
        """`find` for an `Intake`."""
        return self.find(picture, only=only, **options) or [Region(None, fault=f"no {self.noun}")]

    def check_fit(self, names: list[str], open_set: bool) -> None:
        """Raise if the sample that it was fitted on shows that these pictures cannot be learned."""

    def none_found(self, names: list[str]) -> InputError:
        return InputError(f"No {self.noun} was found in {first_few(names)}.")

    def vouches_for(self, intake: Intake, pictures: Pictures) -> bool:
        """Whether so many of a sample are crops already that all may be learned `AS_IS`."""
        return False

    def choose(
        self, intake: Intake, pictures: Pictures, labels: Array, regions: list[Region]
    ) -> Array:
        """For each picture, the index of the region that its label means.

        ``regions`` are the main ones, whose faults and remarks it may change.
        """
        return np.zeros(len(pictures), int)

    def note_used_whole(self, indices: list[int]) -> None:
        if indices:
            count = counted(len(indices), "image")
            note(f"No {self.noun} was found in {count}, used whole: {first_few(indices)}")

    def transform(self, X: Any) -> Any:
        """The main crop of each image. One without any is passed on whole, with a note."""
        self.check_settings()
        pictures = as_pictures(X)
        found = map_parallel(lambda picture: self.find(picture, only=0), pictures)
        self.note_used_whole([index for index, regions in enumerate(found) if not regions])
        return [f[0].crop if f else p.pixels for f, p in zip(found, pictures, strict=True)]
