"""Turns a picture into regions: decoding, detection, the check for junk, and resizing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from eigenlens._machine import map_parallel, spans
from eigenlens._messages import InputError, counted, first_few, note
from eigenlens._types import Array, Size
from eigenlens.faces._finder import Detection
from eigenlens.io._pictures import Pictures
from eigenlens.io._read import Seen
from eigenlens.ops.pixels._depth import as_8_bit_floats, without_stuck_pixels
from eigenlens.ops.pixels._duplicates import thumbnail
from eigenlens.ops.pixels._resize import fit_within, resize
from eigenlens.steps._preprocess import Resize

UNCLEAR = "the face is unclear"
SMALLEST_SIDE = 24
FACE_MISSING = "without the face that its name numbers; --min-face looks for smaller ones"
_NUDGES = np.diag([0.06, 0.06, 0.08, 0.1])  # as `Region.recut` takes them


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int


def box_of(face: Detection, shape: tuple[int, ...]) -> Box:
    left, right = (round(min(max(face.x + half * face.side, 0), shape[1])) for half in (-0.5, 0.5))
    top, bottom = (round(min(max(face.y + half * face.side, 0), shape[0])) for half in (-0.5, 0.5))
    return Box(left, top, right - left, bottom - top)


class Overview(NamedTuple):
    """What tells the copies of a face."""

    face: Array  # its thumbnail
    whole: Array  # its picture's
    size: Size  # the picture's width and height


class Region(NamedTuple):
    """A face, or a whole picture. A picture that has neither gives one without a crop."""

    crop: Array | None
    box: Box | None = None  # None where the whole picture is the crop
    landmarks: Array | None = None  # (n_points, 2) as x and y, if the detector gives any
    fault: str | None = None  # why it can neither be learned nor be named, as `Answer.reason`
    remark: str | None = None  # a doubt, or the message of an error
    # Set where the training crops were cut by other means, so that no one framing matches them
    # all. It cuts again, moved across and down and enlarged by shares of the face's side, and
    # turned by radians.
    recut: Callable[[Array], Array] | None = None
    n_faces: int = 0  # that were detected in its picture
    overview: Overview | None = None  # if the intake was asked for it


def smallest_side_for(training: Sequence[Array]) -> int | None:
    """A lower limit than usual, for a set whose crops are all tiny, as in textbooks."""
    typical = int(np.median([min(image.shape) for image in training]))
    return max(2 * typical // 3, 1) if typical < SMALLEST_SIDE else None


def fault_of(crop: Array, smallest_side: int) -> str | None:
    """ "too small", "blank", "noise", or None for a picture that could show a face."""
    if min(crop.shape) < smallest_side:
        return "too small"
    values = as_8_bit_floats(crop[None, :: max(len(crop) // 64, 1)])[0]
    spread = float(values.var())
    if spread < (255 / 500) ** 2:
        return "blank"
    # Independent neighbours differ by twice the variance; those of a photo, by far less.
    return "noise" if np.square(np.diff(values, axis=1)).mean() > 1.6 * spread else None


def _through(steps: Sequence[Any], image: Array) -> Array:
    for step in steps:
        is_resize = isinstance(step, Resize)
        image = step.resize_image(image) if is_resize else step.transform([image])[0]
    return image


@dataclass(frozen=True)
class Intake:
    """A model's leading steps, which shrink each picture as soon as it is decoded."""

    steps: tuple[Any, ...] = ()
    smallest_side: int | None = None  # of a face that may be named; None checks nothing
    match: Callable[[list[Array]], Array] | None = None  # how well crops match the gallery
    largest_whole: int | None = None  # a longer side makes a picture a scene, and never a pattern
    longest: int | None = None  # bounds a crop's sides, and so the memory that a sample takes
    overviews: bool = False  # whether `read` gives each face one

    def regions(self, picture: Seen, only: int | None = None) -> list[Region]:
        """Never none, and the main one first. ``only`` is as for `FaceCrop.find`."""
        from eigenlens.faces._crop import FaceCrop

        image, shrunk = picture
        if self.largest_whole and max(image.shape) > self.largest_whole:
            return [Region(None, fault="no face")]
        at = next((i for i, step in enumerate(self.steps) if isinstance(step, FaceCrop)), None)
        if at is None:
            return [self._finish(Region(image), self.steps, image)]
        seen = _through(self.steps[:at], image)
        scale = shrunk * np.divide(image.shape, seen.shape)[::-1]  # boxes are in the picture itself
        faces = [_scaled(f, scale) for f in self.steps[at].find(seen, only=only, shrunk=shrunk)]
        finish = partial(self._finish, steps=self.steps[at + 1 :], image=image)
        return map_parallel(finish, faces) or [Region(None, fault="no face")]

    def _finish(self, region: Region, steps: Sequence[Any], image: Array) -> Region:
        assert region.crop is not None
        crop, fault = _through(steps, region.crop), None
        if self.smallest_side:
            whole = not region.box or min(image.shape) < self.smallest_side
            fault = fault_of(image if whole else region.crop, self.smallest_side)
        if self.match and (recut := region.recut):
            crop = _best_framing(crop, lambda place: _through(steps, recut(place)), self.match)
        if self.longest:
            crop = resize(without_stuck_pixels(crop), fit_within(crop.shape, self.longest))
        return region._replace(crop=crop, fault=fault, recut=None)

    def read(self, pictures: Pictures, main_only: bool = False) -> list[list[Region]]:
        """The regions of each picture. One that cannot be decoded has the fault "error"."""

        def read_one(index: int) -> list[Region]:
            try:
                picture = pictures.see(index)
            except InputError as error:
                return [Region(None, fault="error", remark=str(error))]
            regions = self.regions(picture, pictures.face(index) if main_only else None)
            if not (self.overviews and regions[0].box):
                return regions
            whole = thumbnail(picture.pixels)
            return [
                region._replace(overview=Overview(thumbnail(crop), whole, picture.size))
                for region, crop in zip(regions, crops_in(regions), strict=True)
            ]

        return map_parallel(read_one, range(len(pictures)))

    def main_regions(self, pictures: Pictures) -> list[Region]:
        return [regions[0] for regions in self.read(pictures, main_only=True)]

    def crops(self, pictures: Pictures) -> list[Array]:
        """The main crops of pictures that were read well before."""
        regions = self.main_regions(pictures)
        for name, region in zip(pictures.names, regions, strict=True):
            if region.crop is None:
                raise InputError(f"A file changed during the job. {complaint(name, region)}")
        return crops_in(regions)

    def whole(self, image: Array) -> Array:
        from eigenlens.faces._crop import FaceCrop

        return _through([step for step in self.steps if not isinstance(step, FaceCrop)], image)

    def crops_or_whole(self, pictures: Pictures) -> list[Array]:
        """One for every picture, as scikit-learn expects, even without a face."""
        from eigenlens.faces._crop import note_used_whole

        regions = self.main_regions(pictures)
        note_used_whole([index for index, region in enumerate(regions) if region.crop is None])
        return [
            self.whole(pictures.decode(index)) if region.crop is None else region.crop
            for index, region in enumerate(regions)
        ]

    def sample(self, pictures: Pictures, size: int) -> list[Array]:
        """Up to ``size`` crops, spread over the pictures. Faults are reported if all have one."""
        order, regions = np.random.default_rng(0).permutation(len(pictures)), []
        parts = [np.sort(order[part]) for part in spans(len(pictures), size)]
        for part in parts:
            regions += self.main_regions(pictures[part])
            if crops := crops_in(regions[-len(part) :]):
                return crops
        report(pictures.names[np.concatenate(parts)], regions, skip_bad=False)
        advice = "--min-face looks for smaller faces, and --no-detect uses pictures whole."
        raise InputError(f"No face was found in {first_few(pictures.names.tolist())}. {advice}")


