"""Fits steps on a stream: in memory where the samples fit, else from merged statistics."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.pipeline import FeatureUnion

from eigenlens._machine import require_memory
from eigenlens._types import Array
from eigenlens.model._structure import Steps, chain, learns, members
from eigenlens.model.streams._stream import Stream
from eigenlens.steps._base import ImageStep, Mergeable, Step, float_bytes
from eigenlens.steps.classify._base import Gallery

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
