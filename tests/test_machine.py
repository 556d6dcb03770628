"""A container's limits, and refusing early what cannot fit."""

import pytest
from sklearn.pipeline import make_pipeline
from support import cli, write_people

import eigenlens as el
from eigenlens import _machine
from eigenlens._machine import count_jobs

MIB = 1 << 20
VERSION_2 = {
    "cgroup": "0::/outer/inner\n",
    "outer/memory.max": 300 * MIB,
    "outer/memory.current": 250 * MIB,
    "outer/memory.stat": f"anon 1\ninactive_file {10 * MIB}\nactive_file {4 * MIB}\n",
    "outer/cpu.max": "50000 100000",
    "outer/inner/memory.max": "max",
    "outer/inner/memory.current": 0,
    "outer/inner/memory.stat": "anon 1",
    "outer/inner/cpu.max": "max 100000",
}
# In a container, the host's path is listed but the group itself is mounted as the root.
VERSION_1 = {
    "cgroup": "4:memory:/docker/x\n2:cpu,cpuacct:/docker/x\n",
    "memory/memory.limit_in_bytes": 300 * MIB,
    "memory/memory.usage_in_bytes": 250 * MIB,
    "memory/memory.stat": f"inactive_file 1\ntotal_inactive_file {14 * MIB}\n",
    "cpu,cpuacct/cpu.cfs_quota_us": 100000,
    "cpu,cpuacct/cpu.cfs_period_us": 100000,
}


@pytest.fixture
def contain(tmp_path, monkeypatch):
    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}")
        monkeypatch.setattr(_machine, "_MEMBERSHIP", tmp_path / "cgroup")
        monkeypatch.setattr(_machine, "_GROUPS", tmp_path)
        _machine.cpu_quota.cache_clear()

    yield write
    _machine.cpu_quota.cache_clear()


@pytest.mark.parametrize("files", [VERSION_1, VERSION_2])
def test_a_containers_limits_count(files, contain):
    contain(files)
    assert _machine.free_memory() == 64 * MIB
    assert (_machine.cpu_quota(), count_jobs(), count_jobs(-1), count_jobs(3)) == (1, 1, 1, 3)


def test_no_container(contain):
    contain({})
    assert _machine.free_memory() > 64 * MIB and _machine.cpu_quota() is None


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
    with pytest.raises(el.InputError, match="Fitting FaceGallery on 4,800 samples of 5 values"):
        el.train(many_times, make_pipeline(el.Resize(8), el.PCA(5), el.FaceGallery()))
