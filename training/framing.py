"""Fits where a face's square lies, given its landmarks.

python -m training.framing

Models in format 1 were trained on the squares of that release's cascade. So that they keep their
accuracy, the square is a linear map of the landmarks that agrees with it. The release is taken
from git history, and needs scikit-image 0.26 for its cascade file.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile

import numpy as np
import safetensors.numpy

import eigenlens as el
from eigenlens._weights import weights_file
from eigenlens.faces._detector import TWINS, find_places
from training import _sets

_RELEASE = "798a488"
_PENALTY = 1e-7  # for each face; docs/reference/methods.md says how it was chosen
_RUN_CASCADE = """
import json, sys, eigenlens as el
from eigenlens.faces._detector import detect_faces
print(json.dumps([detect_faces(el.read_image(path))[:1] for path in json.load(sys.stdin)]))
"""


def cascade_faces(paths):
    """For each image, none or one of (x, y, side, angle, strength)."""
    archive = subprocess.check_output(["git", "archive", _RELEASE, "src"], cwd=_sets.ROOT)
    with tempfile.TemporaryDirectory() as folder, tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(folder, filter="data")
        environment = os.environ | {"PYTHONPATH": f"{folder}/src"}
        command, names = [sys.executable, "-c", _RUN_CASCADE], json.dumps(list(map(str, paths)))
        return json.loads(subprocess.check_output(command, input=names, env=environment, text=True))


def examples():
    """Landmarks, and the square's centre and axis, all from the landmarks' mean, in their sides."""
    paths = [row["path"] for row in _sets.wide_faces()]
    for path, found in zip(paths, cascade_faces(paths), strict=True):
        if not found or found[0][4] < 1:
            continue
        (x, y, side, angle, _), ours = found[0], find_places(el.read_image(path), 24)
        for points, axis in zip(ours.landmarks, ours.axes, strict=True):
            square = np.array([complex(x, y) - points.mean(), side * np.exp(1j * angle)]) / axis
            if abs(square[0]) < 0.3 and 0.7 < abs(square[1]) < 1.7:
                shape = (points - points.mean()) / axis
                yield shape, square
                yield -shape[TWINS].conj(), square.conj() * [-1, 1]


def main():
    shapes, squares = map(np.array, zip(*examples(), strict=True))
    gram = shapes.conj().T @ shapes + _PENALTY * len(shapes) * np.eye(len(TWINS))
    weights = np.linalg.solve(gram, shapes.conj().T @ squares)
    errors = np.median(np.abs(shapes @ weights - squares), 0)
    print(f"{len(shapes)} faces; squares {squares.mean(0).round(3)}; median errors {errors}")
    arrays = {"square": weights, "typical": squares.mean(0)}
    arrays = {name: np.ascontiguousarray(a, "c8").view("f4") for name, a in arrays.items()}
    safetensors.numpy.save_file(arrays, weights_file("framing-1"))


if __name__ == "__main__":
    main()
