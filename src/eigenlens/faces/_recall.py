"""Spares a job from finding a picture's faces again when it reads that picture again."""

import hashlib
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from eigenlens._types import Array
from eigenlens.faces._detection import Detection

_MOST_PICTURES = 50_000  # at about 2 kB each
_found: ContextVar[dict[Hashable, list[Detection]] | None] = ContextVar("found", default=None)


@contextmanager
def recalling_faces() -> Iterator[None]:
    token = _found.set({})
    try:
        yield
    finally:
        _found.reset(token)


def recall(pixels: Array, search: Hashable, find: Callable[[], list[Detection]]) -> list[Detection]:
    """``find()``, or what it gave for the same pixels and ``search`` in this job."""
    if (found := _found.get()) is None:
        return find()
    key = hashlib.sha256(np.ascontiguousarray(pixels).data).digest(), pixels.shape, search
    if (faces := found.get(key)) is None:
        faces = find()
        if len(found) < _MOST_PICTURES:
            found[key] = faces
    return faces
