"""Fitting: one pass over the pictures finds every bad one, and the steps are fitted on a stream."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn import get_config
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.validation import check_memory

from eigenlens._machine import count_jobs, require_memory, spans
from eigenlens._messages import InputError, SettingError, first_few, note
from eigenlens._types import Array
from eigenlens.io._pictures import AS_IS, Pictures
from eigenlens.model._intake import JUNK, Intake, Region, crops_in, report
from eigenlens.model._stream import (
    Crops,
    Stream,
    apply_all,
    batch_length,
    bytes_each,
    example_of,
    is_plain,
    join,
)
from eigenlens.model._structure import Steps, all_steps, chain, is_image_step, learns, members
from eigenlens.ops._arrays import stacked
from eigenlens.ops.pixels._picture import Picture
from eigenlens.steps._base import ImageStep, Mergeable, Step, float_bytes
from eigenlens.steps.heads._gallery import Gallery

if TYPE_CHECKING:
    from eigenlens.model._model import Model

type Params = dict[int, dict[str, Any]]
"""The arguments for each step's ``fit``, by the step's `id`."""
HELD_BYTES = 1 << 29
"""The most that is kept in memory only to save computing it again."""


def _own(step: Any) -> Step:
    """A step of another library gets our default estimates."""
    return step if isinstance(step, Step) else Step()


def _is_streamed(step: Any, n_samples: int, example: Array) -> bool:
    """Whether the step will be fitted from statistics. Raises if memory is short either way."""
    held = float_bytes(n_samples, example)
    summary = step.summary_bytes(n_samples, example.shape) if isinstance(step, Mergeable) else held
    streamed = bool(held > max(HELD_BYTES, summary))
    require_memory(
        4 * summary if streamed else _own(step).fit_bytes(n_samples, example),
        f"Fitting {type(step).__name__} on {n_samples:,} samples of {example.size:,} values",
        "Use fewer images, a smaller size, or a recipe that keeps no gallery.",
    )
    return streamed


def _require_room(steps: Steps, n_samples: int, example: Array) -> Array:
    """Refuse now what could not be fitted later. Gives the least that can come out for a sample."""
    for _, step in steps:
        if isinstance(step, FeatureUnion):
            parts = [_require_room(chain(*member), n_samples, example) for member in members(step)]
            example = np.concatenate([part.ravel() for part in parts])
            continue
        if not isinstance(step, ImageStep):
            _is_streamed(step, n_samples, example)
        example = _own(step).least_output(n_samples, example)
    return example


def params_by_step(model: Any, params: Mapping[str, Any], steps: Steps) -> Params:
    """Hand each parameter of ``fit`` to one of these steps, as a `Pipeline` would."""
    takers = {id(s): s for _, own in steps for _, s in all_steps(own) if not is_image_step(s)}
    if params and get_config()["enable_metadata_routing"]:
        flat = Pipeline([(str(key), step) for key, step in takers.items()])
        routed = process_routing(flat, "fit", **params)
        by_step = {key: routed[str(key)] for key in takers}
        return {key: own.get("fit") or own.get("fit_transform", {}) for key, own in by_step.items()}
    found: Params = {}
    for key, value in params.items():
        step, rest = model, key
        while parts := dict(members(step)):
            name, _, rest = rest.partition("__")
            step = parts.get(name)
        if not (rest and id(step) in takers):
            raise SettingError(f"No step takes {key}. Give it as step__parameter.")
        found.setdefault(id(step), {})[rest] = value
    return found


def fit_steps(
    steps: Steps,
    stream: Stream,
    labels: Array,
    sources: Sequence[str] = (),
    params: Params | None = None,
) -> Stream:
    """Fit each step on the output of those before it, and return the output of the last."""
    for name, step in steps:
        task, own = f"Fitting {name}", (params or {}).get(id(step), {})
        if isinstance(step, FeatureUnion):
            for member in members(step):
                fit_steps(chain(*member), stream, labels, sources, params)
        elif not learns(step):
            pass
        elif isinstance(step, ImageStep):
            sample = stream.take(step.choose_sample(labels[: len(stream)]))
            step.fit_sample(sample.collect(task), len(labels))
        elif not own and _is_streamed(step, len(stream), stream.example):
            chosen = step.choose_sample(labels)
            step.prepare(stream.take(chosen).collect(task), labels[chosen], labels)
            step.solve(stream.summarise(step, labels, task))
        else:
            samples = stream.collect(task)
            stream = Stream(samples) if is_plain(samples) else stream
            named = {"sources": sources} if isinstance(step, Gallery) else {}
            step.fit(samples, labels, **named | own)
        if hasattr(step, "transform"):
            stream = stream.then(step.transform)
    return stream


@dataclass(frozen=True)
class Reading:
    """The main regions of some pictures, which are chosen by their indices."""

    pictures: Pictures
    labels: Array
    faults: Array  # as `Region.fault`, or ""
    has_crop: Array
    has_box: Array  # whether the crop was cut from a larger picture
    n_steps: int  # of the model's chain, which the stream has been through
    stream: Stream  # the pictures that have a crop

    def usable(self, images: Array) -> Array:
        """Those that may be learned."""
        return np.asarray(images[self.faults[images] == ""])

    def require_usable(self, images: Array) -> Array:
        if not len(used := self.usable(images)):
            raise InputError("None of the training images can be used.")
        if len(used) < len(images) and (lost := set(self.labels[images]) - set(self.labels[used])):
            note(f"No usable image is left of: {first_few(sorted(lost))}")
        return used

    def _samples(self, images: Array) -> Stream:
        return self.stream.take(np.cumsum(self.has_crop)[images] - 1)

    def describe(self, model: Model, images: Array) -> Stream:
        """What a fitted model's head is given for these images, which must have a crop."""
        rest = model.describers[self.n_steps - model.n_intake :]
        return self._samples(images).then(*(step.transform for _, step in rest))

    def fit(self, steps: Steps, images: Array, params: Params | None = None) -> Stream:
        """Fit the rest of a model's chain on the usable ones of these images."""
        used = self.require_usable(images)
        labels = self.labels[used]
        labels = np.array(labels.tolist()) if labels.dtype == object else labels

        def of_used(value: Any) -> Any:  # such as a weight or a source for each sample
            return np.asarray(value)[used] if np.shape(value)[:1] == self.labels.shape else value

        own = {
            step: {k: of_used(v) for k, v in given.items()}
            for step, given in (params or {}).items()
        }
        sources = self.pictures[used].paths
        return fit_steps(steps[self.n_steps :], self._samples(used), labels, sources, own)


