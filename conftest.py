"""Set-up for the tests and for the examples in docstrings."""

import atexit
import os
import shutil
import tempfile

import numpy as np
import pytest

# A fresh cache, so that no kernel compiled from older source can pass for this one.
# Workers inherit it, and so compile each kernel once between them.
if "PYTEST_XDIST_WORKER" not in os.environ:
    os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(prefix="eigenlens-kernels-")
    atexit.register(shutil.rmtree, os.environ["NUMBA_CACHE_DIR"], ignore_errors=True)
os.environ["NUMBA_ENABLE_CUDASIM"] = "1"


@pytest.fixture(scope="session", autouse=True)
def _docstring_samples(doctest_namespace, tmp_path_factory):
    from samples import write_coins, write_textures

    import eigenlens as el

    folder = tmp_path_factory.mktemp("textures")
    write_textures(folder, 128)
    write_coins(folder / "coins")
    data = el.read_dataset(folder / "train")
    # Six labels that cannot be told apart, so that every figure has something to show.
    paths = np.concatenate([data.paths, el.read_dataset(folder / "test").paths])
    mixed = el.Dataset(paths, np.array(list("abcdef") * 8, object))
    (result,) = el.evaluate(mixed, ["eigenfaces"], split=el.Split(count=2), detect=False)
    doctest_namespace.update(sample_folder=folder, sample_result=result)
