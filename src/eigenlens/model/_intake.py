"""Turns a picture into regions: decoding, the search for them, resizing, and the check for junk.

Nothing here imports scikit-learn, which a command that only finds regions need not wait for.
"""

import hashlib
import math
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, NamedTuple

import numpy as np

from eigenlens._answer import Answer, Box
from eigenlens._machine import map_parallel, spans
from eigenlens._messages import InputError, counted, note, option
from eigenlens._types import Array, Images
from eigenlens.io._pictures import Pictures
from eigenlens.ops._arrays import spread_sample, stacked
from eigenlens.ops.pixels._picture import Picture
from eigenlens.ops.pixels._resize import fit_within, resize

SMALLEST_SIDE = 24
JUNK = "too small", "blank", "noise"
_MOST_SEARCHES = 50_000  # at about 2 kB each
_searches: ContextVar[dict[Hashable, Any] | None] = ContextVar("searches", default=None)


class Region(NamedTuple):
    """The part of a picture that gets an answer. A picture that has none gives an empty one."""

    picture: Picture | None
    box: Box | None = None  # None where it is the whole picture
    landmarks: Array | None = None  # (n_points, 2) as x and y, if the finder gives any
    score: float | None = None  # the finder's
    n_found: int = 0  # regions in its picture, if that was searched
    fault: str | None = None  # why it can neither be learned nor be named, as `Answer.reason`
    remark: str | None = None  # what the user should check
    error: InputError | None = None

    @property
    def crop(self) -> Array | None:
        return self.picture.pixels if self.picture else None

    def place[AnyAnswer: Answer](self, answer: AnyAnswer) -> AnyAnswer:
        """The answer with this region's place, and without a label if it has a fault."""
        answer = answer.within(self.picture.size) if self.picture else answer
        if self.fault:
            answer = replace(answer, label=None, reason=self.fault)
        error = str(self.error) if self.error else None
        return replace(answer, box=self.box, landmarks=self.landmarks, crop=self.crop, error=error)


def _region_at(box: Box, regions: list[Region]) -> Region:
    """The one that a label file's box means. It then counts as its picture's only region."""

    def miss(region: Region) -> float:
        """From the box's centre to the region's, where 1 is at the box's edge."""
        own = region.box or box
        gaps = (abs(2 * (own[i] - box[i]) + own[i + 2] - box[i + 2]) / box[i + 2] for i in (0, 1))
        return max(gaps)

    if miss(best := min(regions, key=miss)) > 1:
        return Region(None, fault="nothing at the listed box")
    return best._replace(n_found=min(best.n_found, 1), remark=None)


def crops_in(regions: Sequence[Region]) -> list[Array]:
    return [region.picture.pixels for region in regions if region.picture]


def with_sources[AnyAnswer: Answer](
    answers: list[AnyAnswer], found: list[list[Region]], pictures: Pictures
) -> list[AnyAnswer]:
    """The answers for the regions of these pictures, with paths and times, and without crops."""
    owners = [index for index, regions in enumerate(found) for _ in regions]
    times = [None] * len(pictures) if pictures.times is None else pictures.times
    return [
        replace(
            answer,
            path=pictures.names[index],
            time=times[index],
            page=pictures.page(index),
            crop=None,
        )
        for index, answer in zip(owners, answers, strict=True)
    ]


def caching_searches[**Arguments, Found](
    job: Callable[Arguments, Found],
) -> Callable[Arguments, Found]:
    """Spares a job from searching a picture again when it reads that picture again."""

    @wraps(job)
    def with_cache(*arguments: Arguments.args, **options: Arguments.kwargs) -> Found:
        (context := copy_context()).run(_searches.set, _searches.get() or {})
        return context.run(job, *arguments, **options)

    return with_cache


def cached_search[Found](pixels: Array, settings: Hashable, search: Callable[[], Found]) -> Found:
    if (cache := _searches.get()) is None:
        return search()
    key = hashlib.sha256(np.ascontiguousarray(pixels).data).digest(), pixels.shape, settings
    found: Found = cache[key] if key in cache else search()
    if len(cache) < _MOST_SEARCHES:
        cache[key] = found
    return found


