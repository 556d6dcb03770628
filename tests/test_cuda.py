import re
import subprocess
import sys
from functools import partial
from importlib.util import find_spec
from unittest.mock import Mock

import numpy as np
import pytest
import simulated_gpu
from simulated_gpu import DeviceArray, ForeignTensor, upload
from sklearn.base import clone
from support import ROOT, cli, cli_json, people, run_python

import eigenlens as el
from eigenlens import _device
from eigenlens.ops.pixels import _tiles

pytestmark = pytest.mark.slow


@pytest.fixture
def gpu(monkeypatch):
    _device.cupy.cache_clear()
    yield simulated_gpu.install(monkeypatch)
    _device.cupy.cache_clear()


def few_levels(*shape):
    return np.random.default_rng(0).integers(0, 4, shape, np.uint8) * np.uint8(85)


@pytest.mark.parametrize("mapping", ["none", "ri", "u2", "riu2"])
@pytest.mark.parametrize(
    ("n_points", "radius", "ties"),
    [(8, 1, "set"), (16, 2, "strict"), (5, 1.5, "set"), (32, 9, "set")],
)
def test_codes_equal_the_cpus(gpu, n_points, radius, ties, mapping):
    images = few_levels(2, 6, 7)
    for stack in (images, images.astype("u2") * 257, images / 850, (images / 7).astype("f4")):
        ours, expected = (
            el.lbp(stack, n_points, radius, mapping, ties=ties, device=d) for d in ("cuda", "cpu")
        )
        assert ours.dtype == expected.dtype and np.array_equal(ours, expected)


@pytest.mark.parametrize(
    "options",
    [
        {"norm": "count"},
        {"mapping": "ri", "mask": few_levels(9, 11) > 0},
        {"pyramid": True, "norm": "sqrt"},
    ],
)
def test_histograms_equal_the_cpus_when_images_are_split(gpu, options, monkeypatch):
    monkeypatch.setattr(_tiles, "TILE", (6, 8))
    images = few_levels(2, 9, 11)
    expected = el.lbp_histograms(images, grid=(2, 3), **options)
    assert np.array_equal(
        el.lbp_histograms(images, grid=(2, 3), device="cuda", **options), expected
    )
    assert np.array_equal(el.lbp_histograms(upload(images), grid=(2, 3), **options).get(), expected)
    assert np.array_equal(el.lbp(images, device="cuda"), el.lbp(images))
    assert np.array_equal(*(el.histogram_map(images[0], 4, device=d) for d in ("cuda", "cpu")))


@pytest.mark.parametrize("place", [upload, ForeignTensor])
def test_arrays_on_the_gpu_stay_there(gpu, place):
    images = few_levels(3, 6, 7)
    steps = [el.PCA(2, whiten=True), el.TwoDPCA(2, two_directional=True), el.LBPHistogram()]
    for work in [el.lbp, el.lbp_histograms, *(step.fit(place(images)).transform for step in steps)]:
        DeviceArray.downloads = 0
        result = work(place(images))
        assert DeviceArray.downloads <= images[0].size
        assert np.allclose(result.get(), work(images), atol=1e-3)
    with pytest.raises(el.InputError, match="CPU only"):
        el.Equalize().transform(place(images))


def test_work_stays_on_the_card_of_its_input(gpu):
    images, synchronised = few_levels(3, 6, 7), set()
    gpu.cuda.Stream.null.synchronize = lambda: synchronised.add(DeviceArray.current_card)
    with simulated_gpu.card(1):
        stack, one = upload(images), upload(images[0])
    steps = [el.PCA(2, whiten=True), el.TwoDPCA(2), el.LBPHistogram()]
    results = [step.fit(stack).transform(X=stack) for step in steps]
    results += [
        el.PCA(2).partial_fit(stack).fit_transform(stack),
        el.TwoDPCA(2).fit_transform(stack),
    ]
    results += [el.lbp(stack), el.lbp_histograms(images=stack), el.histogram_map(one, 4)]
    assert {result.card for result in results} == synchronised == {1}
    assert el.NearestNeighbor().fit(stack, [4, 5, 6]).predict(stack).tolist() == [4, 5, 6]