def _transform(step: Any, images: Any) -> Any:
    return step.transform(images)


def _read_batch(
    shared: tuple[Intake, Sequence[Any] | None], pictures: Pictures
) -> tuple[Any, list[Region]]:
    """What is kept of the crops, and the regions without their pixels."""
    intake, transforms = shared
    regions = intake.main_regions(pictures)
    crops = crops_in(regions)
    kept = apply_all(transforms, crops) if crops and transforms is not None else []
    empty = Picture(np.empty((0, 0)), (0, 1), (0, 0))
    return kept, [r._replace(picture=r.picture and empty, landmarks=None) for r in regions]


def _excuse_usual_faults(regions: list[Region], labels: Array, pool: Any) -> tuple[str, ...]:
    """What most of a label's pictures have is how that label looks, as an empty belt is blank."""
    (names, codes), usual = np.unique_inverse(labels), []
    faults = np.array([region.fault for region in regions])
    for kind in JUNK:
        counts = np.bincount(codes[pool], faults[pool] == kind, len(names))
        is_usual = (counts > 1) & (2 * counts > np.bincount(codes[pool], minlength=len(names)))
        if is_usual.any():
            usual.append(kind)
            own = first_few(names[is_usual].tolist())
            note(f"Such pictures will get labels, since most of these labels' are {kind}: {own}")
        for index in np.flatnonzero(is_usual[codes] & (faults == kind)):
            regions[index] = regions[index]._replace(fault=None)
    return tuple(usual)


def _refuse_two_labels(pictures: Pictures, labels: Array, regions: list[Region]) -> None:
    """A label file's boxes may lead to one region, or be of no use to a model that seeks none."""
    if pictures.boxes is None:
        return
    first_label, boxed = dict[object, Any](), set(pictures.names[pictures.boxes.astype(bool)])
    for name, label, region in zip(pictures.names, labels, regions, strict=True):
        is_meant = name in boxed and region.picture
        if is_meant and first_label.setdefault((name, region.box), label) != label:
            place = "one region" if region.box else "the whole picture, as nothing is cut from it"
            raise InputError(f"{name}: has rows with different labels, which all mean {place}.")


