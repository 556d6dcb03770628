"""A container's limits, and refusing early what cannot fit."""

import pytest
from sklearn.pipeline import make_pipeline
from support import cli, write_people
from threadpoolctl import threadpool_info, threadpool_limits

import eigenlens as el
from eigenlens import _machine
from eigenlens._machine import count_jobs
from eigenlens.cli._console import running

MIB = 1 << 20
VERSION_2 = {
    "cgroup": "0::/outer/inner\n",
    "outer/memory.max": 300 * MIB,
    "outer/memory.current": 250 * MIB,
    "outer/memory.stat": f"anon 1\ninactive_file {10 * MIB}\nactive_file {4 * MIB}\n",
    "outer/inner/memory.max": "max",
    "outer/inner/memory.current": 0,
    "outer/inner/memory.stat": "anon 1",
}
# In a container, the host's path is listed but the group itself is mounted as the root.
VERSION_1 = {
    "cgroup": "4:memory:/docker/x\n2:cpu,cpuacct:/docker/x\n",
    "memory/memory.limit_in_bytes": 300 * MIB,
    "memory/memory.usage_in_bytes": 250 * MIB,
    "memory/memory.stat": f"inactive_file 1\ntotal_inactive_file {14 * MIB}\n",
}


@pytest.fixture
def contain(tmp_path, monkeypatch):
    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}")
        monkeypatch.setattr(_machine, "_MEMBERSHIP", tmp_path / "cgroup")
        monkeypatch.setattr(_machine, "_GROUPS", tmp_path)

    return write


@pytest.mark.parametrize("files", [VERSION_1, VERSION_2])
def test_a_containers_limits_count(files, contain):
    contain(files)
    assert _machine.free_memory() == 64 * MIB


def test_no_container(contain):
    contain({})
    assert _machine.free_memory() > 64 * MIB


@pytest.mark.parametrize("quota", [1, 8])
def test_a_cpu_quota_holds_for_our_threads_and_for_blas(quota, monkeypatch, request):
    asked = []
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr("joblib.cpu_count", lambda: asked.append(1) or quota)
    _machine.count_cores.cache_clear()
    request.addfinalizer(_machine.count_cores.cache_clear)
    assert (count_jobs(), count_jobs(-1), count_jobs(3)) == (quota, quota, 3)
    with threadpool_limits(2), running():
        blas = {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}
    assert max(blas, default=min(quota, 2)) == min(quota, 2)
    assert len(asked) == 1  # it reads files, and count_jobs is called for every batch


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    return write_people(tmp_path_factory.mktemp("many"), range(4), range(300))


@pytest.mark.parametrize(
    ("recipe", "step"),
    [("faces", "EmbeddingGallery"), ("attribute", "LinearRidge"), ("lbp-pca-svm", "PCA")],
)
def test_a_job_that_cannot_fit_says_so_before_it_reads(recipe, step, many, contain, tmp_path):
    contain(VERSION_2)
    size = ["--set", "resize.size=100"] * (step == "PCA")
    message = cli("train", many, "-o", tmp_path / "m", "--recipe", recipe, *size, status=1).stderr
    assert f"Fitting {step}" in message and "Reading images" not in message


def test_a_step_after_a_projection_is_checked_too(many, contain, monkeypatch):
    contain(VERSION_2)
    monkeypatch.setattr(el.PCA, "fit", None)
    many_times = el.read_dataset(many).take(list(range(1200)) * 4)
    with pytest.raises(el.InputError, match="Fitting KernelRidge on 4,800 samples of 5 values"):
        el.train(many_times, make_pipeline(el.Resize(8), el.PCA(5), el.KernelRidge()))