def test_dask_tasks_run_on_the_device_that_was_asked_for(gpu):
    lazy = pytest.importorskip("dask.array").from_array(image := few_levels(6, 8), (6, 4))
    for work in (el.lbp, el.lbp_histograms):
        DeviceArray.downloads = 0
        with pytest.importorskip("dask").config.set(scheduler="threads", num_workers=1):
            assert np.array_equal(np.asarray(work(lazy, device="cuda")), work(image))
        assert DeviceArray.downloads


def test_a_device_lasts_for_one_call(gpu):
    images = few_levels(3, 6, 7)
    with pytest.raises(el.InputError, match="at most"):
        el.PCA(9, device="cuda").fit(images)
    DeviceArray.downloads = 0
    el.LDA().fit_transform(images, [0, 1, 1])
    assert not DeviceArray.downloads


def test_only_two_files_know_cupy():
    files = (ROOT / "src/eigenlens").rglob("*.py")
    knowing = {file.name for file in files if re.search(r'cupy|[=!]= "cuda"', file.read_text())}
    assert knowing == {"_device.py", "_gpu.py"}


def test_a_full_card_is_an_input_error(gpu):
    images, cuda = few_levels(3, 6, 7), {"device": "cuda"}
    works = [step.fit(images).transform for step in (el.PCA(2, **cuda), el.TwoDPCA(2, **cuda))]
    works += [
        el.NearestNeighbor(m, **cuda).fit(images, [4, 5, 6]).predict for m in ("cosine", "chi2")
    ]
    works += [el.PCA(2, **cuda).fit, partial(el.lbp, **cuda), partial(el.lbp_histograms, **cuda)]
    gpu.asarray = Mock(side_effect=simulated_gpu.OutOfMemoryError("full"))
    for work in works:
        with pytest.raises(el.InputError, match="GPU's memory"):
            work(images)


@pytest.mark.parametrize("free_bytes", [1 << 30, 100_000])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "chi2", "columns"])
def test_distances(gpu, metric, free_bytes):
    gpu.free_bytes, samples = free_bytes, few_levels(12, 7, 3)
    scores = [
        el.NearestNeighbor(metric, device=d).fit(samples[:10], range(10)).class_scores(samples[9:])
        for d in ("cuda", "cpu")
    ]
    assert np.allclose(*scores, 1e-5, 1e-6)


@pytest.mark.parametrize(
    ("shape", "wanted", "free_bytes"),
    [((20, 50), None, 1e9), ((300, 20), 0.9, 1e9), ((300, 20), 5, 2e4), ((1900, 2000), 5, 1e9)],
)
def test_pca(gpu, shape, wanted, free_bytes):
    gpu.free_bytes = free_bytes
    rows = np.random.default_rng(0).normal(size=shape) / np.arange(1, shape[1] + 1)
    ours, expected = (el.PCA(wanted, device=device).fit(rows) for device in ("cuda", "cpu"))
    assert np.allclose(ours.components_, expected.components_, atol=1e-6)
    assert np.allclose(ours.transform(rows), expected.transform(rows), atol=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        el.recipe("faces"),
        el.recipe("2dpca").set_params(twodpca__scatter="within"),
        el.KernelRidge(),
        el.KernelRidge(n_landmarks=12),
    ],
    ids=["faces", "2dpca", "exact ridge", "landmark ridge"],
)
def test_a_model_trained_on_one_device_runs_on_the_other(gpu, model, tmp_path):
    probes = people(takes=[9])[0]
    expected = clone(model).fit(*people()).decision_function(probes)
    trained = el.use_device(clone(model), "cuda").fit(*people())
    el.save(trained, tmp_path / "model")
    assert b"cuda" not in (tmp_path / "model").read_bytes()[:20_000]
    for copy in (
        trained,
        el.load(tmp_path / "model"),
        el.use_device(el.load(tmp_path / "model"), "cuda"),
    ):
        assert np.allclose(copy.decision_function(probes), expected, 1e-3, 1e-2)


