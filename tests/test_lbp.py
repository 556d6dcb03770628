import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor

import naive
import numpy as np
import pytest
from skimage import data
from skimage.feature import local_binary_pattern
from support import run_python

import eigenlens as el
from eigenlens.ops.patterns._lbp import make_operator

pytestmark = pytest.mark.slow

OPERATORS = [(8, 1), (8, 2), (16, 2), (24, 3), (32, 4.3), (12, 1.5), (5, 0.4), (1, 1)]


def noise(shape, levels=256, seed=0):
    return np.random.default_rng(seed).integers(0, levels, shape, np.uint8)


@pytest.mark.parametrize("seed", range(64))
def test_bits_follow_the_real_number_definition(seed):
    rng = np.random.default_rng(seed)
    n_points, radius = seed % 32 + 1, rng.choice([1, 2, rng.uniform(0.05, 12)])
    image = noise(rng.integers(1, 12, 2), rng.choice([2, 5, 256]), seed) * rng.choice(
        [1, 255], 1
    ).astype(np.uint8)
    gaps = naive.gaps(image, n_points, radius)
    clear = np.abs(gaps) > 0.01
    for ties in ("set", "strict"):
        bits = naive.bits_of(el.lbp(image, n_points, radius, ties=ties), n_points)
        assert np.array_equal(bits[clear], gaps[clear] > 0)


@pytest.mark.parametrize("ties", ["set", "strict"])
def test_original_operator(ties):
    image = noise((9, 14), 4)
    assert np.array_equal(
        el.lbp(image, sampling="square", ties=ties), naive.square_codes(image, ties == "strict")
    )


