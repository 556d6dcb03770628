"""The head of `defects`: which good pictures it learns, its threshold, and its verdicts."""

import hashlib
import math
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any, ClassVar

import numpy as np
from scipy.spatial.distance import cdist

from eigenlens._answer import Answer
from eigenlens._machine import count_jobs, map_parallel
from eigenlens._messages import InputError, counted, first_few, note
from eigenlens._settings import check_number
from eigenlens._types import Array, Size
from eigenlens.io._pictures import Pictures
from eigenlens.model._intake import Intake, Region, junk_in, report
from eigenlens.model._mapper import Mapper
from eigenlens.model._stream import Crops, Stream
from eigenlens.ops._arrays import spread_sample
from eigenlens.ops.linalg._copies import detail, first_takes
from eigenlens.ops.pixels._picture import Picture, as_pictures
from eigenlens.ops.pixels._views import warp
from eigenlens.steps._validation import check_labels, require_fitted
from eigenlens.surfaces._anomaly import N_AXES, UNSEEN, AnomalyMap, Window
from eigenlens.surfaces._dense import CELL, N_LEVELS
from eigenlens.surfaces._inspection import DEFECT, GOOD, Inspection
from eigenlens.surfaces._lesson import Lesson
from eigenlens.surfaces._pose import RINGS, Blob, Part, Pose, choose_reference, lone_parts

FEWEST = 5
_SMALLEST_SIDE = 16
_MOST_LEARNED, _PIXELS_LEARNED, _WINDOW = 128, 1 << 23, 384
_STRIDE = 4  # of a coarse map, in working pixels
_MOST_SIGNATURES = 256
# Another product's signature is this many times as far as is usual, and at least this far.
_OTHER_PRODUCT, _LEAST_DISTANCE = 2.5, 4
_LEAST_TAIL = 0.06  # of the median score


def are_good(labels: Array) -> Array:
    return np.isin([str(label).casefold() for label in labels], ("good", "ok", "normal", "pass"))


def good_ones(labels: Array) -> Array:
    """The indices of a lone label's pictures, whatever its name, or else of the good ones."""
    if len(names := sorted(set(map(str, labels)))) == 1:
        return np.arange(len(labels))
    if not (is_good := are_good(labels)).any():
        raise InputError(
            f"The recipe 'defects' learns from good pictures, and none of these labels says which "
            f"they are: {first_few(names)}. Call their label 'good', or give their folder alone."
        )
    return np.flatnonzero(is_good)


def _fault(pixels: Array) -> str | None:
    return junk_in(Picture.of(pixels).with_pixels(pixels, 255), _SMALLEST_SIDE, may_be_grain=True)


def _windows(pixels: Array, owner: int, n_pixels: int) -> Iterator[Window]:
    """All of a small picture, or about ``n_pixels`` of a large one."""
    size = np.array(pixels.shape[:2])
    sides, random = np.minimum(size, _WINDOW), np.random.default_rng(owner)
    for _ in range(max(math.ceil(min(n_pixels, size.prod()) / sides.prod() - 0.2), 1)):
        corner = np.clip(random.integers(size) - sides // 2, 0, size - sides) // CELL * CELL
        (top, left), ends = corner.tolist(), corner + sides
        bottom, right = np.where(size - ends < CELL, size, ends)
        part = pixels[top:bottom, left:right].copy()
        yield Window(part, (top, left), (len(pixels), pixels.shape[1]), owner)


def _survey(intake: Intake, pictures: Pictures) -> list[tuple[Any, ...]]:
    """Each picture's region without its pixels; and its fault, digest, detail and area."""

    def facts(region: Region) -> tuple[Any, ...]:
        if (pixels := region.crop) is None:
            return region, "error", b"", None, 0
        fault, grey = _fault(_as_working([pixels])[0]), Picture.of(pixels).grey().pixels
        return Region(None), fault, _digest(pixels), detail(grey), grey.size

    return list(map(facts, intake.main_regions(pictures)))


def _digest(pixels: Array) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(pixels).data).digest()


def _upper(values: Array) -> float:
    """A high value that a fifth of them, however high, cannot move."""
    return float(np.quantile(values, 0.8, method="lower"))


