"""The first pass over the files: it finds every bad one, and keeps what is worth keeping."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np
from sklearn.pipeline import FeatureUnion, Pipeline

from eigenlens._errors import InputError
from eigenlens._parallel import count_jobs, spans
from eigenlens._progress import counted, first_few, note, progress
from eigenlens._types import Array
from eigenlens.faces._crop import FaceCrop
from eigenlens.io._runner import active_runner
from eigenlens.model.streams import _fit
from eigenlens.model.streams._files import Files, Remark
from eigenlens.model.streams._stream import (
    Stream,
    Transform,
    apply_all,
    batch_length,
    bytes_each,
    join,
)
from eigenlens.steps.preprocess._resize import Resize


@dataclass(frozen=True)
class Reading:
    stream: Stream  # the usable images, after the model's first `n_steps` steps
    n_steps: int
    usable: Array  # for each path, whether it is in the stream
    unreadable: Array


def intake_steps(model: Pipeline) -> tuple[Any, ...]:
    """The leading steps that run on each image as it is decoded."""
    return tuple(takewhile(lambda s: isinstance(s, FaceCrop | Resize), (s for _, s in model.steps)))


def read_sample(files: Files, size: int, longest: int | None = 2048) -> list[Array]:
    """Up to ``size`` usable images, spread over the files. Bad ones are reported by `read_all`."""
    order = np.random.default_rng(0).permutation(len(files))
    images: list[Array] = []
    remarks = []
    for part in spans(len(files), size):
        for image, remark in files[np.sort(order[part])].read(longest):
            images += [] if image is None else [image]
            remarks += [remark] if remark else []
        if images:
            return images
    _report(remarks, skip_bad=False)
    raise InputError(f"No face was found in {first_few(files.paths.tolist())}.")


def _read_batch(transforms: Sequence[Transform] | None, files: Files) -> tuple[Any, list[Any]]:
    outcomes = files.read()
    images = [image for image, _ in outcomes if image is not None]
    kept = apply_all(transforms, images) if images and transforms is not None else []
    return kept, [remark for _, remark in outcomes]


def _report(remarks: Sequence[Remark | None], skip_bad: bool) -> None:
    texts = {
        kind: [remark.text for remark in remarks if remark and remark.kind == kind]
        for kind in ("unreadable", "no face", "doubtful")
    }
    if texts["unreadable"] and not skip_bad:
        count = counted(len(texts["unreadable"]), "image")
        advice = "Mend or remove them, or leave them out with --skip-bad (skip_bad=True)."
        raise InputError(
            "\n  ".join([f"Could not read {count}:", *texts["unreadable"]]) + f"\n{advice}"
        )
    for kind, heading in (
        ("unreadable", "Skipped {} that could not be read:"),
        ("no face", "No face was found in {}:"),
        ("doubtful", "Check the face that was taken from {}:"),
    ):
        if texts[kind]:
            note("\n  ".join([heading.format(counted(len(texts[kind]), "image")), *texts[kind]]))


def read_all(paths: Array, model: Pipeline, skip_bad: bool, n_training: int = 0) -> Reading:
    """Read through the fitted intake steps, and on through the steps that learn nothing.

    ``n_training`` is how many of the images the next step will be fitted on, if any.
    """
    runner, intake = active_runner.get(), intake_steps(model)
    runner.check_paths(paths.tolist())
    later = [step for _, step in model.steps[len(intake) :]]
    fixed = list(takewhile(lambda step: not _fit.learns(step), later))
    transforms = [np.asarray] * any(isinstance(step, Resize) for step in intake)
    transforms += [step.transform for step in fixed if _fit.is_active(step)]
    files = Files(paths, intake, getattr(model.steps[-1][1], "knows_strangers", False))

    stages: list[Any] = [read_sample(files, 2 * count_jobs(), None)]
    for transform in transforms:
        stages.append(transform(stages[-1]))
    if (
        n_training
        and later[len(fixed) :]
        and not isinstance(later[len(fixed)], Pipeline | FeatureUnion)
    ):
        _fit.plan_fit(later[len(fixed)], n_training, stages[-1][0])
    # Keep the furthest stage that fits. A cluster keeps no images: its workers describe them.
    fitting = [
        index
        for index, stage in enumerate(stages)
        if len(paths) * bytes_each(stage) <= _fit.HELD_BYTES
        and (stage[0].ndim == 1 or not runner.remote)
    ]
    depth = max(fitting, default=0)
    parts = spans(len(paths), batch_length(max(map(bytes_each, stages)), len(paths), runner))
    if any(isinstance(step, FaceCrop) and step.detect_ for step in intake):
        parts = spans(len(paths), min(parts[0].stop, 16 * count_jobs()))  # slow, so show progress
    results = runner.run(
        _read_batch, transforms[:depth] if fitting else None, [files[p] for p in parts]
    )
    remarks: list[Remark | None] = []

    def batches() -> Iterator[Any]:
        for kept, batch_remarks in results:
            remarks.extend(batch_remarks)
            progress("Reading images", len(remarks), len(paths))
            yield kept

    held = join(batches(), len(paths))
    _report(remarks, skip_bad)
    kinds = np.array([remark.kind if remark else "" for remark in remarks], object)
    usable = (kinds == "") | (kinds == "doubtful")
    stream = Stream(held if fitting else files[usable], tuple(transforms[depth:]))
    return Reading(stream, len(intake) + len(fixed), usable, kinds == "unreadable")
