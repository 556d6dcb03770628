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


def _cut_tightly(pixels, rng, widest=0.42):
    """Past a picture's edge, a crop repeats the nearest pixel."""
    side = len(pixels)
    reach = rng.uniform(0.23, widest) + rng.uniform(0, 0.085, 4)
    left, right, top, bottom = (side * (0.5 + reach * [-1, 1, -1, 1])).astype(int)
    return pixels[np.ix_(np.arange(side).clip(top, bottom), np.arange(side).clip(left, right))]


def another_camera(crop, lamps, rng):
    values = crop.astype(np.float32)
    if rng.random() < 0.3:
        values *= lamps[rng.integers(len(lamps))] / np.float32(200)
    values = 255 * (_focus(values, rng).clip(0, 255) / 255) ** np.exp(rng.uniform(-0.4, 0.6))
    if rng.random() < 0.4:
        grain = gaussian_filter(rng.normal(size=crop.shape), rng.uniform(0.3, 1))
        values = values + rng.uniform(2, 10) * grain
    pixels = values.clip(0, 255).astype(np.uint8)
    pixels = _compress(pixels, rng) if rng.random() < 0.35 else pixels
    return _cut_tightly(pixels, rng) if rng.random() < 0.45 else pixels


def in_a_studio(crop, lamps, rng):
    """Sharp, mostly under one lamp whose shadows end in noise, and often cut to the features."""
    values = crop.astype(np.float32)
    values = (values + rng.uniform(0, 2) * (values - gaussian_filter(values, 2))).clip(0, 255)
    values *= rng.uniform(90, 200) / max(np.median(values[50:110, 50:110]), 20)
    if rng.random() < 0.8:
        values *= (lamps[rng.integers(len(lamps))] / np.float32(255)) ** rng.uniform(0.8, 1.4)
    values = values + rng.uniform(1, 5) * gaussian_filter(rng.normal(size=crop.shape), 0.8)
    pixels = values.clip(0, 255).astype(np.uint8)
    return _cut_tightly(pixels, rng, 0.33) if rng.random() < 0.6 else pixels


def loosely_framed(crop, rng):
    """80 x 64 pixels, framed about as `FaceDescriptor`'s crops are."""
    side = len(crop)
    width, height = side * np.array([0.68, 0.93]) * np.exp(rng.normal(-0.03, 0.07))
    x, y = side * (rng.normal([0.5, 0.43], 0.02))
    picture = Image.fromarray(np.pad(crop, side // 2, "edge")).rotate(rng.normal(0, 3), 2)
    box = np.array([x - width / 2, y - height / 2, x + width / 2, y + height / 2]) + side // 2
    return np.asarray(picture.resize((64, 80), Image.Resampling.BILINEAR, tuple(box)))
