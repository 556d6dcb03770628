"""Samples that are computed batch by batch, when they are asked for."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from eigenlens._parallel import count_jobs, spans
from eigenlens._progress import progress
from eigenlens._types import Array
from eigenlens.io._runner import Runner, active_runner
from eigenlens.model.streams._files import Files
from eigenlens.ops._arrays import spread_sample
from eigenlens.ops.linalg._moments import merged

Transform = Callable[[Any], Any]

_BATCH_BYTES = 1 << 25
# The rows for one summary: enough that merging it costs far less than forming it.
_SUMMARY_BYTES = 1 << 27
_SUMMARY_ROWS = 4096
_LARGEST_BATCH = 512


def apply_all(transforms: Sequence[Transform], source: Any) -> Any:
    samples = source.images() if isinstance(source, Files) else source
    for transform in transforms:
        samples = transform(samples)
    return samples


def bytes_each(samples: Any) -> float:
    return float(np.mean([sample.nbytes for sample in samples]))


def batch_length(sample_bytes: float, n_samples: int, runner: Runner) -> int:
    """Small enough for memory, progress and every worker's share; large enough for all threads."""
    share = -(-n_samples // (4 * runner.slots())) if runner.remote else n_samples
    return int(min(max(_BATCH_BYTES // sample_bytes, count_jobs()), _LARGEST_BATCH, share))


def join(batches: Iterator[Any], most: int) -> Any:
    """Batches end to end, without ever holding them twice. There are ``most`` samples or fewer."""
    joined: Any = []
    filled = 0
    for batch in batches:
        if not len(batch):
            continue
        is_array = isinstance(batch, np.ndarray)
        if is_array and not filled:
            joined = np.empty((most, *batch.shape[1:]), batch.dtype)
        if is_array and isinstance(joined, np.ndarray) and joined.shape[1:] == batch.shape[1:]:
            joined = joined.astype(np.promote_types(joined.dtype, batch.dtype), copy=False)
            joined[filled : filled + len(batch)] = batch
        else:
            joined = joined if isinstance(joined, list) else list(joined[:filled])
            joined.extend(batch)
        filled += len(batch)
    return joined[:filled]


def _summarise(shared: tuple[Any, Sequence[Transform], int, int], item: tuple[Any, Array]) -> Any:
    (step, transforms, batch, block), (source, labels) = shared, item

    def of_block(part: slice) -> Any:
        rows = source[part]
        batches = (apply_all(transforms, rows[span]) for span in spans(len(rows), batch))
        return step.summarise(join(batches, len(rows)), labels[part])

    return merged(map(of_block, spans(len(source), block)))


@dataclass(frozen=True)
class Stream:
    """Files, or samples in memory, followed by transforms that have not run yet."""

    source: Any
    transforms: tuple[Transform, ...] = ()

    def __len__(self) -> int:
        return len(self.source)

    def then(self, *transforms: Transform) -> "Stream":
        return Stream(self.source, self.transforms + transforms)

    def take(self, indices: Array) -> "Stream":
        if np.array_equal(indices, np.arange(len(self))):
            return self
        is_list = isinstance(self.source, list)
        return Stream(
            [self.source[i] for i in indices] if is_list else self.source[indices], self.transforms
        )

    def sample(self, size: int) -> "Stream":
        return self.take(spread_sample(len(self), size))

    @property
    def _runner(self) -> Runner:
        return active_runner.get() if isinstance(self.source, Files) else Runner()

    @cached_property
    def _trial(self) -> tuple[Any, float]:
        samples = apply_all((), self.sample(2).source)
        widest = bytes_each(samples)
        for transform in self.transforms:
            samples = transform(samples)
            widest = max(widest, bytes_each(samples))
        return samples[0], widest

    @property
    def example(self) -> Array:
        """One sample as it comes out, for its shape and type."""
        return np.asarray(self._trial[0])

    def batches(self, task: str) -> Iterator[Any]:
        parts = spans(len(self), batch_length(self._trial[1], len(self), self._runner))
        results = self._runner.run(
            apply_all, self.transforms, [self.source[part] for part in parts]
        )
        return self._reporting(task, parts, results)

    def collect(self, task: str) -> Any:
        if not self.transforms and not isinstance(self.source, Files):
            return self.source
        return join(self.batches(task), len(self))

    def summarise(self, step: Any, labels: Array, task: str) -> Any:
        """The merged `Mergeable.summarise` of all samples."""
        runner = self._runner
        block = max(_SUMMARY_BYTES // (4 * self.example.size), _SUMMARY_ROWS)
        # A worker merges several blocks itself, since a summary is large to send.
        length = min(-(-len(self) // (2 * runner.slots())), 16 * block) if runner.remote else block
        parts = spans(len(self), length)
        shared = step, self.transforms, batch_length(self._trial[1], block, Runner()), block
        results = runner.run(_summarise, shared, [(self.source[p], labels[p]) for p in parts])
        return merged(self._reporting(task, parts, results))

    def _reporting(self, task: str, parts: list[slice], results: Iterator[Any]) -> Iterator[Any]:
        for part in parts:
            yield next(results)  # not bound to a name, since a summary can be large
            progress(task, part.stop, len(self))
