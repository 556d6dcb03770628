"""The source of the route: pictures, which are decoded only when they are needed."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain, groupby, islice, product
from pathlib import Path
from typing import Any

import numpy as np

from eigenlens._machine import count_jobs, map_parallel
from eigenlens._messages import InputError, option, progress
from eigenlens._settings import check_number
from eigenlens._types import Array
from eigenlens.io._dataset import Dataset
from eigenlens.io._find import find_images
from eigenlens.io._read import ENCODED, decode_picture, pages_in
from eigenlens.io._runner import Runner, active_runner
from eigenlens.io._video import is_video, sample_frames
from eigenlens.ops._arrays import as_images
from eigenlens.ops.pixels._picture import Picture

AS_IS = -1
"""In place of a region's index: a picture like the training crops is one, without a check."""
EVERY = 0.5
"""Seconds between the frames of a video that are answered, unless the user says otherwise."""


def _is_path(given: Any) -> bool:
    return isinstance(given, str | os.PathLike)


def _needs_decoding(given: Any) -> bool:
    return isinstance(given, ENCODED) or hasattr(given, "picture")


def gather(inputs: Any, *, videos: bool = False) -> list[Any]:
    """One picture or several as a list, with the files of each folder in its place."""
    if isinstance(inputs, np.ndarray) and inputs.dtype.kind in "buif":
        is_one = inputs.ndim <= 2 or (inputs.ndim == 3 and inputs.shape[2] <= 4)
    else:
        is_one = _needs_decoding(inputs) or not isinstance(inputs, Iterable)
    pictures: list[Any] = []
    for are_paths, run in groupby([inputs] if is_one else inputs, _is_path):
        given = list(run)
        pictures += find_images(given, videos=videos) if are_paths else given
    return pictures


def listed(X: Any) -> Any:
    """A generator, such as `Path.glob`'s, as a list. Anything that has positions stays as it is."""
    return (
        list(X)
        if isinstance(X, Iterable) and not hasattr(X, "__getitem__") and not _needs_decoding(X)
        else X
    )


def holds_pictures(X: Any) -> bool:
    """Whether a model was given pictures, and not rows or an array of another library."""
    if _needs_decoding(X):
        raise InputError("Expected several pictures, got one. Put it in a list.")
    if isinstance(X, list | tuple) or getattr(X, "ndim", 0) == 1:
        return any(_needs_decoding(item) or np.ndim(item) > 1 for item in islice(X, 1))
    return isinstance(X, np.ndarray) and X.ndim > 2


@dataclass(frozen=True)
class Pictures:
    items: Array  # a stack of grey images; or objects: paths as text, images, or a reading's error
    names: Array  # for messages
    folder: Path = field(default_factory=Path.cwd)  # what relative paths start from, on workers too
    chosen: Array | None = None  # which region of each stands for it; 0 is the main one; or `AS_IS`
    times: Array | None = None  # of frames, in seconds
    pages: Array | None = None  # of TIFF stacks, as `pages_in` gives them
    boxes: Array | None = None  # as `Dataset.boxes`

    @classmethod
    def of(cls, given: Iterable[Any]) -> Pictures:
        if isinstance(given, np.ndarray) and given.ndim == 3:
            stack = np.asarray(as_images(given))
            return cls(stack, np.array([f"image {i}" for i in range(len(stack))], object))
        items = np.fromiter((str(os.fspath(g)) if _is_path(g) else g for g in given), object)
        names = (item if isinstance(item, str) else f"image {i}" for i, item in enumerate(items))
        return cls(items, np.fromiter(names, object))

    @classmethod
    def of_dataset(cls, data: Dataset) -> Pictures:
        return replace(cls.of(data.paths), boxes=data.boxes)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, indices: Any) -> Pictures:
        keys = "items", "names", "chosen", "times", "pages", "boxes"
        columns = {key: getattr(self, key) for key in keys}
        return replace(self, **{key: c[indices] for key, c in columns.items() if c is not None})

    @property
    def is_stack(self) -> bool:
        return self.items.ndim == 3

    @cached_property
    def paths(self) -> list[str]:
        """Empty for each picture that is no file."""
        return [i if isinstance(i, str) else "" for i in self.items]

    @property
    def runner(self) -> Runner:
        """Workers read files themselves. What is in memory stays here."""
        return active_runner.get() if all(self.paths) else Runner()

    @cached_property
    def _is_elsewhere(self) -> bool:
        return self.folder != Path.cwd()

    def source(self, index: int) -> Any:
        if isinstance(item := self.items[index], InputError):
            raise item
        return self.folder / item if isinstance(item, str) and self._is_elsewhere else item

    def page(self, index: int) -> int | None:
        return None if self.pages is None else self.pages[index]

    def by_page(self, every_channel: bool = False) -> tuple[Pictures, Array]:
        """With each page of a stack as a picture of its own, and the index that each came from."""
        pages = map_parallel(
            lambda path: pages_in(path, every_channel) if path else [None], self.paths
        )
        owners = np.repeat(np.arange(len(pages)), list(map(len, pages)))
        return replace(self[owners], pages=np.fromiter(chain(*pages), object)), owners

    def decode(self, index: int, colour: bool = False) -> Picture:
        return decode_picture(self.source(index), colour, self.page(index))

    def in_batches(
        self, task: str, work: Callable[..., Any], shared: Any, length: int
    ) -> Iterator[Any]:
        """``work(shared, batch)`` for each batch, here or on the cluster in use."""
        self.runner.check_paths(self.paths)
        return self.runner.in_batches(task, work, shared, length, self)


def _frames_then_error(path: str, every: float, colour: bool) -> Iterator[tuple[float | None, Any]]:
    try:
        yield from sample_frames(path, every, colour)
    except InputError as error:
        yield None, error


def _over_video(
    work: Callable[[Pictures], list[Any]], path: str, every: float, colour: bool
) -> Iterator[Any]:
    """A frame that is held is worked on once, and its answers are given for each of its times."""
    samples = groupby(_frames_then_error(path, every, colour), lambda sample: id(sample[1]))
    frames = (list(same) for _, same in samples)
    while batch := list(islice(frames, 4 * count_jobs())):
        progress("Reading video")
        times = {same[0][0]: [time for time, _ in same] for same in batch}
        firsts, images = zip(*(same[0] for same in batch), strict=True)
        names = np.full(len(batch), path, object)
        pictures = replace(Pictures.of(images), names=names, times=np.array(firsts, object))
        for first, answers in groupby(work(pictures), lambda answer: answer.time):
            yield from (replace(a, time=time) for time, a in product(times[first], answers))


def over_media(
    task: str,
    work: Callable[[Any, Pictures], list[Any]],
    shared: Any,
    length: int,
    inputs: Any,
    every: float,
    colour: bool = False,
    choose: Callable[[Pictures], Pictures] | None = None,
) -> Iterator[Any]:
    """The answers of ``work(shared, batch)``. Videos are decoded here, even with a cluster."""
    check_number(option("every"), every)
    pictures = Pictures.of(gather(inputs, videos=True))
    for are_videos, run in groupby(range(len(pictures)), lambda i: is_video(pictures.paths[i])):
        part = pictures[list(run)]
        if are_videos:
            for path in part.paths:
                yield from _over_video(partial(work, shared), path, max(every, 1e-4), colour)
        else:
            part = choose(part) if choose else part
            for answers in part.in_batches(task, work, shared, length):
                yield from answers
