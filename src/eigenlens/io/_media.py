"""Runs a job over image files and videos, in the order given."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import groupby, islice
from typing import Any

import numpy as np

from eigenlens._errors import InputError
from eigenlens._files import PathLike
from eigenlens._parallel import count_jobs
from eigenlens._progress import progress
from eigenlens._settings import check_number
from eigenlens.io._find import find_images
from eigenlens.io._pictures import Pictures
from eigenlens.io._video import is_video, sample_frames

EVERY = 0.5
"""Seconds between the frames of a video that are looked at, unless the user says otherwise."""


def _frames_then_error(path: str, every: float) -> Iterator[tuple[float | None, Any]]:
    try:
        yield from sample_frames(path, every)
    except InputError as error:
        yield None, error


def _video_batches(path: str, every: float) -> Iterator[Pictures]:
    frames = _frames_then_error(path, every)
    while batch := list(islice(frames, 4 * count_jobs())):
        progress("Reading video")
        names, times = np.full(len(batch), path, object), np.array([t for t, _ in batch], object)
        yield replace(Pictures.of(frame for _, frame in batch), names=names, times=times)


def over_media(
    task: str,
    work: Callable[[Any, Pictures], list[Any]],
    shared: Any,
    length: int,
    inputs: PathLike | Iterable[PathLike],
    every: float,
) -> Iterator[Any]:
    """The items of ``work(shared, batch)``. Videos are decoded here, even with a cluster."""
    check_number("every", every)
    for are_videos, paths in groupby(find_images(inputs), is_video):
        if are_videos:
            frames = (batch for path in paths for batch in _video_batches(path, max(every, 1e-4)))
            results = (work(shared, batch) for batch in frames)
        else:
            results = (r for r in Pictures.of(paths).in_batches(task, work, shared, length))
        for items in results:
            yield from items
