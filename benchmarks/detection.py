"""Finding faces, with dlib's HOG detector beside ours where it is installed."""

from collections import defaultdict
from functools import cache, partial
from importlib.util import find_spec

import numpy as np
from PIL import Image

import eigenlens as el
from benchmarks._timing import duration, print_header, print_machine, print_row, race
from training import _sets as sets

_LFW_FACE = 100  # the usual side of the face in an LFW photo of 250 pixels
GROUPS = {
    "tilted by 28 degrees": ((1500, 1000), 100, 28),
    "of 56 pixels in 12 megapixels": ((4000, 3000), 56, 0),
    "of 100 pixels in a 12,000 x 3,000 panorama": ((12_000, 3000), 100, 0),
}


def ours(image):
    return [face.box for face in el.find_faces(image)]


@cache
def _hog():
    import dlib

    return dlib.get_frontal_face_detector()


def dlib_hog(image):
    """With one upsampling, as face_recognition calls it."""
    return [(r.left(), r.top(), r.width(), r.height()) for r in _hog()(image, 1)]


def count_hits(boxes, faces):
    """A box hits a face (x, y, radius) if centred within the radius, and 1 to 4 radii wide."""
    free = list(faces)
    for x, y, width, height in boxes:
        gaps = {face: np.hypot(x + width / 2 - face[0], y + height / 2 - face[1]) for face in free}
        near = [face for face in free if gaps[face] <= face[2] and 1 <= width / face[2] <= 4]
        if near:
            free.remove(min(near, key=gaps.get))
    return len(faces) - len(free)


@cache
def fddb():
    faces = defaultdict(list)
    for row in sets.table("fddb/faces.csv"):
        faces[row["path"]].append(tuple(float(row[key]) for key in ("x", "y", "minor_radius")))
    return [(el.read_image(path), marked) for path, marked in faces.items()]


def fddb_rates(detect):
    """The share of faces found, and the false boxes a photo."""
    found = [(detect(image), faces) for image, faces in fddb()]
    hits = sum(count_hits(*pair) for pair in found)
    n_boxes, n_faces = (sum(map(len, column)) for column in zip(*found, strict=True))
    return hits / n_faces, (n_boxes - hits) / len(found)


def found_by_race(detect, step=1):
    hits = defaultdict(list)
    for row in sets.wide_faces(kept_back=True)[::step]:
        hits[row["race"]].append(count_hits(detect(el.read_image(row["path"])), [(104, 104, 45)]))
    return {race: np.mean(found) for race, found in sorted(hits.items())}


def things_given_a_face(detect, times=1):
    pictures = map(sets.read_grey, sets.things(kept_back=True))
    enlarged = (p.resize((times * p.width, times * p.height)) for p in pictures)
    return np.mean([bool(detect(np.asarray(picture))) for picture in enlarged])


def group_photo(size, side, tilt):
    """24 people of `lfw/test` on a picture of a thing, and their faces."""
    canvas, faces = sets.read_grey(sets.things(kept_back=True)[0]).resize(size), []
    tile = round(250 * side / _LFW_FACE)
    for index, folder in enumerate(sorted((sets.data_folder() / "lfw/test").iterdir())[:24]):
        person = sets.read_grey(min(folder.iterdir())).rotate(
            tilt * (-1) ** index, Image.Resampling.BICUBIC
        )
        x, y = (index % 6 + 0.5) * size[0] / 6, (index // 6 + 0.5) * size[1] / 4
        canvas.paste(person.resize((tile, tile)), (round(x - tile / 2), round(y - tile / 2)))
        faces.append((x, y, side / 2))
    return np.asarray(canvas), faces


def found_in_group(detect, name):
    image, faces = group_photo(*GROUPS[name])
    return count_hits(detect(image), faces)


def landmark_errors(step=1):
    """Each `fairface/test` face's mean distance from its model labels, over their radius."""
    errors = []
    for path, points in list(sets.model_labels("fairface", "landmarks").items())[::step]:
        if path.parent.parent.name == "test":
            radius = np.sqrt(points[:, :2].var(0).sum())
            gaps = [
                np.hypot(*(face.landmarks - points[:, :2]).T).mean() for face in el.find_faces(path)
            ]
            errors.append(min(gaps, default=np.inf) / radius)
    return np.array(errors)


def _figures(detect):
    (found, false), races = fddb_rates(detect), found_by_race(detect)
    return {
        "`fddb`: faces found": f"{found:.1%}",
        "`fddb`: false boxes a photo": f"{false:.3f}",
        **{f"`fairface-wide`, kept back: {race}": f"{share:.1%}" for race, share in races.items()},
        "Things of kinds kept back, given a face": f"{things_given_a_face(detect):.1%}",
        "The same, enlarged 3 times": f"{things_given_a_face(detect, 3):.1%}",
        **{f"Of 24 faces {name}": found_in_group(detect, name) for name in GROUPS},
    }


def main():
    sides = {"eigenlens": ours} | ({"dlib HOG": dlib_hog} if find_spec("dlib") else {})
    print_header("Finding faces", "Measure", *sides)
    columns = [_figures(detect) for detect in sides.values()]
    for measure in columns[0]:
        print_row(measure, *(column[measure] for column in columns))
    print_row(
        "Landmarks on `fairface/test`: median error",
        f"{np.median(landmark_errors()):.1%}",
        *["-"] * (len(sides) - 1),
    )
    large = group_photo(*GROUPS["of 56 pixels in 12 megapixels"])[0]
    for measure, images, jobs in (
        ("Time for an `fddb` photo, one thread", [image for image, _ in fddb()], 1),
        ("Time for 12 megapixels with 24 faces, two threads", [large], 2),
    ):
        runs = [partial(lambda d, i=images: [d(image) for image in i], d) for d in sides.values()]
        with el.use_jobs(jobs):
            mine, theirs = (seconds / len(images) for seconds in race(runs[0], runs[-1])[:2])
        peer = [f"{duration(theirs)}, **{theirs / mine:.1f}x**"] * (len(sides) - 1)
        print_row(measure, duration(mine), *peer)


if __name__ == "__main__":
    print_machine("pillow")
    main()