def _best_framing(crop: Array, cut: Callable[[Array], Array], match: Callable[..., Array]) -> Array:
    """Climbs by a step each way on each axis, twice over."""
    place, scores = (0.0,) * len(_NUDGES), {(0.0,) * len(_NUDGES): match([crop])[0]}
    for nudge in (*_NUDGES, *_NUDGES):
        beside = (tuple((place + sign * nudge).round(6).tolist()) for sign in (-1, 1))
        if new := [other for other in beside if other not in scores]:
            crops = [cut(np.array(other)) for other in new]
            scores.update(zip(new, match(crops), strict=True))
            place = max(scores, key=scores.__getitem__)
            crop = crops[new.index(place)] if place in new else crop
    return crop


def _scaled(face: Region, scale: Array) -> Region:
    box = face.box and Box(*np.rint(np.tile(scale, 2) * face.box).astype(int).tolist())
    points = None if face.landmarks is None else face.landmarks * scale
    return face._replace(box=box, landmarks=points)


def crops_in(regions: Sequence[Region]) -> list[Array]:
    return [region.crop for region in regions if region.crop is not None]


def complaint(name: str, region: Region) -> str:
    """A picture's fault or doubt, in words."""
    if region.fault in (None, "error"):
        return str(region.remark) if region.fault else f"{name}: {region.remark}"
    cause = "no face was found" if region.fault == "no face" else f"the picture is {region.fault}"
    return f"{name}: {cause}."


def report(names: Array, regions: Sequence[Region], skip_bad: bool) -> None:
    """List the pictures that have a fault or a doubt. Unreadable ones stop the job."""
    for faults, heading in (
        (["error"], "Skipped {} that could not be read:" if skip_bad else "Could not read {}:"),
        (["no face"], "No face was found in {}:"),
        (["too small", "blank", "noise", FACE_MISSING], "Will not learn or name {}:"),
        ([None], "Check the face that was taken from {}:"),
    ):
        pairs = zip(names, regions, strict=True)
        lines = [complaint(n, r) for n, r in pairs if r.fault in faults and (r.fault or r.remark)]
        text = "\n  ".join([heading.format(counted(len(lines), "image")), *lines])
        if lines and faults == ["error"] and not skip_bad:
            advice = "Mend or remove them, or leave them out with --skip-bad (skip_bad=True)."
            raise InputError(f"{text}\n{advice}")
        if lines:
            note(text)
