"""Checks that turn what a caller passed into images, and batches of those that fit the cache."""

from collections.abc import Callable
from typing import Any

import numpy as np

from eigenlens._device import as_array, is_on_gpu
from eigenlens._machine import map_parallel, spans
from eigenlens._messages import InputError
from eigenlens._types import Array, Images

_NATIVE = tuple(np.dtype(name) for name in ("uint8", "uint16", "float32", "float64"))
_COLOUR_HINT = " If this is colour, make it grey first, as eigenlens.Grey and read_image do."
PIXELS_PER_BATCH = 1 << 18


def has_masked(values: Any) -> bool:
    """Whether it is a masked array that hides something, or a list with one."""
    return any(map(np.ma.is_masked, values if isinstance(values, list | tuple) else [values]))


def refuse_masked(values: Any) -> None:
    """NumPy's conversions drop a mask, which would bring back the values under it."""
    if has_masked(values):
        raise InputError(
            "Expected a value for every pixel, got a masked array. Fill it first, as with "
            ".filled(value). Only lbp_histograms and histogram_map can leave pixels out, "
            "given a NumPy masked array or mask=."
        )


def as_pixels(values: Any) -> Array:
    """A C-contiguous, finite array of uint8, uint16, float32 or float64, with the same values."""
    refuse_masked(values)
    try:
        pixels: Array = as_array(values)
    except ValueError:
        raise InputError("Expected images of one size, got several. Resize them first.") from None
    if pixels.dtype not in _NATIVE:
        if pixels.dtype.kind not in "buif":
            raise InputError(f"Expected pixel values, got an array of {pixels.dtype}.")
        unswapped = pixels.dtype.newbyteorder("=")
        pixels = pixels.astype(unswapped if unswapped in _NATIVE else np.float64)
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        raise InputError("Expected finite pixel values, got NaN or infinity. Fill them in first.")
    return pixels if pixels.flags.c_contiguous else pixels.copy(order="C")


def has_bands(shape: tuple[int, ...]) -> bool:
    """Whether it is one picture with its bands last, rather than a stack of slivers."""
    return len(shape) == 3 and shape[2] <= 4 and min(shape[:2]) >= 16


def check_image_shape(shape: tuple[int, ...]) -> None:
    """Require the shape of one image or of a stack."""
    if len(shape) not in (2, 3) or 0 in shape[-2:]:
        raise InputError(
            "Expected a grey image (height, width) or a stack (n_images, height, width), "
            f"got shape {shape}." + _COLOUR_HINT * (len(shape) > 3)
        )
    if has_bands(shape):
        raise InputError(f"Expected grey images, got shape {shape}.{_COLOUR_HINT}")


def as_stack(images: Any) -> tuple[Array, tuple[int, ...]]:
    """One image or a stack as ``(n_images, height, width)``, and the shape that it came in."""
    pixels = as_pixels(images)
    check_image_shape(pixels.shape)
    return pixels.reshape(-1, *pixels.shape[-2:]), pixels.shape


def as_image(image: Any) -> Array:
    pixels = as_pixels(image)
    if pixels.ndim != 2 or not pixels.size:
        raise InputError(
            f"Expected a grey image (height, width), got shape {pixels.shape}."
            + _COLOUR_HINT * (pixels.ndim == 3)
        )
    return pixels


def working_float(dtype: Any) -> Any:
    """float32 where it holds every value of ``dtype``, else float64."""
    return np.promote_types(dtype, np.float32)


def spread_sample(n_total: int, n_wanted: int) -> Array:
    """Sorted indices of a fixed pseudo-random sample, or of all if there are no more than that."""
    if n_wanted >= n_total:
        return np.arange(n_total)
    return np.sort(np.random.default_rng(0).permutation(n_total)[:n_wanted])


def as_images(images: Any, *, keep_on_gpu: bool = False) -> Images:
    """Check a stack, or a list of images that may differ in size and depth."""
    if is_on_gpu(images) and not keep_on_gpu:
        raise InputError("This step runs on the CPU only. Copy the images to the host first.")
    if isinstance(images, list | tuple) or getattr(images, "dtype", None) == "object":
        checked: Images = [as_image(image) for image in images]
    else:
        checked = as_pixels(images)
        if checked.ndim != 3 or 0 in checked.shape[1:]:
            hint = {2: " Put a single image in a list.", 4: _COLOUR_HINT}
            raise InputError(
                "Expected a stack (n_images, height, width) or a list of grey images, "
                f"got shape {checked.shape}.{hint.get(checked.ndim, '')}"
            )
        check_image_shape(checked.shape)
    if not len(checked):
        raise InputError("Expected at least one image, got none.")
    return checked


def stacked(images: Images) -> Images:
    """A stack if the images are alike, else a list."""
    if isinstance(images, np.ndarray):
        return images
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


def for_batches(
    work: Callable[[Array, slice], Any], images: Images, n_jobs: int | None = None
) -> list[Any]:
    """Call ``work(stack, positions)`` on runs of alike images, on several threads."""
    batches = _batch_spans(images)
    return map_parallel(lambda span: work(np.asarray(stacked(images[span])), span), batches, n_jobs)


def map_images(work: Callable[[Array], Array], images: Images) -> Images:
    """Apply ``work`` to batches. The result is a stack if its images are alike, else a list."""
    parts = for_batches(lambda stack, _: work(stack), images)
    if len({(part.shape[1:], part.dtype) for part in parts}) > 1:
        return [image for part in parts for image in part]
    return np.asarray(parts[0] if len(parts) == 1 else np.concatenate(parts))