def test_the_command_line(gpu, folders, tmp_path):
    remarks = cli(
        "train",
        folders / "train",
        "-o",
        tmp_path / "model",
        "--recipe",
        "eigenfaces",
        "--device",
        "cuda",
    ).stderr
    assert "use the GPU, and any others the CPU: pca, classify" in remarks
    DeviceArray.downloads = 0
    assert (
        cli_json("predict", tmp_path / "model", folders / "test/p3", "--device", "cuda")[0]["label"]
        == "p3"
    )
    assert DeviceArray.downloads


def test_what_a_gpu_cannot_count_is_refused(gpu):
    with pytest.raises(el.SettingError, match="binary"):
        el.lbp_histograms(few_levels(5, 5), pattern="ternary", device="cuda")


def has_gpu():
    try:
        return bool(_device.cupy())
    except el.InputError:
        return False


def test_without_a_gpu_there_is_an_error_and_no_fallback(folders, tmp_path):
    if has_gpu():
        pytest.skip("this machine has a GPU")
    assert (
        "CUDA"
        in cli(
            "train", folders / "train", "-o", tmp_path / "model", "--device", "cuda", status=1
        ).stderr
    )
    with pytest.raises(el.InputError, match="CUDA"):
        el.lbp(few_levels(5, 5), device="cuda")


def test_a_real_gpu_equals_the_cpu(monkeypatch):
    if not has_gpu():
        pytest.skip("no GPU, or the extra 'cuda' is not installed")
    monkeypatch.delenv("NUMBA_ENABLE_CUDASIM")
    subprocess.run([sys.executable, ROOT / "benchmarks/gpu.py", "--check-only"], check=True)


COMPILE = """
from unittest import mock
from numba_cuda_mlir import cuda, types as t
from eigenlens.kernels import _gpu
from eigenlens.kernels._gpu import compile_kernel

def show(function, whole, *signature):
    print("@@@", cuda.compile_ptx(compile_kernel(function, whole).py_func, signature, cc=(9, 0))[0])

# The compiler asks the device what it is, even when told.
with mock.patch(
    "numba_cuda_mlir.tools.get_gpu_compute_capability",
    lambda as_type=str: (9, 0) if as_type is tuple else "sm_90",
):
    for mapping, pixel in enumerate((t.uint8, t.uint16, t.float32, t.float64)):
        whole = mapping < 2
        bars = (t.int32 if whole else t.float64)[::1]
        tables = t.int64[:, :, ::1], t.int16[:, ::1], t.uint32[::1], bars
        loop = _gpu.code_loop(4, 8, 8, 1, mapping)
        show(loop, whole, pixel[::1], t.int64, t.int64, *tables, t.uint8[::1])
    for small in (t.uint8, t.uint16):
        show(_gpu.count_loop, True, small[::1], t.int64[::1], t.int64[::1], t.uint32[:, ::1])
    for real, stored in ((t.float32, t.uint8), (t.float64, t.float64)):
        lists = t.int64[:, ::1], real[:, ::1], real[:, ::1]
        show(_gpu.term_loop, True, *lists, stored[:, ::1], t.float64[:, ::1])
"""


@pytest.mark.skipif(not find_spec("numba_cuda_mlir"), reason="the extra 'checks' is not installed")
def test_the_kernels_compile_for_an_h100():
    listings = run_python(COMPILE, NUMBA_ENABLE_CUDASIM="0").split("@@@")[1:]
    assert len(listings) == 8 and all(".target sm_90" in listing for listing in listings)
    assert all("mul.rn.f64" in listing and "fma." not in listing for listing in listings[2:4])
    # The compiler sign-extends a small unsigned index, which no simulator would show.
    assert not any(re.search(r"ld\.\S*\.s8|cvt\.\S*\.s8", listing) for listing in listings)
    assert not any(re.search(r"ld\.\S*\.s16", listing) for listing in listings[4:])
