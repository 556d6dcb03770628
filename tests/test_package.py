"""The layout, the kernel cache and the installed package."""

import ast
import os
import re
import shutil
import subprocess
import sys

import pytest
from support import ROOT, run_python

import eigenlens as el

SOURCE = ROOT / "src/eigenlens"
LAYERS = [
    "kernels",
    "ops",
    "ops.pixels",
    "ops.linalg",
    "ops.patterns",
    "steps",
    "steps.subspace",
    "steps.heads",
    "io",
    "model",
    "faces",
    "surfaces",
    "recipes",
    "store",
    "tasks",
    "evaluation",
    "plots",
    "report",
    "web",
    "cli",
]


def imports_of(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from (
                [node.module]
                if isinstance(node, ast.ImportFrom)
                else (alias.name for alias in node.names)
            )


def test_imports_point_downward():
    def height(parts):
        names = [".".join(parts[:2]), parts[0]]
        return -1 if parts[0][0] == "_" else LAYERS.index(next(n for n in names if n in LAYERS))

    for file in set(SOURCE.rglob("*.py")) - {SOURCE / "__main__.py"}:
        own = height(file.relative_to(SOURCE).with_suffix("").parts)
        for module in imports_of(file):
            if module.startswith("eigenlens."):
                assert height(module.split(".")[1:]) <= own, (file, module)
            assert own >= LAYERS.index("steps") or not module.startswith("sklearn"), file
            assert module != "cv2"


def test_the_route_knows_no_subject():
    for file in (SOURCE / "model").glob("*.py"):
        assert not re.search(r"(?<![a-z])(face|people|person|texture)", file.read_text(), re.I), (
            file
        )


def test_every_public_name_has_an_example():
    names = [getattr(el, name) for name in el.__all__ if name != "plots"] + [
        getattr(el.plots, name) for name in el.plots.__all__
    ]
    assert len(names) > 50 and [item for item in names if ">>>" not in item.__doc__] == []


def test_a_second_process_loads_kernels_from_the_cache():
    code = (
        "import sys, numpy as np, eigenlens as el;"
        "from eigenlens.kernels._lbp import code_kernel; k = code_kernel(0);"
        "el.lbp(np.eye(3, dtype='u1')); print(len(k.stats.cache_hits), 'sklearn' in sys.modules)"
    )
    assert [run_python(code) for _ in range(2)][1] == "1 False"


@pytest.mark.slow
def test_a_built_wheel_runs_where_no_cache_can_be_written(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT],
        check=True,
    )
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), tmp_path / "site", "zip")
    assert (tmp_path / "site/eigenlens/web/static/page.js").exists()
    assert len(list(tmp_path.glob("site/eigenlens/weights/*.safetensors"))) == 10
    # Files where the folders would go stop even the superuser from writing a cache.
    for blocked in ("home", "site/eigenlens/kernels/__pycache__"):
        (tmp_path / blocked).touch()
    environment = {
        key: value
        for key, value in os.environ.items()
        if not key.startswith(("NUMBA_CACHE", "XDG_"))
    }
    environment |= {
        "PYTHONPATH": str(tmp_path / "site"),
        "HOME": str(tmp_path / "home"),
        "TMPDIR": str(tmp_path),
    }
    code = "import eigenlens.cli as c; print(c.__file__); c.main()"
    done = subprocess.run(
        [sys.executable, "-c", code, "demo"],
        env=environment,
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(str(tmp_path / "site")) and "trees/0.png: trees" in done.stdout
    assert not list(tmp_path.rglob("*.nbi"))
