from functools import partial

import dask.array as da
import naive
import numpy as np
import pytest
import zarr
from skimage.data import gravel

import eigenlens as el
from eigenlens.ops.pixels import _tiles

pytestmark = pytest.mark.slow


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


@pytest.mark.parametrize("seed", range(12))
def test_counts_equal_the_reference(seed):
    rng = np.random.default_rng(seed)
    image, grid = noise(*rng.integers(7, 40, 2)), tuple(rng.integers(1, 8, 2).tolist())
    mask = rng.random(image.shape) < 0.6 if seed % 2 else None
    counts = el.lbp_histograms(image, 8, 1.5, "u2", grid=grid, norm="count", mask=mask)
    assert np.array_equal(counts, naive.cell_counts(el.lbp(image, 8, 1.5, "u2"), 59, grid, mask))
    assert counts.sum() == (image.size if mask is None else mask.sum())


@pytest.mark.parametrize(
    ("n_points", "mapping", "length"),
    [
        (8, "none", 256),
        (8, "ri", 36),
        (8, "u2", 59),
        (8, "riu2", 10),
        (16, "ri", 4116),
        (32, "u2", 995),
    ],
)
def test_length_is_fixed(n_points, mapping, length):
    for image in (np.zeros((5, 5)), noise(60, 60)):
        histogram = el.lbp_histograms(image, n_points, 2, mapping)
        assert histogram.shape == (length,)
        assert histogram.sum() == pytest.approx(1)


def test_ri_has_one_bin_a_class():
    classes = sorted({naive.mapped(code, 8, "ri") for code in range(256)})
    codes = el.lbp(noise(80, 80), mapping="ri")
    assert el.lbp_histograms(noise(80, 80), mapping="ri", norm="count").tolist() == [
        (codes == c).sum() for c in classes
    ]


def test_each_level_of_a_pyramid_has_its_own_operator():
    image = noise(33, 47)
    joined = el.lbp_histograms(image, [8, 4, 6], [1, 2, 3], grid=(2, 3), pyramid=True, norm="sqrt")
    levels = [(8, 1, 1), (4, 2, (2, 3)), (6, 3, (4, 6))]
    assert np.allclose(
        joined**2, np.concatenate([el.lbp_histograms(image, p, r, grid=g) for p, r, g in levels])
    )


def test_joint_patterns():
    image = noise(30, 30)
    sign, magnitude, centre = (part.astype(int) for part in el.clbp(image, mapping="riu2"))
    completed, ternary, variance = (
        el.lbp_histograms(image, mapping="riu2", pattern=p, norm="count")
        for p in ("completed", "ternary", "variance")
    )
    assert np.array_equal(
        completed, naive.cell_counts((sign * 10 + magnitude) * 2 + centre, 200, (1, 1))
    )
    assert np.array_equal(
        ternary.reshape(2, 10),
        [naive.cell_counts(c, 10, (1, 1)) for c in el.ltp(image, mapping="riu2")],
    )
    assert np.array_equal(variance.reshape(10, 8).sum(1), np.bincount(sign.ravel()))
    assert np.count_nonzero(variance.reshape(10, 8).sum(0)) > 3


def test_counts_do_not_overflow_and_empty_cells_are_zero():
    assert el.lbp_histograms(np.zeros((16, 16)), norm="count").max() == 256
    assert not el.lbp_histograms(noise(8, 8), mask=np.zeros((8, 8))).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_points": 24}, "mapping='u2'"),
        ({"grid": 9}, "coarser grid"),
        ({"radius": [1, 2], "pyramid": True}, "one value for each level"),
        ({"mask": np.ones((2, 2))}, "mask of shape"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(el.InputError, match=message):
        el.lbp_histograms(noise(8, 8), **options)


@pytest.fixture(params=["memmap", "dask", "zarr"])
def stored(request, tmp_path, monkeypatch):
    monkeypatch.setattr(_tiles, "TILE", (37, 50))

    def store(array):
        chunks = (1, 29, 64)[-array.ndim :]
        if request.param == "memmap":
            np.save(tmp_path / "image.npy", array)
            return np.load(tmp_path / "image.npy", mmap_mode="r")
        return (
            da.from_array(array, chunks)
            if request.param == "dask"
            else zarr.create_array({}, data=array, chunks=chunks)
        )

    return store


@pytest.mark.parametrize("shape", [(101, 131), (3, 60, 70), (9, 12, 20)])
def test_tiles_change_nothing(stored, shape, tmp_path):
    images, mask = noise(*shape), noise(*shape[-2:]) > 60
    lazy, codes = stored(images), el.lbp(images, 12, 3.5, "u2")
    assert np.array_equal(np.asarray(el.lbp(lazy, 12, 3.5, "u2")), codes)
    out = np.lib.format.open_memmap(tmp_path / "codes.npy", "w+", np.uint8, shape)
    el.lbp(lazy, 12, 3.5, "u2", out=out)
    assert np.array_equal(out, codes)
    for pattern in (["binary", "ternary"], "completed"):
        options = {
            "grid": [(3, 2), (1, 5)],
            "radius": [1, 4],
            "smoothing": [0, 1.5],
            "pattern": pattern,
            "mask": mask,
        }
        assert np.array_equal(
            *(el.lbp_histograms(x, mapping="riu2", **options) for x in (lazy, images))
        )


def test_histogram_map(stored):
    image = noise(101, 131)
    found, codes = (
        el.histogram_map(stored(image), (16, 40), radius=2, norm="count"),
        el.lbp(image, 8, 2, "riu2"),
    )
    assert found.shape == (7, 4, 10)
    for i, j in np.ndindex(7, 4):
        assert np.array_equal(
            found[i, j], np.bincount(codes[16 * i :, 40 * j :][:16, :40].ravel(), minlength=10)
        )


def test_codes_cannot_overwrite_their_input():
    image = noise(8, 8)
    with pytest.raises(el.InputError, match="themselves"):
        el.lbp(image, out=image)


def test_smoothing_keeps_ties_at_any_brightness():
    ramp = np.add.outer(np.arange(60), np.arange(60)).astype("u2")
    assert np.array_equal(
        *(el.lbp_histograms(x, 8, range(1, 3), smoothing=1.2) for x in (ramp, ramp + 60_000))
    )


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_large_images_in_memory_are_tiled_with_the_same_result(dtype, monkeypatch):
    image = np.random.default_rng(0).integers(0, 256, (150, 131)).astype(dtype)
    options = {
        "mapping": "riu2",
        "pattern": ["completed", "variance"],
        "smoothing": [1, 0],
        "grid": 2,
    }
    works = partial(el.lbp_histograms, **options), lambda i: el.TextureDescriptor().transform([i])
    expected = [work(image) for work in works]
    monkeypatch.setattr("eigenlens.ops.patterns._histograms._TILED_FROM", 100)
    monkeypatch.setattr("eigenlens.ops.pixels._tiles.TILE", (80, 100))
    monkeypatch.setattr("eigenlens.surfaces._descriptor._TILE", 32)
    assert all(np.array_equal(work(image), own) for work, own in zip(works, expected, strict=True))


def test_textures_smoothed_to_16_bits_are_close_to_exact():
    exact, rounded = (el.TextureDescriptor(exact=e).transform([gravel()])[0] for e in (True, False))
    assert 0 < np.linalg.norm(exact - rounded) < 0.01 * np.linalg.norm(exact)


def test_an_empty_stack_has_no_rows():
    assert el.lbp_histograms(np.zeros((0, 5, 5), np.uint8)).shape == (0, 256)