def _is_white_noise(values: Array, spread: float, stride: int) -> bool:
    """No pixel says anything of its neighbours, as even in the finest grain it does."""
    chance = max(0.08, 4 / math.sqrt(values.size)) * spread
    pairs = [(values[:, lag:], values[:, :-lag]) for lag in (1, 2)]
    pairs += [(values[lag::stride], values[:-lag:stride]) for lag in (1, 2)]
    return all(abs(np.vdot(first, second)) <= chance * first.size for first, second in pairs)


def junk_in(picture: Picture, smallest_side: int, may_be_grain: bool = False) -> str | None:
    """Why a picture must never get a label, whatever it scores, if there is such a reason.

    Where fine or faint grain may be the subject, less is taken for noise or for blank.
    """
    pixels = picture.pixels
    if min(pixels.shape[:2]) < smallest_side:
        return "too small"
    stride = 1 if len(pixels) < 200 else 3
    if stride > 1:  # some rows, each with the two below it, are enough
        pixels = pixels[(spread_sample(len(pixels) - 2, 64)[:, None] + np.arange(3)).ravel()]
    values = picture.with_pixels(pixels).grey().to_depth(np.float32).pixels
    values = values - values.mean()
    spread = float(np.vdot(values, values)) / values.size
    step = 1 / 256 if may_be_grain and pixels.dtype != np.uint8 else 1
    if spread < (0.51 * step) ** 2:
        return "blank"
    if may_be_grain:
        return "noise" if _is_white_noise(values, spread, stride) else None
    # Independent neighbours differ by twice the variance; those of a photo, by far less.
    return "noise" if np.square(np.diff(values, axis=1)).mean() > 1.6 * spread else None


def apply_steps(steps: Sequence[Any], picture: Picture) -> Picture:
    for step in steps:
        if hasattr(step, "apply"):
            picture = step.apply(picture)
        else:
            picture = replace(Picture.of(step.transform([picture.pixels])[0]), size=picture.size)
    return picture


