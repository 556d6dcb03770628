"""Shortens a first run by compiling on two cores. Numba's lock keeps threads from doing so."""

import atexit
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from eigenlens._parallel import count_jobs
from eigenlens.model.store._builtin import model_file

_JOB = "from eigenlens.ops.patterns._landmark_features import compile_slowest as run; run()"


def _is_uncompiled() -> bool:
    """False too where no cache can be written, since the work could not be handed over."""
    from eigenlens.kernels import _landmarks

    kernel: Any = _landmarks.count_round_points
    if kernel.signatures or not (folder := kernel.stats.cache_path):
        return False
    installed = Path(_landmarks.__file__).stat().st_mtime
    return all(f.stat().st_mtime < installed for f in Path(folder).glob("_landmarks.*.nbi"))


def compile_ahead(model: Path) -> None:
    """While this process imports and finds faces, another compiles what then describes them.

    They meet only in Numba's cache, so if the other is late or fails, this one does it all.
    """
    with suppress(OSError), Path(model_file(model)).open("rb") as file:
        header = file.read(4096)
        of_faces = b"FaceEmbedding" in header or b"LandmarkPatterns" in header
        if of_faces and count_jobs() > 1 and _is_uncompiled():
            quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            helper = subprocess.Popen([sys.executable, "-P", "-c", _JOB], **quiet)
            atexit.register(helper.wait)
            atexit.register(helper.terminate)  # runs first
