"""From photo files to answers: against face_recognition, release 0.2.0, and other inputs."""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image

import eigenlens as el
from benchmarks._data import data_folder
from benchmarks._timing import (
    Quiet,
    duration,
    print_header,
    print_race,
    print_race_header,
    print_row,
    race,
    timed,
)

_RELEASE_2 = "8d1e756"


def _encode(paths):
    import face_recognition as peer

    return [row for path in paths for row in peer.face_encodings(peer.load_image_file(path))]


def _name(known, paths):
    import face_recognition as peer

    return [peer.face_distance(known, row).argmin() for row in _encode(paths)]


@el.use_jobs(1)
@el.listen(Quiet())
def face_recognition():
    if not find_spec("face_recognition"):
        print("\nface_recognition is not installed, so its table is left out.")
        return
    print_race_header("Photos, one thread", "face_recognition")
    folder = data_folder() / "lfw/train"
    ours, peer, model, known = race(
        partial(el.train, folder), partial(_encode, el.read_dataset(folder).paths)
    )
    print_race("Train on the 480 `lfw` photos; the peer encodes them", ours, peer)
    paths = sorted((data_folder() / "fddb").glob("*.jpg"))
    # The sides take turns, since the machine's load changes within the minute that the peer takes.
    ours, peer, answers, theirs = 0, 0, [], []
    for start in range(0, len(paths), 32):
        part = paths[start : start + 32]
        seconds, found = timed(lambda part=part: list(el.predict_files(model, part)))
        ours, answers = ours + seconds, answers + found
        seconds, found = timed(partial(_name, np.array(known), part))
        peer, theirs = peer + seconds, theirs + found
    counts = f"{sum(bool(answer.box) for answer in answers):,} and {len(theirs):,} faces"
    print_race(f"{len(paths)} `fddb` photos, from file to names ({counts})", ours, peer)


def _print_ratio(work, first, second):
    first, second, *_ = race(first, second)
    print_row(work, duration(first), duration(second), f"**{first / second:.2f}**")


@el.listen(Quiet())
def photos():
    print_header("One way against another", "Work", "First", "Second", "Ratio")
    data = data_folder()
    model, paths = el.train(data / "lfw/train"), sorted((data / "fddb").glob("*.jpg"))[::3]
    answer = [el.use_jobs(n)(lambda: list(el.predict_files(model, paths))) for n in (1, 2)]
    _print_ratio(f"{len(paths)} `fddb` photos: one thread; two", *answer)
    things, face = sorted((data / "faceless").rglob("*.jpg"))[::250], Image.open(paths[1])
    empty = [Image.open(path).convert("L").resize((1920, 1080)) for path in things]
    shown = [frame.copy() for frame in empty]
    for frame in shown:
        frame.paste(face, (700, 300))
    frames = [list(map(np.asarray, own)) for own in (empty, shown)]
    answer = [lambda own=own: [el.identify(model, frame) for frame in own] for own in frames]
    with el.use_jobs(1):
        _print_ratio(f"{len(things)} frames of 1080p: with no face; with one", *answer)
        small = el.read_dataset(data / "fairface/train")
        small = el.Dataset(small.paths[::4], small.labels[::4])
        train = [partial(el.train, small, "lbp-pca-svm", detect=own) for own in (None, False)]
        _print_ratio(
            f"`lbp-pca-svm` on {len(small):,} `fairface` files: default; `--no-detect`", *train
        )


def release():
    """Whole commands on two cores. The old source comes from the repository's history."""
    print_race_header("`attribute` on `fairface`, trained and tested", "0.2.0")
    root, data = Path(__file__).parent.parent, data_folder() / "fairface"

    def evaluate(source, training=data / "train", test=data / "test"):
        command = [sys.executable, "-m", "eigenlens", "evaluate", training, "--test", test]
        command += ["--recipe", "attribute", "--json"]
        environment = os.environ | {"PYTHONPATH": str(source / "src")}
        done = subprocess.run(command, env=environment, capture_output=True, check=True)
        return json.loads(done.stdout)["accuracy"]

    with tempfile.TemporaryDirectory() as old:
        archive = subprocess.check_output(["git", "archive", _RELEASE_2, "src"], cwd=root)
        subprocess.run(["tar", "-x", "-C", old], input=archive, check=True)
        for source in root, Path(old):  # compiles the kernels
            evaluate(source, data / "test", data / "test")
        (ours, right), (theirs, was) = (timed(partial(evaluate, own)) for own in (root, Path(old)))
    print_race(f"10,000 and 2,000 files ({right:.1%} and {was:.1%} right)", ours, theirs)