@dataclass(frozen=True)
class Intake:
    """A model's leading steps, which shrink each picture as soon as it is decoded."""

    before: tuple[Any, ...] = ()
    # It gives at least one region, the main one first; or just the one whose index it is given.
    find: Callable[[Picture, int | None], list[Region]] | None = None
    after: tuple[Any, ...] = ()
    colour: bool = False
    smallest_side: int | None = None  # of a region that may be named; None checks for no junk
    may_be_grain: bool = False  # as for `junk_in`
    usual_faults: tuple[str, ...] = ()  # of `junk_in`, which are how one of the labels looks
    takes_regions: bool = True  # as `Finder.takes_regions`
    longest: int | None = None  # bounds a crop's sides, and so the memory that a sample takes

    def regions(self, picture: Picture, only: int | None = None) -> list[Region]:
        if picture.is_region and not self.takes_regions:
            raise InputError(
                "This model was not trained on regions that it cut from photos, so one that was "
                "found earlier cannot stand for its photo. Give the photo itself."
            )
        prepared = apply_steps(self.before, picture)
        found = self.find(prepared, only) if self.find else [Region(prepared)]
        return [self._finish(region, picture) if region.picture else region for region in found]

    def _finish(self, region: Region, whole: Picture) -> Region:
        assert region.picture
        crop, fault = apply_steps(self.after, region.picture), None
        if self.smallest_side:
            is_part = region.box and min(whole.size) >= self.smallest_side
            fault = junk_in(
                region.picture if is_part else whole, self.smallest_side, self.may_be_grain
            )
            fault = None if fault in self.usual_faults else fault
        if self.longest:
            pixels = crop.without_stuck_pixels().pixels
            crop = crop.with_pixels(resize(pixels, fit_within(pixels.shape, self.longest)))
        return region._replace(picture=crop, fault=fault)

    def read(
        self,
        pictures: Pictures,
        main_only: bool = False,
        inspect: Callable[[int, Picture], None] | None = None,
    ) -> list[list[Region]]:
        """The regions of each picture. One that cannot be decoded has the fault "error".

        ``inspect`` is shown each whole picture, with its index, while that is in memory.
        """

        def read_one(index: int) -> list[Region]:
            try:
                picture = pictures.decode(index, self.colour)
            except InputError as error:
                return [Region(None, fault="error", error=error.with_traceback(None))]
            if inspect:
                inspect(index, picture)
            if self.find and pictures.boxes is not None and (box := pictures.boxes[index]):
                return [_region_at(box, self.regions(picture))]
            chosen = 0 if pictures.chosen is None else int(pictures.chosen[index])
            return self.regions(picture, chosen if main_only else None)

        # With nothing to decode or search, threads would only queue for the GIL.
        is_light = (
            pictures.is_stack and not self.find and math.prod(pictures.items.shape[1:]) < 1 << 16
        )
        return map_parallel(read_one, range(len(pictures)), 1 if is_light else None)

    def main_regions(self, pictures: Pictures) -> list[Region]:
        return [regions[0] for regions in self.read(pictures, main_only=True)]

    def takes_at_once(self, pictures: Pictures) -> bool:
        """Whether the steps can take these pictures as one stack, which is much faster."""
        return pictures.is_stack and not (self.find or self.smallest_side or self.longest)

    def crops(self, pictures: Pictures) -> Images:
        """The main crops of pictures that are known to have one."""
        if self.takes_at_once(pictures):
            stack = pictures.items
            for step in self.before:
                stack = step.transform(stack)
            return stack
        regions = self.main_regions(pictures)
        for name, region in zip(pictures.names, regions, strict=True):
            if not region.picture:
                raise InputError(f"A file changed during the job. {complaint(name, region)}")
        return stacked(crops_in(regions))

    def whole(self, picture: Picture) -> Picture:
        """As if the finder had taken all of it."""
        return apply_steps(self.before + self.after, picture)

    def sample(self, pictures: Pictures, size: int) -> list[Picture]:
        """Up to ``size`` crops, spread over the pictures. With none, any errors are raised."""
        plain = replace(self, longest=None)
        if plain.takes_at_once(pictures) and pictures.items.dtype == np.uint8:
            crops = plain.crops(pictures[spread_sample(len(pictures), size)])
            if crops[0].dtype == np.uint8 and max(crops[0].shape) <= (self.longest or math.inf):
                return list(map(Picture.of, crops))
        order, regions = np.random.default_rng(0).permutation(len(pictures)), []
        parts = [np.sort(order[part]) for part in spans(len(pictures), size)]
        for part in parts:
            regions += self.main_regions(pictures[part])
            if found := [region.picture for region in regions[-len(part) :] if region.picture]:
                return found
        report(pictures.names[np.concatenate(parts)], regions, skip_bad=False)
        return []


def complaint(name: str, region: Region) -> str:
    """A picture's error, fault or remark, in words."""
    if region.error or not region.fault:
        return str(region.error or f"{name}: {region.remark}")
    cause = f"the picture is {region.fault}" if region.picture else f"{region.fault} was found"
    return f"{name}: {cause}."


def _heading(region: Region, skip_bad: bool) -> str | None:
    if region.error:
        return "Skipped {} that could not be read:" if skip_bad else "Could not read {}:"
    if region.fault and not region.picture:
        return f"{region.fault.capitalize()} was found in {{}}:"
    if region.fault:
        return "Will not learn or name {}:"
    return region.remark and "Check what was taken from {}:"


def error_class(regions: Sequence[Region]) -> type[InputError]:
    """That of the regions' errors, if they all share one."""
    kinds = {type(region.error) for region in regions if region.error}
    return kinds.pop() if len(kinds) == 1 else InputError


def report(names: Array, regions: Sequence[Region], skip_bad: bool) -> None:
    """List the pictures that have a fault or a remark. Unreadable ones stop the job."""
    lists: dict[str, list[str]] = {}
    for name, region in sorted(zip(names, regions, strict=True), key=lambda p: not p[1].error):
        if heading := _heading(region, skip_bad):
            lists.setdefault(heading, []).append(complaint(name, region))
    for heading, lines in lists.items():
        text = "\n  ".join([heading.format(counted(len(lines), "image")), *dict.fromkeys(lines)])
        if heading.startswith("Could not read"):
            advice = f"Mend or remove them, or leave them out with {option('skip_bad', True)}."
            raise error_class(regions)(f"{text}\n{advice}")
        note(text)
