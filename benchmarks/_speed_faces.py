"""From photo files to names, against face_recognition's defaults."""

from functools import partial
from importlib.util import find_spec

import numpy as np

import eigenlens as el
from benchmarks._data import data_folder
from benchmarks._timing import Quiet, print_race, print_race_header, race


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
    ours, peer, answers, theirs = race(
        lambda: list(el.predict_files(model, paths)), partial(_name, np.array(known), paths)
    )
    counts = f"{sum(bool(answer.box) for answer in answers):,} and {len(theirs):,} faces"
    print_race(f"{len(paths)} `fddb` photos, from file to names ({counts})", ours, peer)
