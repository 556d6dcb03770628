"""The same face as another camera, lamp or cropping would give it."""

import io

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter


def _focus(values, rng):
    kind = rng.random()
    if kind < 0.45:
        return values + rng.uniform(0.5, 3) * (values - gaussian_filter(values, rng.uniform(1, 3)))
    return gaussian_filter(values, rng.uniform(0.8, 2.5)) if kind < 0.65 else values


def _compress(pixels, rng):
    side, file = int(len(pixels) * np.exp(rng.uniform(-1.7, 0))), io.BytesIO()
    Image.fromarray(pixels).resize((side, side)).save(
        file, "JPEG", quality=int(rng.integers(40, 96))
    )
    return np.asarray(Image.open(file).resize(pixels.shape, Image.Resampling.BILINEAR))


def from_afar(pixels, width):
    """The picture as a JPEG that is this many pixels wide."""
    size, file = (round(width), round(width * len(pixels) / pixels.shape[1])), io.BytesIO()
    Image.fromarray(pixels).resize(size, Image.Resampling.LANCZOS).save(file, "JPEG", quality=85)
    return np.asarray(Image.open(file))


def cut_tightly(pixels, rng, widest=0.42, ground=None):
    """Past a picture's edge, a crop repeats the nearest pixel, unless it lies on a ``ground``."""
    side = len(pixels)
    reach = rng.uniform(0.23, widest) + rng.uniform(0, 0.085, 4)
    left, right, top, bottom = (side * (0.5 + reach * [-1, 1, -1, 1])).astype(int)
    if ground is not None:
        margins = (top, side - bottom), (left, side - right)
        return np.pad(pixels[top:bottom, left:right], margins, constant_values=ground)
    return pixels[np.ix_(np.arange(side).clip(top, bottom), np.arange(side).clip(left, right))]


def with_a_mask(crop, rng):
    """Cloth of one tone over the nose and the mouth, with folds or a print, or with neither."""
    side, (y, x) = len(crop), np.mgrid[: len(crop), : len(crop)] / len(crop) - 0.5
    x, top = x - rng.normal(0, 0.02), rng.uniform(-0.06, 0.08) + rng.uniform(0, 1) * x**2
    width, bottom = rng.uniform(0.26, 0.42), rng.uniform(0.36, 0.5)
    rounded = np.abs(x / width) ** (power := rng.uniform(2, 6)) + (y.clip(0) / bottom) ** power
    cover = gaussian_filter(((y > top) & (rounded < 1)).astype(float), rng.uniform(0.3, 1.5))
    grain = gaussian_filter(rng.normal(size=(side, side)), rng.uniform(1, [5, 25]))
    cloth = rng.uniform(15, 245) * (1 + max(rng.uniform(-0.06, 0.12), 0) * grain / grain.std())
    return (crop + cover * (cloth - crop)).clip(0, 255).astype(np.float32)


def another_camera(crop, lamps, rng):
    values = with_a_mask(crop, rng) if rng.random() < 0.15 else crop.astype(np.float32)
    if rng.random() < 0.12:
        values *= rng.uniform(200, 330) / max(np.median(values[50:110, 50:110]), 40)  # burnt out
    if rng.random() < 0.3:
        values *= lamps[rng.integers(len(lamps))] / np.float32(200)
    values = 255 * (_focus(values, rng).clip(0, 255) / 255) ** np.exp(rng.uniform(-0.4, 0.6))
    if rng.random() < 0.4:
        grain = gaussian_filter(rng.normal(size=crop.shape), rng.uniform(0.3, 1))
        values = values + rng.uniform(2, 10) * grain
    pixels = values.clip(0, 255).astype(np.uint8)
    pixels = _compress(pixels, rng) if rng.random() < 0.35 else pixels
    return cut_tightly(pixels, rng) if rng.random() < 0.45 else pixels


def in_a_studio(crop, lamps, rng):
    """Sharp, mostly under one lamp whose shadows end in noise, and often cut to the features."""
    values = crop.astype(np.float32)
    values = (values + rng.uniform(0, 2) * (values - gaussian_filter(values, 2))).clip(0, 255)
    values *= rng.uniform(90, 200) / max(np.median(values[50:110, 50:110]), 20)
    if rng.random() < 0.8:
        values *= (lamps[rng.integers(len(lamps))] / np.float32(255)) ** rng.uniform(0.8, 1.4)
    values = values + rng.uniform(1, 5) * gaussian_filter(rng.normal(size=crop.shape), 0.8)
    pixels = values.clip(0, 255).astype(np.uint8)
    return cut_tightly(pixels, rng, 0.33) if rng.random() < 0.6 else pixels


def loosely_framed(crop, rng):
    """80 x 64 pixels, framed about as `FaceDescriptor`'s crops are."""
    side = len(crop)
    width, height = side * np.array([0.68, 0.93]) * np.exp(rng.normal(-0.03, 0.07))
    x, y = side * (rng.normal([0.5, 0.43], 0.02))
    picture = Image.fromarray(np.pad(crop, side // 2, "edge")).rotate(rng.normal(0, 3), 2)
    box = np.array([x - width / 2, y - height / 2, x + width / 2, y + height / 2]) + side // 2
    return np.asarray(picture.resize((64, 80), Image.Resampling.BILINEAR, tuple(box)))
