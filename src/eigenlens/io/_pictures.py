"""The source of the route: pictures, which are decoded only when they are needed."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from eigenlens._types import Array, Size
from eigenlens.io._read import read_image
from eigenlens.io._runner import active_runner
from eigenlens.ops._arrays import as_image


@dataclass(frozen=True)
class Pictures:
    items: Array  # paths as text, or grey arrays
    names: Array  # for messages
    folder: Path = field(default_factory=Path.cwd)  # what relative paths start from, on workers too

    @classmethod
    def of(cls, given: Iterable[Any]) -> "Pictures":
        items = np.fromiter(
            (os.fspath(g) if isinstance(g, os.PathLike) else g for g in given), object
        )
        names = (item if isinstance(item, str) else f"image {i}" for i, item in enumerate(items))
        return cls(items, np.fromiter(names, object))

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, indices: Any) -> "Pictures":
        return replace(self, items=self.items[indices], names=self.names[indices])

    def decode(self, index: int, shrink_to: Size | None = None) -> Array:
        """A JPEG that is decoded smaller has other pixels, so no answer may use ``shrink_to``."""
        if not isinstance(item := self.items[index], str):
            return as_image(item)
        here = self.folder == Path.cwd()
        return read_image(item if here else self.folder / item, shrink_to=shrink_to)

    def in_batches(
        self, task: str, work: Callable[..., Any], shared: Any, length: int
    ) -> Iterator[Any]:
        """``work(shared, batch)`` for each batch of files, here or on the cluster in use."""
        active_runner.get().check_paths(self.items.tolist())
        return active_runner.get().in_batches(task, work, shared, length, self)
