"""The first pass over the files: it finds every bad one, and keeps what is worth keeping."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np
from sklearn.pipeline import FeatureUnion

from eigenlens._machine import count_jobs, require_memory, spans
from eigenlens._types import Array
from eigenlens.faces._subjects import find_subjects, with_subjects
from eigenlens.io._dataset import Dataset
from eigenlens.io._pictures import Pictures
from eigenlens.io._runner import active_runner
from eigenlens.model._intake import Intake, Region, crops_in, report
from eigenlens.model._model import Model, require_usable
from eigenlens.model._stream import Crops, Stream, apply_all, batch_length, bytes_each, join
from eigenlens.model._structure import Steps, chain, learns, members
from eigenlens.ops._arrays import stacked
from eigenlens.steps._base import ImageStep, Mergeable, Step, float_bytes
from eigenlens.steps.heads._base import Gallery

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


def check_memory(steps: Steps, n_samples: int, example: Array) -> Array:
    """Refuse now what could not be fitted later. Gives the least that can come out for a sample."""
    for _, step in steps:
        if isinstance(step, FeatureUnion):
            parts = [check_memory(chain(*member), n_samples, example) for member in members(step)]
            example = np.concatenate([part.ravel() for part in parts])
            continue
        if not isinstance(step, ImageStep):
            _is_streamed(step, n_samples, example)
        example = _own(step).least_output(n_samples, example)
    return example


def fit_steps(steps: Steps, stream: Stream, labels: Array, sources: Sequence[str]) -> Stream:
    """Fit each step on the output of those before it, and return the output of the last."""
    for name, step in steps:
        if isinstance(step, FeatureUnion):
            for member in members(step):
                fit_steps(chain(*member), stream, labels, sources)
        elif learns(step):
            stream = _fit_step(f"Fitting {name}", step, stream, labels, sources)
        if hasattr(step, "transform"):
            stream = stream.then(step.transform)
    return stream


def _fit_step(
    task: str, step: Any, stream: Stream, labels: Array, sources: Sequence[str]
) -> Stream:
    """Returns the step's input, which is in memory if it had to be."""
    if isinstance(step, ImageStep):
        step.fit(stream.take(step.choose_sample(labels)).collect(task))
    elif _is_streamed(step, len(stream), stream.example):
        chosen = step.choose_sample(labels)
        step.prepare(stream.take(chosen).collect(task), labels[chosen], labels)
        step.solve(stream.summarise(step, labels, task))
    else:
        stream = Stream(stream.collect(task))
        step.fit(
            stream.source, labels, **({"sources": sources} if isinstance(step, Gallery) else {})
        )
    return stream


@dataclass(frozen=True)
class Reading:
    """A data set's main regions. Images are chosen by their indices in ``data``."""

    data: Dataset
    faults: Array  # as `Region.fault`, or ""
    has_crop: Array
    detected: Array  # whether the crop was cut from a larger picture
    n_steps: int  # of the model's chain, which the stream has been through
    stream: Stream  # the images that have a crop

    def usable(self, images: Array) -> Array:
        """Those that may be learned."""
        return np.asarray(images[self.faults[images] == ""])

    def _samples(self, images: Array) -> Stream:
        return self.stream.take(np.cumsum(self.has_crop)[images] - 1)

    def describe(self, model: Model, images: Array) -> Stream:
        """What a fitted model's head is given for these images, which must have a crop."""
        rest = model.describers[self.n_steps - model.n_intake :]
        return self._samples(images).then(*(step.transform for _, step in rest))

    def fit(self, steps: Steps, images: Array) -> Stream:
        """Fit the rest of a model's chain on the usable ones of these images."""
        require_usable(self.data.labels[images], self.faults[images] == "")
        used = self.usable(images)
        labels, paths = self.data.labels[used].astype(str), self.data.paths[used].tolist()
        return fit_steps(steps[self.n_steps :], self._samples(used), labels, paths)


def _read_batch(
    shared: tuple[Intake, Sequence[Any] | None], pictures: Pictures
) -> tuple[Any, list[Region]]:
    intake, transforms = shared
    regions = intake.main_regions(pictures)
    crops = crops_in(regions)
    kept = apply_all(transforms, crops) if crops and transforms is not None else []
    return kept, [region._replace(crop=None, landmarks=None) for region in regions]


def read_all(
    model: Model,
    data: Dataset,
    skip_bad: bool,
    to_fit: Steps = (),
    n_training: int = 0,
    learned: Array | None = None,
) -> Reading:
    """Read through the fitted intake, and on through the steps that learn nothing.

    ``to_fit`` is the part of the model's chain that will be fitted, on ``n_training`` images.
    Without any, the model is fitted already, and the pictures are read as for an answer.
    In the images ``learned``, which must never be tested, the label may choose among the faces.
    """
    pictures, runner = Pictures.of(data.paths), active_runner.get()
    intake = model.intake(answering=not to_fit)
    fixed = list(takewhile(lambda link: not learns(link[1]), model.describers))
    transforms = [stacked, *(step.transform for _, step in fixed)]
    stages: list[Any] = [intake.sample(pictures, 2 * count_jobs())]
    for transform in transforms:
        stages.append(transform(stages[-1]))
    n_steps = model.n_intake + len(fixed)
    check_memory(to_fit[n_steps:], n_training, stages[-1][0])
    # Keep the furthest stage that fits. A cluster keeps no images: its workers describe them.
    small = [len(data) * bytes_each(stage) <= HELD_BYTES for stage in stages]
    fitting = [
        i for i, s in enumerate(stages) if small[i] and (s[0].ndim == 1 or not runner.remote)
    ]
    depth = max(fitting, default=0)
    length = batch_length(max(map(bytes_each, stages)), len(data), runner)
    if model.cropper and model.cropper.detect_:
        length = min(length, 16 * count_jobs())  # slow, so show progress
    shared, regions = (intake, transforms[:depth] if fitting else None), []

    def batches() -> Iterator[Any]:
        for kept, found in pictures.in_batches("Reading images", _read_batch, shared, length):
            regions.extend(found)
            yield kept

    held = join(batches(), len(data))
    if learned is not None and model.gallery:
        found = find_subjects(
            intake, pictures[learned], data.labels[learned], [regions[i] for i in learned]
        )
        pictures, moved = with_subjects(
            pictures, regions, {learned[i]: f for i, f in found.items()}
        )
        rows = np.cumsum([region.fault not in ("error", "no face") for region in regions]) - 1
        for part in (moved[span] for span in spans(len(moved), length)):
            kept, again = _read_batch(shared, pictures[part])
            for index, sample, region in zip(part, kept if fitting else part, again, strict=True):
                regions[index] = region
                if fitting:
                    held[rows[index]] = sample
    report(pictures.names, regions, skip_bad)
    faults = np.array([region.fault or "" for region in regions], object)
    has_crop = (faults != "error") & (faults != "no face")
    stream = Stream(
        held if fitting else Crops(pictures[has_crop], intake), tuple(transforms[depth:])
    )
    detected = np.array([region.box is not None for region in regions])
    return Reading(data, faults, has_crop, detected, n_steps, stream)
