import cv2
import naive
import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter
from support import ROOT, people

import eigenlens as el
from eigenlens.ops.pixels._grey import blur_reach, smooth
from eigenlens.ops.pixels._views import Surroundings
from eigenlens.store._retired import FaceDescriptor, pooled_responses


def test_equalisation_equals_opencv():
    rng = np.random.default_rng(0)
    images = [
        rng.integers(low, rng.integers(low + 1, 257), rng.integers(1, 40, 2), np.uint8)
        for low in rng.integers(0, 256, 1500)
    ]
    for ours, image in zip(el.Equalize().transform(images), images, strict=True):
        assert np.array_equal(ours, cv2.equalizeHist(image))


def test_equalisation_at_other_depths():
    images = people()[0]
    expected = el.Equalize().transform(images) / 255
    assert np.allclose(
        el.Equalize().transform(images.astype("u2") * 9) / 65535, expected, atol=0.0021
    )
    assert np.allclose(el.Equalize().transform(images / 3), expected, atol=0.0021)


def test_grey_normalisation():
    images = np.concatenate([people()[0], np.full((1, 56, 46), 7, np.uint8)])
    standard = el.NormalizeGrey(method="standard").transform(images)
    assert np.allclose(standard[:-1].mean((1, 2)), 0, atol=1e-5)
    assert np.allclose(standard[:-1].std((1, 2)), 1)
    assert not standard[-1].any()


def test_resize_takes_the_usual_size_and_depth():
    image = people()[0][0]
    step = el.Resize().fit([image, image, image[:20]])
    assert step.size_ == (56, 46)
    for same in (
        image.astype("u2") * 257,
        image.astype("u2") * 16,
        image / 255,
        image.astype(float),
    ):
        assert np.abs(step.transform([same])[0] - image.astype(int)).max() <= 1
    assert el.Resize().fit([np.zeros((3000, 1500), np.uint8)]).size_ == (256, 128)


@pytest.mark.parametrize("shape", [(1, 1), (7, 5), (70, 130), (3, 5000)])
@pytest.mark.parametrize("sigma", [0.3, 1, 4])
def test_blur_equals_scipy(shape, sigma):
    stack = np.random.default_rng(0).integers(0, 256, (2, *shape), np.uint8)
    expected = gaussian_filter(
        stack.astype(float), sigma, mode="nearest", radius=blur_reach(sigma), axes=(1, 2)
    )
    assert np.allclose(smooth(stack, sigma), expected, atol=1e-3)


def test_tan_triggs_follows_the_formula_and_evens_light():
    image = people()[0][0].astype(float)
    inner, outer = (
        gaussian_filter(image**0.2, sigma, mode="nearest", truncate=3) for sigma in (1, 2)
    )
    values = inner - outer
    values /= (np.abs(values) ** 0.1).mean() ** 10
    values /= (np.minimum(np.abs(values), 10) ** 0.1).mean() ** 10
    plain, shaded, flat = el.TanTriggs().transform(
        [image, image * np.linspace(0.2, 1, 46), 0 * image + 5]
    )
    assert np.allclose(plain, 10 * np.tanh(values / 10), atol=0.02)
    assert np.corrcoef(plain.ravel(), shaded.ravel())[0, 1] > 0.97
    assert not flat.any()


@pytest.mark.parametrize("seed", range(6))
def test_turned_view_equal_the_reference(seed):
    rng = np.random.default_rng(seed)
    image, place = (
        rng.random((20, 30)),
        (*rng.uniform(-5, 35, 2), rng.uniform(0.3, 2.5), rng.uniform(-3, 3)),
    )
    assert np.allclose(
        Surroundings(image, *place[:3], (6, 7)).view(*place),
        naive.turned_view(image, *place, (6, 7)),
        atol=1e-5,
    )


def test_patch_responses_equal_the_reference():
    rng = np.random.default_rng(0)
    image, filters = (
        rng.normal(0, 50, (16, 13)).astype("f4"),
        rng.normal(0, 0.4, (25, 256)).astype("f4"),
    )
    pooled = pooled_responses(image, filters, 3)
    assert np.allclose(pooled, naive.pooled_responses(image, filters, 3), atol=1e-4)


def test_descriptors_and_mirrors():
    images = el.Resize((80, 64)).fit_transform(people()[0][::4])
    plain, mirrored = (FaceDescriptor().transform(x) for x in (images, images[:, :, ::-1]))
    assert np.allclose((plain * mirrored).sum(1), 1, atol=1e-3)
    assert np.abs(plain[0] @ plain[1:].T).max() < 0.5
    step = el.load(ROOT / "tests/models/format-1/attribute.eigenlens")["describe"]
    plain, mirrored = (step.transform(x).reshape(6, 2, -1) for x in (images, images[:, :, ::-1]))
    assert np.allclose(plain, mirrored * [[1], [-1]], atol=1e-3)


def test_resizing_bytes_equals_pillow():
    rng = np.random.default_rng(0)
    for height, width, *size in [
        (1, 1, 5, 7),
        (300, 900, 1, 2),
        *rng.integers(1, 90, (200, 4)).tolist(),
    ]:
        image = rng.choice(np.array([0, 7, 200, 255], np.uint8), (height, width))
        # Rows first. Left to itself, Pillow's order differs between its releases.
        expected = Image.fromarray(image).resize((size[1], height), Image.Resampling.BILINEAR)
        expected = expected.resize(size[::-1], Image.Resampling.BILINEAR)
        assert np.array_equal(el.Resize(tuple(size)).fit_transform([image])[0], expected)
