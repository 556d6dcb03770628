"""Fits steps on a stream: in memory where the samples fit, else from merged statistics."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.pipeline import FeatureUnion, Pipeline

from eigenlens._memory import require_memory
from eigenlens._progress import progress
from eigenlens._types import Array
from eigenlens.model.store._steps import members
from eigenlens.model.streams._stream import Stream
from eigenlens.steps._base import ImageStep, Mergeable
from eigenlens.steps.classify._base import Gallery

HELD_BYTES = 1 << 29
"""The most that is kept in memory only to save computing it again."""


def is_active(step: Any) -> bool:
    return not (step is None or isinstance(step, str))


def learns(step: Any) -> bool:
    if isinstance(step, Pipeline | FeatureUnion):
        return any(learns(member) for _, member in members(step))
    return is_active(step) and not (isinstance(step, ImageStep) and not step.stored)


def plan_fit(step: Any, n_samples: int, example: Array) -> bool:
    """Whether the step will be fitted from statistics. Raises if memory is short either way."""
    as_floats = n_samples * example.size * max(example.itemsize, 4)
    summary = (
        step.summary_bytes(n_samples, example.shape) if isinstance(step, Mergeable) else np.inf
    )
    streamed = bool(as_floats > max(HELD_BYTES, summary))
    if streamed:
        needed = 4 * summary
    else:
        needed = step.fit_bytes(n_samples, example) if hasattr(step, "fit_bytes") else 2 * as_floats
    require_memory(
        needed,
        f"Fitting {type(step).__name__} on {n_samples:,} samples of {example.size:,} values",
        "Use fewer images, a smaller size, or a recipe that keeps no gallery.",
    )
    return streamed


def fit_steps(
    steps: Sequence[tuple[str, Any]], stream: Stream, labels: Array, sources: Sequence[str]
) -> Stream:
    """Fit each step on the output of those before it, and return the output of the last."""
    for name, step in steps:
        if isinstance(step, Pipeline):
            stream = fit_steps(step.steps, stream, labels, sources)
            continue
        if isinstance(step, FeatureUnion):
            for member in members(step):
                fit_steps([member], stream, labels, sources)
        elif learns(step):
            stream = _fit_step(f"Fitting {name}", step, stream, labels, sources)
        if hasattr(step, "transform"):
            stream = stream.then(step.transform)
    return stream


def _fit_step(
    task: str, step: Any, stream: Stream, labels: Array, sources: Sequence[str]
) -> Stream:
    """Returns the step's input, which is in memory if it had to be."""
    streamed = not isinstance(step, ImageStep) and plan_fit(step, len(stream), stream.example)
    if streamed or isinstance(step, ImageStep):
        chosen = step.choose_sample(labels)
        sample = stream.take(chosen).collect(task)
        progress(task)
        if not streamed:
            step.fit(sample)
            return stream
        step.prepare(sample, labels[chosen], labels)
        del sample
        summary = stream.summarise(step, labels, task)
        progress(task)
        step.solve(summary)
        return stream
    samples = stream.collect(task)
    progress(task)
    step.fit(samples, labels, **({"sources": sources} if isinstance(step, Gallery) else {}))
    return Stream(samples)
