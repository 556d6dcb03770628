"""Runs a job over image files and videos, in the order given."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby, islice, product
from typing import Any

import numpy as np

from eigenlens._files import PathLike
from eigenlens._machine import count_jobs
from eigenlens._messages import InputError, progress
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


def _over_video(work: Callable[[Pictures], list[Any]], path: str, every: float) -> Iterator[Any]:
    """A frame that is held is worked on once, and its items are given for each of its times."""
    samples = groupby(_frames_then_error(path, every), lambda sample: id(sample[1]))
    frames = (list(same) for _, same in samples)
    while batch := list(islice(frames, 4 * count_jobs())):
        progress("Reading video")
        times = {same[0][0]: [time for time, _ in same] for same in batch}
        firsts, images = zip(*(same[0] for same in batch), strict=True)
        names = np.full(len(batch), path, object)
        pictures = replace(Pictures.of(images), names=names, times=np.array(firsts, object))
        for first, items in groupby(work(pictures), lambda item: item.time):
            yield from (replace(item, time=time) for time, item in product(times[first], items))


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
    for are_videos, paths in groupby(find_images(inputs, videos=True), is_video):
        if are_videos:
            results = (_over_video(partial(work, shared), path, max(every, 1e-4)) for path in paths)
        else:
            results = (r for r in Pictures.of(paths).in_batches(task, work, shared, length))
        for items in results:
            yield from items
