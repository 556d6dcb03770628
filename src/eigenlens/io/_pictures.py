"""The source of the route: pictures, which are decoded only when they are needed."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from eigenlens._messages import InputError
from eigenlens._types import Array, Size
from eigenlens.io._read import Seen, read_image, see
from eigenlens.io._runner import active_runner
from eigenlens.ops._arrays import as_images


def is_one_picture(given: Any) -> bool:
    if isinstance(given, np.ndarray) and given.dtype.kind in "buif":
        return given.ndim == 2 or (given.ndim == 3 and given.shape[2] <= 4)
    return isinstance(given, str | os.PathLike | Image.Image)


def needs_decoding(samples: Any) -> bool:
    """Whether several pictures are anything but grey arrays."""
    if isinstance(samples, str | os.PathLike | Image.Image):
        raise InputError("Expected several pictures, got one. Put it in a list.")
    kind = getattr(getattr(samples, "dtype", None), "kind", "")
    if not (isinstance(samples, list | tuple) or kind in ("O", "U")):
        return isinstance(samples, np.ndarray) and samples.ndim == 4
    held = str, os.PathLike, Image.Image
    return any(isinstance(item, held) or getattr(item, "ndim", 2) == 3 for item in samples)


@dataclass(frozen=True)
class Pictures:
    items: Array  # paths as text, images, or the error that reading one gave
    names: Array  # for messages
    folder: Path = field(default_factory=Path.cwd)  # what relative paths start from, on workers too
    faces: Array | None = None  # which face of each stands for it, if not the main one
    times: Array | None = None  # of frames, in seconds

    @classmethod
    def of(cls, given: Iterable[Any]) -> "Pictures":
        items = np.fromiter(
            (str(os.fspath(g)) if isinstance(g, str | os.PathLike) else g for g in given), object
        )
        names = (item if isinstance(item, str) else f"image {i}" for i, item in enumerate(items))
        return cls(items, np.fromiter(names, object))

    @classmethod
    def of_samples(cls, X: Any) -> "Pictures":
        """What a model's ``fit`` or ``predict`` was given."""
        return cls.of(X if needs_decoding(X) else as_images(X))

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, indices: Any) -> "Pictures":
        columns = {key: getattr(self, key) for key in ("items", "names", "faces", "times")}
        return replace(self, **{key: c[indices] for key, c in columns.items() if c is not None})

    def face(self, index: int) -> int:
        return 0 if self.faces is None else int(self.faces[index])

    def time(self, index: int) -> float | None:
        return None if self.times is None else self.times[index]

    @cached_property
    def _is_elsewhere(self) -> bool:
        return self.folder != Path.cwd()

    def _source(self, index: int) -> Any:
        if isinstance(item := self.items[index], InputError):
            raise item
        return self.folder / item if isinstance(item, str) and self._is_elsewhere else item

    def see(self, index: int) -> Seen:
        return see(self._source(index))

    def decode(self, index: int, shrink_to: Size | None = None) -> Array:
        """A JPEG that is decoded smaller has other pixels, so no answer may use ``shrink_to``."""
        if shrink_to and isinstance(self.items[index], str):
            return read_image(self._source(index), shrink_to=shrink_to)
        return self.see(index).pixels

    def in_batches(
        self, task: str, work: Callable[..., Any], shared: Any, length: int
    ) -> Iterator[Any]:
        """``work(shared, batch)`` for each batch of files, here or on the cluster in use."""
        active_runner.get().check_paths(self.items.tolist())
        return active_runner.get().in_batches(task, work, shared, length, self)