def _stand_out(scores: Array) -> Array:
    """The highest, from the first that is far out in the tail or far above the one below it."""
    middle, upper, ranked = np.median(scores), _upper(scores), np.sort(scores)
    fence = upper + 5 * max(upper - middle, middle / 4, 0.01)
    before_gaps = ranked[:-1][(ranked[1:] > 1.5 * ranked[:-1]) & (ranked[:-1] >= upper)]
    return np.asarray(scores > before_gaps.min(initial=fence))


class DefectDetector(Mapper):
    """Learn good pictures, and answer "good" or "defect", with a map and a box for each flaw.

    It takes images from 0 to 255, as `Rescale` gives them, and needs 5 or more. A picture's score
    is the highest value of its map.

    Parameters
    ----------
    false_reject_rate : float, default 0.02
        The share of good pictures that may be flagged. It can be changed after fitting.

    Attributes
    ----------
    scores_ : array
        Of the training pictures, each from what was learned without it. They set the threshold.
    threshold_ : float
        For a picture no larger than the training pictures. A larger one has more places at which
        chance may raise the map, so its own threshold is higher.
    aligns_ : bool
        Whether parts are turned and centred first.

    Examples
    --------
    >>> import eigenlens as el
    >>> model = el.train(sample_folder / "train/brick", "defects")
    >>> model.predict([sample_folder / "test/grass/0.png"]).tolist()
    ['defect']
    """

    score_kind, keeps = "anomaly score", "coarse features of patches of the good pictures"
    task = "defects"
    frame_: Size | None
    stored: ClassVar = AnomalyMap.STORED | {
        "scores_": "float n",
        "signatures_": "float picture signature",
        "furthest_": "number",
        "area_": "number",
        "are_blank_": "flag",
        "reference_": "float? angle radius",
        "centre_": "float? xy",
        "frame_": "shape",
        "contrast_": "number",
    }

    def __init__(self, *, false_reject_rate: float = 0.02) -> None:
        self.false_reject_rate = false_reject_rate

    def check_settings(self) -> None:
        check_number("false_reject_rate", self.false_reject_rate, 0.5)

    def restore(self) -> None:
        self._map = AnomalyMap.restored(self.__dict__)
        shapes = [getattr(own, "shape", None) for own in (self.reference_, self.centre_)]
        sides = self.frame_ or ()
        has_frame = len(sides) == 2 and min(sides) >= CELL and math.prod(sides) < 1 << 28
        if shapes != ([RINGS, (2,)] if has_frame else [None, None]):
            raise InputError("the reference part is damaged")
        has_signatures = self.signatures_.shape[1] == 2 * (N_LEVELS - 1) * N_AXES
        if not (
            has_signatures and self.area_ >= 1 and self.furthest_ > 0 and len(self.scores_) > 1
        ):
            raise InputError("the training pictures' scores are damaged")

    @property
    def classes_(self) -> Array:  # type: ignore[override]
        return np.array([DEFECT, GOOD])

    @property
    def aligns_(self) -> bool:
        return self.reference_ is not None

    @property
    def threshold_(self) -> float:
        return self._threshold(self.area_)

    def _threshold(self, area: float) -> float:
        """A new good picture beats the k highest of n scores with a chance of k in n + 1.

        For a smaller chance than any score gives, their tail is taken to be exponential.
        """
        self.check_settings()
        scores = np.sort(self.scores_)[::-1]
        rank = self.false_reject_rate * (len(scores) + 1) / max(area / self.area_, 1)
        middle = scores[len(scores) // 2]
        tail = max(scores[: len(scores) // 2].mean() - middle, _LEAST_TAIL * middle, 1e-3)
        limit = scores[int(rank) - 1] if rank >= 1 else scores[0] - tail * math.log(rank)
        return float(limit) + 1e-3

    def _aligned(self, pixels: Array, blob: Blob | None = None) -> tuple[Array, Pose]:
        if self.reference_ is None or self.centre_ is None or self.frame_ is None:
            return pixels, Pose(0j)
        pose = Part.of(pixels, blob).pose(Part(complex(*self.centre_), self.reference_))
        height, width = (n // CELL * CELL for n in self.frame_)
        return pose.align(pixels, (height, width)), pose

    def _scan(
        self, pixels: Array, owner: int = UNSEEN, blob: Blob | None = None
    ) -> tuple[Array, Array]:
        """The coarse map, turned back to lie on the picture, and the signature."""
        aligned, pose = self._aligned(pixels, blob)
        cells, signature = self._map.scan(aligned, owner)
        rows, columns = (max(round(n / _STRIDE), 1) for n in pixels.shape[:2])
        middle = (complex(columns, rows) * _STRIDE / 2 - pose.origin) / pose.turn
        step = _STRIDE / CELL / pose.turn
        if self.aligns_:  # what lies outside the frame must not repeat the frame's edge
            cells, middle = np.pad(cells, 1, constant_values=cells.min()), middle + CELL * (1 + 1j)
        return warp(cells, middle / CELL, step, (rows, columns)), signature

    def _held_out(self, owners: dict[bytes, int], images: Any) -> Array:
        """For each image, its score and then its signature."""

        def of_image(pixels: Array) -> Array:
            coarse, signature = self._scan(pixels, owners.get(_digest(pixels), UNSEEN))
            return np.append(coarse.max(), signature)

        return np.array(map_parallel(of_image, images, uses_blas=True))

    def _prepare(self, stream: Stream) -> tuple[Lesson, dict[bytes, int]]:
        """From a bounded number of pixels. Gives each picture's owner number, by its digest."""
        few = stream.take(spread_sample(len(stream), 12)).collect("Looking for a part")
        blobs = lone_parts(few)
        self.contrast_ = float(np.median([blob.contrast for blob in blobs] or 0))
        part, self.frame_ = (blobs and choose_reference(few)) or (None, None)
        self.reference_: Array | None = part.rings.astype("f") if part else None
        self.centre_: Array | None = np.array([part.centre]).view(float) if part else None
        windows: list[Window] = []
        owners: dict[bytes, int] = {}
        for batch in stream.batches("Learning the good pictures"):
            for pixels in batch:
                owners[_digest(pixels)] = owner = len(owners)
                windows += _windows(self._aligned(pixels)[0], owner, _PIXELS_LEARNED // len(stream))
        return Lesson(windows, bool(blobs)), owners

    def _calibrate(self, stream: Stream, owners: dict[bytes, int]) -> Array:
        """Gives which pictures are unlike the others."""
        self.__dict__.update(self._map.stored())
        scanned = stream.then(partial(self._held_out, owners))
        rows = np.vstack([*scanned.batches("Setting the threshold")])
        kept = spread_sample(len(rows), _MOST_SIGNATURES)
        self.scores_, self.signatures_ = rows[:, 0].copy(), rows[kept, 1:]
        distances = cdist(rows[:, 1:], self.signatures_)
        distances[kept, np.arange(len(kept))] = np.inf
        usual = _upper(nearest := distances.min(1)) * (1 + 1 / len(rows))
        self.furthest_ = max(_OTHER_PRODUCT * usual, _LEAST_DISTANCE)
        return np.asarray(_stand_out(self.scores_) | (nearest > self.furthest_))

    def _usable(
        self, names: Array, faults: Array, digests: Array, details: Array, areas: Array
    ) -> Array:
        """A copy would be judged by its original, and so would make the threshold too low."""
        self.are_blank_ = bool(2 * (faults == "blank").sum() > len(faults))
        is_copy = ~np.isin(np.arange(len(names)), np.unique(digests, return_index=True)[1])
        causes = {"too small": faults == "too small", "copies of others": is_copy}
        causes["blank"] = (faults == "blank") & (not self.are_blank_)
        fit = np.flatnonzero(~np.any([*causes.values()], 0))
        firsts = first_takes(np.stack(details[fit].tolist()), FEWEST) if len(fit) else fit
        if firsts is None:
            note(
                "The pictures are nearly all the same. If they show the same few parts again, "
                "good parts will be flagged: train on pictures of more parts."
            )
        else:
            retakes = np.setdiff1d(fit, fit[firsts])
            causes["nearly the same as others"] = np.isin(np.arange(len(names)), retakes)
        for cause, applies in causes.items():
            if applies.any():
                note(f"Left out pictures that are {cause}: {first_few(names[applies].tolist())}")
        usable = np.flatnonzero(~np.any([*causes.values()], 0))
        if len(usable) < FEWEST:
            raise InputError(
                f"Finding defects needs {FEWEST} or more different good pictures, got "
                f"{len(usable)}. It works better with 20, and best with 50 or more."
            )
        self.area_ = float(np.quantile(areas[usable].astype(float), 0.9))
        return usable

    def check_targets(self, y: Any, n_pictures: int) -> Array:
        return check_labels([GOOD] * n_pictures if y is None else y, n_pictures)

    def fit_pictures(
        self, intake: Intake, pictures: Pictures, targets: Array, skip_bad: bool
    ) -> int:
        self.check_settings()
        if len(good := good_ones(targets)) < len(targets):
            others = first_few(sorted(set(map(str, np.delete(targets, good)))))
            note(f"Only the good pictures are learned, and none of: {others}")
        pictures = pictures[good]
        batches = pictures.in_batches("Reading images", _survey, intake, 2 * count_jobs())
        regions, *facts = (np.fromiter(own, object) for own in zip(*chain(*batches), strict=True))
        report(pictures.names, regions.tolist(), skip_bad)
        is_read = facts[0] != "error"
        pictures = pictures[is_read]
        used = self._usable(pictures.names, *(own[is_read] for own in facts))
        self._learn(Stream(Crops(pictures, intake), (_as_working,)), used, pictures.names)
        return len(pictures)

    def _learn(self, stream: Stream, used: Array, names: Array) -> None:
        learned = spread_sample(len(used), _MOST_LEARNED)
        lesson, owners = self._prepare(stream.take(used[learned]))
        self._map = lesson.teach()
        if (is_odd := self._calibrate(stream.take(used), owners)).any():
            note(
                f"Left out {counted(is_odd.sum(), 'picture')} unlike the others. If that is how a "
                f"good part can look, add more such pictures: {', '.join(names[used[is_odd]])}"
            )
            if lesson.is_shaped_by(left_out := np.flatnonzero(is_odd[learned]).tolist()):
                lesson, owners = self._prepare(stream.take(used[learned][~is_odd[learned]]))
                left_out = []
            self._map = lesson.teach(left_out)
            self._calibrate(stream.take(used[~is_odd]), owners)
        if self.false_reject_rate * (len(self.scores_) + 1) < 1:
            note(
                f"With {len(self.scores_)} good pictures, up to about "
                f"{1 / (len(self.scores_) + 1):.1%} of good parts may be flagged. Give "
                f"{math.ceil(1 / self.false_reject_rate) - 1:,} or more to bring that down to "
                f"{100 * self.false_reject_rate:g}%."
            )

    def _inspect(self, pixels: Array) -> Inspection:
        if np.atleast_3d(pixels).shape[2] != self._map.n_channels:
            raise InputError("Expected all images grey or all in colour, as `Rescale` gives them.")
        size, fault = (len(pixels), pixels.shape[1]), _fault(pixels)
        area = self.area_ if self.aligns_ else math.prod(size)
        threshold, coarse = self._threshold(area), np.zeros((1, 1), np.float32)
        is_junk = fault == "too small" or (fault == "blank" and not self.are_blank_)
        reason = fault if is_junk else None
        blob = Blob.of(pixels) if self.contrast_ and not reason else None
        reason = "without a part" if blob and blob.contrast < self.contrast_ / 4 else reason
        if not reason:
            coarse, signature = self._scan(pixels, blob=blob)
            # Every cell of an empty belt, or of another product, may be like some good cell.
            is_other = np.linalg.norm(self.signatures_ - signature, axis=1).min() > self.furthest_
            reason = "unlike the product" if is_other and coarse.max() <= threshold else None
        coarse = np.maximum(coarse, 2 * threshold) if reason else coarse
        label = GOOD if (score := float(coarse.max())) <= threshold else DEFECT
        return Inspection(
            label, reason=reason, threshold=threshold, score=score, coarse=coarse, size=size
        )

    def answer(self, X: Any, top: int = 1, pictures: Array | None = None) -> list[Answer]:
        require_fitted(self, "scores_")
        return map_parallel(self._inspect, _as_working(X), uses_blas=True)

    def raw_scores(self, X: Any) -> Array:
        """How far each score is above its threshold, and how far below."""
        answers: list[Any] = self.answer(X)
        return np.outer([answer.score - answer.threshold for answer in answers], [0.5, -0.5])


def _as_working(images: Any) -> list[Array]:
    every = (picture.pixels for picture in as_pictures(images))
    return [own if own.dtype == np.uint8 else np.maximum(own, 0, dtype="f") for own in every]