@pytest.mark.parametrize("mapping", ["ri", "u2", "riu2"])
@pytest.mark.parametrize("n_points", range(1, 33))
def test_mappings(n_points, mapping):
    rng, full = np.random.default_rng(n_points), (1 << n_points) - 1
    runs = [((1 << ones) - 1) << start for ones in range(n_points + 1) for start in range(n_points)]
    codes = [(run | run >> n_points) & full for run in runs[:: 1 + n_points // 8]]
    codes += [0, full, *rng.integers(0, full + 1, 60).tolist()]
    # For each code, a picture whose middle pixel has it.
    samples = make_operator(n_points, 16).samples
    pictures = np.full((len(codes), 35, 35), 1, np.uint8)
    for taps, bit in zip(
        samples.taps[samples.bits > 0], samples.bits[samples.bits > 0], strict=True
    ):
        pictures[:, *(taps + 17).T] = np.where(np.array(codes) & bit, 2, 0)[:, None]
    assert el.lbp(pictures, n_points, 16)[:, 17, 17].tolist() == codes
    assert el.lbp(pictures, n_points, 16, mapping)[:, 17, 17].tolist() == [
        naive.mapped(c, n_points, mapping) for c in codes
    ]


@pytest.mark.parametrize(
    ("n_points", "mapping", "dtype"),
    [
        (8, "none", "u1"),
        (9, "ri", "u2"),
        (17, "none", "u4"),
        (16, "u2", "u1"),
        (17, "u2", "u2"),
        (32, "riu2", "u1"),
    ],
)
def test_smallest_dtype(n_points, mapping, dtype):
    assert el.lbp(noise((3, 3)), n_points, 1, mapping).dtype == dtype


@pytest.mark.parametrize(("n_points", "radius"), OPERATORS)
class TestExactness:
    def test_flat_patches_tie(self, n_points, radius):
        floats = np.random.default_rng(0).normal(size=50) * 10.0 ** np.arange(-25, 25)
        for levels in (
            np.arange(256, dtype="u1"),
            np.arange(0, 65536, 255, "u2"),
            floats,
            floats.astype("f4"),
        ):
            stack = np.broadcast_to(levels[:, None, None], (len(levels), 5, 5))
            assert (el.lbp(stack, n_points, radius) == (1 << n_points) - 1).all()
            assert (el.lbp(stack, n_points, radius, ties="strict") == 0).all()

    def test_brightness_and_dtype_change_nothing(self, n_points, radius):
        image = data.camera()[100:200, 200:300] // 8
        codes = el.lbp(image, n_points, radius)
        variants = [image + 200, image.astype("u2") * 2048, image.astype("u2") + 65000, image - 1e6]
        for variant in variants + [image.astype(t) for t in ("u2", ">u2", "i8", "f2", "f4", "f8")]:
            assert np.array_equal(el.lbp(variant, n_points, radius), codes)

    def test_crops_threads_and_stacks_change_nothing(self, n_points, radius):
        image = np.tile(data.camera(), (2, 3))[:700, :1301]
        codes = el.lbp(image, n_points, radius, n_jobs=1)
        assert np.array_equal(el.lbp(image, n_points, radius, n_jobs=5), codes)
        assert np.array_equal(el.lbp([image[::-1], image], n_points, radius, n_jobs=3)[1], codes)
        assert np.array_equal(el.lbp(image[37:, 41:], n_points, radius)[5:, 5:], codes[42:, 46:])


@pytest.mark.parametrize("n_points", [4, 8, 12, 16, 24, 32])
@pytest.mark.parametrize("mapping", ["ri", "riu2"])
def test_codes_turn_with_the_image(n_points, mapping):
    for image in (noise((40, 50), 3), noise((40, 50), 4) / 10):
        for radius in (1, 2.3, 3):
            turned = el.lbp(np.rot90(image), n_points, radius, mapping)
            assert np.array_equal(turned, np.rot90(el.lbp(image, n_points, radius, mapping)))


@pytest.mark.parametrize(
    ("mapping", "method"),
    [("none", "default"), ("ri", "ror"), ("u2", "nri_uniform"), ("riu2", "uniform")],
)
def test_equals_scikit_image_inside_the_border(mapping, method):
    image = data.camera()
    assert np.array_equal(
        el.lbp(image, 8, 1, mapping)[1:-1, 1:-1],
        local_binary_pattern(image, 8, 1, method)[1:-1, 1:-1],
    )


def test_same_codes_on_a_plain_processor(tmp_path):
    code = (
        "import zlib, numpy as np, eigenlens as el;"
        "x = np.random.default_rng(0).integers(0, 4, (90, 90));"
        "print([zlib.crc32(el.lbp(i, 24, 2.5, 'ri')) for i in (x.astype('u1'), x / 10)])"
    )
    assert run_python(code) == run_python(
        code, NUMBA_CPU_NAME="generic", NUMBA_CACHE_DIR=str(tmp_path)
    )


def test_views_and_read_only_arrays():
    image = noise((40, 60))
    image.flags.writeable = False
    for view in (image[::2, ::-3], image.T, image):
        assert np.array_equal(el.lbp(view), el.lbp(view.copy()))
    assert el.lbp(np.empty((0, 4, 5), np.uint8)).shape == (0, 4, 5)


def _large_sum(_=None):
    return int(el.lbp(noise((1000, 1000)), n_jobs=2).sum())


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_survives_threads_and_fork():
    expected = _large_sum()
    with ThreadPoolExecutor(4) as threads, multiprocessing.get_context("fork").Pool(1) as child:
        assert set(threads.map(_large_sum, range(8))) == {expected}
        assert child.apply_async(_large_sum).get(60) == expected


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.zeros(5), {}, "got shape"),
        (np.zeros((30, 30, 3)), {}, "colour"),
        (np.full((3, 3), np.nan), {}, "NaN"),
        (np.zeros((3, 3), complex), {}, "pixel values"),
        (np.zeros((3, 3)), {"radius": 0}, "radius"),
        (np.zeros((3, 3)), {"radius": [1]}, "radius"),
        (np.zeros((3, 3)), {"mapping": "uniform"}, "'riu2'"),
        (np.zeros((3, 3)), {"n_jobs": 0}, "n_jobs"),
        (np.zeros((3, 3)), {"sampling": "square", "n_points": 16}, "8 points"),
    ],
)
def test_bad_input(image, options, message):
    with pytest.raises(el.InputError, match=message):
        el.lbp(image, **options)


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
@pytest.mark.parametrize(("n_points", "radius"), [(8, 1), (11, 2.5)])
def test_ternary_completed_and_variance(dtype, n_points, radius):
    image = noise((9, 12), 40).astype(dtype)
    gaps = naive.gaps(image, n_points, radius)
    sign, magnitude, centre = el.clbp(image, n_points, radius)
    upper, lower = el.ltp(image, n_points, radius, threshold=7)
    for codes, margins in (
        (upper, gaps - 7),
        (lower, -gaps - 7),
        (magnitude, np.abs(gaps) - np.abs(gaps).mean()),
    ):
        decided = (np.abs(margins) > 0.01) | (margins == 0) & (np.arange(n_points) == 0)
        assert np.array_equal(naive.bits_of(codes, n_points)[decided], margins[decided] >= 0)
    assert np.array_equal(sign, el.lbp(image, n_points, radius))
    assert np.array_equal(centre, image >= image.mean())
    assert np.allclose(el.local_variance(image, n_points, radius), gaps.var(2), atol=0.05)
    assert not el.local_variance(np.full((4, 4), 7, dtype)).any()