def read_all(
    model: Model,
    pictures: Pictures,
    labels: Array,
    skip_bad: bool,
    to_fit: Steps = (),
    n_training: int = 0,
    learned: Array | None = None,
    pool: Array | slice = slice(None),
) -> Reading:
    """Read through the steps that `Model.fit_sample` has fitted.

    ``to_fit`` is the part of the model's chain that will be fitted, on ``n_training`` images of
    those in ``pool``.
    Without any, the model is fitted already, and the pictures are read as for an answer.
    In the images ``learned``, which must never be tested, the label may choose among the regions.
    """
    intake, fixed = model.intake(answering=not to_fit), model.fixed_describers
    transform = check_memory(model.memory).cache(_transform) if model.memory else _transform
    transforms: list[Any] = [stacked, *(partial(transform, step) for _, step in fixed)]
    n_steps, everywhere = model.n_intake + len(fixed), np.ones(len(pictures), bool)
    if intake.takes_at_once(pictures):
        stream = Stream(intake.crops(pictures), tuple(transforms[1:]))
        faults = np.full(len(pictures), "", object)
        return Reading(pictures, labels, faults, everywhere, ~everywhere, n_steps, stream)
    stages: list[Any] = [[p.pixels for p in model.sample(pictures, intake, 2 * count_jobs())]]
    for stage_after in transforms:
        stages.append(stage_after(stages[-1]))
    _require_room(to_fit[n_steps:], n_training, example_of(stages[-1]))
    # Keep the furthest stage that fits. A cluster keeps no images: its workers describe them.
    fitting = [
        index
        for index, stage in enumerate(stages)
        if is_plain(stage)
        and len(pictures) * bytes_each(stage) <= HELD_BYTES
        and (stage[0].ndim == 1 or not pictures.runner.remote)
    ]
    depth = max(fitting, default=0)
    length = batch_length(max(map(bytes_each, stages)), len(pictures), pictures.runner)
    if model.finder and model.finder.searches:
        length = min(length, 16 * count_jobs())  # slow, so show progress
    shared, regions = (intake, transforms[:depth] if fitting else None), []

    # A few stray pictures among thousands hardly move a boundary, but a gallery would keep them.
    if (
        learned is not None
        and model.finder
        and model.has_head
        and not model.gallery
        and model.finder.vouches_for(intake, pictures[learned])
    ):
        pictures = replace(pictures, chosen=AS_IS * np.isin(np.arange(len(pictures)), learned))

    def batches() -> Iterator[Any]:
        for kept, found in pictures.in_batches("Reading images", _read_batch, shared, length):
            regions.extend(found)
            yield kept

    held = join(batches(), len(pictures))
    has_crop = np.array([bool(region.picture) for region in regions])
    if learned is not None and model.gallery and model.finder:
        chosen, own = np.zeros(len(pictures), int), [regions[index] for index in learned]
        chosen[learned] = model.finder.choose(intake, pictures[learned], labels[learned], own)
        for index, region in zip(learned, own, strict=True):
            regions[index] = region
        pictures, moved = replace(pictures, chosen=chosen), np.flatnonzero(chosen)
        for part in (moved[span] for span in spans(len(moved), length)):
            kept, again = _read_batch(shared, pictures[part])
            for index, region in zip(part, again, strict=True):
                regions[index] = region
            for row, sample in zip(np.cumsum(has_crop)[part] - 1, kept, strict=False):
                held[row] = sample
    if to_fit and not model.gallery:
        model.usual_faults_ = _excuse_usual_faults(regions, labels, pool)
    _refuse_two_labels(pictures, labels, regions)
    report(pictures.names, regions, skip_bad)
    faults = np.array([region.fault or "" for region in regions], object)
    has_box = np.array([region.box is not None for region in regions])
    source = held if fitting else Crops(pictures[has_crop], intake)
    stream = Stream(source, tuple(transforms[depth:]))
    return Reading(pictures, labels, faults, has_crop, has_box, n_steps, stream)
