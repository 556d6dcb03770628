"""Runs a function of a stack over a stack or a list of images, in cache-sized batches."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eigenlens._device import is_on_gpu
from eigenlens._errors import InputError
from eigenlens._parallel import map_parallel, spans
from eigenlens._types import Array, Images
from eigenlens.ops._arrays import as_image, as_pixels, check_image_shape

PIXELS_PER_BATCH = 1 << 18


def as_images(images: Any, *, keep_on_gpu: bool = False) -> Images:
    """Check a stack, or a list of images that may differ in size and depth."""
    if is_on_gpu(images) and not keep_on_gpu:
        raise InputError("This step runs on the CPU only. Copy the images to the host first.")
    if isinstance(images, list | tuple) or getattr(images, "dtype", None) == "object":
        checked: Images = [as_image(image) for image in images]
    else:
        checked = as_pixels(images)
        if checked.ndim != 3 or 0 in checked.shape[1:]:
            hint = {2: " Put a single image in a list.", 4: " Make colour images grey first."}
            raise InputError(
                "Expected a stack (n_images, height, width) or a list of grey images, "
                f"got shape {checked.shape}.{hint.get(checked.ndim, '')}"
            )
        check_image_shape(checked.shape)
    if not len(checked):
        raise InputError("Expected at least one image, got none.")
    return checked


def stacked(images: Sequence[Array]) -> Images:
    """A stack if the images are alike, else a list."""
    if len({(image.shape, image.dtype) for image in images}) != 1:
        return list(images)
    return images[0][None] if len(images) == 1 else np.stack(images)


def _batch_spans(images: Images) -> list[slice]:
    if isinstance(images, np.ndarray):
        return spans(len(images), PIXELS_PER_BATCH // images[0].size)
    starts = [0]
    for index, image in enumerate(images[1:], 1):
        first = images[starts[-1]]
        full = (index + 1 - starts[-1]) * first.size > PIXELS_PER_BATCH
        if full or image.shape != first.shape or image.dtype != first.dtype:
            starts.append(index)
    return [slice(*ends) for ends in zip(starts, [*starts[1:], len(images)], strict=True)]


def _as_stack(images: Images) -> Array:
    return np.asarray(images if isinstance(images, np.ndarray) else stacked(images))


def for_batches(
    work: Callable[[Array, slice], Any], images: Images, n_jobs: int | None = None
) -> list[Any]:
    """Call ``work(stack, positions)`` on runs of alike images, on several threads."""
    return map_parallel(
        lambda span: work(_as_stack(images[span]), span), _batch_spans(images), n_jobs
    )


def map_images(work: Callable[[Array], Array], images: Images) -> Images:
    """Apply ``work`` to batches. The result is a stack if its images are alike, else a list."""
    parts = for_batches(lambda stack, _: work(stack), images)
    if len({(part.shape[1:], part.dtype) for part in parts}) > 1:
        return [image for part in parts for image in part]
    return np.asarray(parts[0] if len(parts) == 1 else np.concatenate(parts))
