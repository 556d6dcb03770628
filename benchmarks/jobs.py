"""The jobs that need no training: gender, verifying, sorting and video."""

import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import av
import numpy as np
from PIL import Image

import eigenlens as el
from benchmarks._galleries import Photo, flatten, people
from benchmarks._recognisers import recognisers
from benchmarks._timing import Quiet, duration, print_header, print_machine, print_row, timed
from eigenlens.faces._grouping import group_faces
from training import _sets as sets
from training._cameras import from_afar


def gender():
    model = el.load("builtin:gender")
    for title, rows, columns in (
        ("all of `fairface/test`", sets.table("fairface/test.csv"), ("race", "age")),
        ("`fairface-wide`, kept back", sets.wide_faces(kept_back=True), ("age",)),
    ):
        table = {key: np.array([str(row[key]) for row in rows]) for key in rows[0]}
        data = el.Dataset(table["path"], table["label"], {key: table[key] for key in columns})
        result = el.evaluate_model(model, data)
        print_header(f"`builtin:gender` on {title}", "Group", "Faces", "Right")
        print_row("All", result.n_test, result.accuracy)
        for name, rate in (pair for column in columns for pair in result.by(column).items()):
            print_row(name, rate.n, f"{rate.value:.1%}")
        seen = np.isfinite(scores := result.trials["score"])
        print(f"\nNo face in {(~seen).sum()}. Mean probability, and share right:")
        for low, high in ((0.5, 0.7), (0.7, 0.9), (0.9, 0.99), (0.99, 1.01)):
            part = (scores >= low) & (scores < high)
            print(f"  {scores[part].mean():.3f}, {result.right[part].mean():.3f} of {part.sum()}")
    things = [*sets.things(kept_back=True), sets.data_folder() / "kth-tips/test"]
    labels = [answer.label is not None for answer in el.predict_files(model, things)]
    print(f"\nThings and textures that get a label: {sum(labels)} of {len(labels)}")


def gender_calibration():
    """For hard faces that no weights saw: their count, the share right and the mean probability."""
    model, rows, figures = el.load("builtin:gender"), sets.wide_faces(kept_back=True), {}
    children = [row for row in rows if row["age"] in ("0-2", "3-9")]
    for title, own, width in (
        ("Under 10", children, None),
        ("Under 10, faces of 30 pixels", children, 62),
        ("All ages, faces of 30 pixels", rows[::3], 62),
    ):
        images = [el.read_image(row["path"]) for row in own]
        odds = model.predict_proba([from_afar(i, width) for i in images] if width else images)
        seen = ~np.isnan(odds[:, 0])
        right = model.classes_[odds.argmax(1)] == [row["label"] for row in own]
        figures[title] = seen.sum(), right[seen].mean(), odds[seen].max(1).mean()
    return figures


def _best_threshold(scores, same):
    return max(np.unique(scores), key=lambda bar: ((scores >= bar) == same).mean())


def _verify_figures(scores, accepted, same, folds):
    right = [
        ((scores >= _best_threshold(scores[~own], same[~own])) == same)[own].mean()
        for own in (folds == fold for fold in set(folds))
    ]
    return np.mean(right), accepted[same].mean(), accepted[~same].mean()


def verify_rates():
    """By side: accuracy at the other fold's threshold; true and false pairs accepted by default."""
    folder = sets.data_folder() / "lfw-pairs"
    rows = sets.read_rows(folder / "pairs.csv")
    same, folds = (np.array([int(row[key]) for row in rows]) for key in ("same", "fold"))
    pairs = [(folder / row["first"], folder / row["second"]) for row in rows]

    def ours(pair):
        try:
            return (result := el.verify(*pair)).score, result.same
        except el.InputError:
            return -np.inf, False

    sides = {"eigenlens": np.array([ours(pair) for pair in pairs]).T}
    if peer := recognisers().get("face_recognition"):
        gaps = np.array(
            [np.linalg.norm(np.subtract(*peer.rows([*map(Photo.of, p)]))) for p in pairs]
        )
        sides["face_recognition"] = np.nan_to_num(-gaps, nan=-np.inf), gaps <= 0.6
    return {k: _verify_figures(s, a > 0, same == 1, folds) for k, (s, a) in sides.items()}


def _group_many(centres, changes, count):
    """Made-up photos of real faces: a few people very often, and most once or twice."""
    rng = np.random.default_rng(0)
    odds = 1 / np.arange(1, len(centres) + 1) ** 0.8
    owners = rng.choice(len(centres), count, p=odds / odds.sum())
    rows = np.empty((count, centres.shape[1]), np.float32)
    for part in np.array_split(np.arange(count), 50):
        mixes = rng.normal(size=(len(part), len(changes))) / np.sqrt(len(changes))
        rows[part] = 0.75 * centres[owners[part]] + mixes @ changes
        rows[part] /= np.linalg.norm(rows[part], axis=1, keepdims=True)
    seconds = timed(lambda: group_faces(np.array(list(rows)), np.arange(count)))[0]
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def sort_at_scale(count=50_000):
    ours = recognisers()["`faces`"]
    centres = ours.rows([Photo.of(row["path"]) for row in sets.table("fairface-wide/labels.csv")])
    own = ours.rows(flatten(people("lfw/train"))[0]).reshape(48, 10, -1)
    changes = (own - own.mean(1, keepdims=True)).reshape(480, -1)
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(_group_many, centres[~np.isnan(centres[:, 0])], changes, count).result()


def write_video(path, photos, seconds):
    """720p at 30 frames a second, panning over each photo in turn."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("h264", 30, {"preset": "veryfast"}, width=1280, height=720)
        for photo in photos:
            wide = np.asarray(Image.open(photo).convert("RGB").resize((1280 + 60 * seconds, 720)))
            for left in range(0, 60 * seconds, 2):
                frame = av.VideoFrame.from_ndarray(wide[:, left : left + 1280].copy())
                container.mux(stream.encode(frame))
        container.mux(stream.encode())


def video_speeds():
    """In multiples of the time that the video plays for."""
    model, speeds = el.train(sets.data_folder() / "lfw/train"), {}
    news = list(dict.fromkeys(row["path"] for row in sets.table("fddb/faces.csv")))
    for title, photos in (("with faces", news), ("without faces", sets.things(kept_back=True))):
        with tempfile.TemporaryDirectory() as folder:
            write_video(file := Path(folder, "clip.mp4"), photos[:: len(photos) // 10][:10], 2)
            speeds[title] = 20 / timed(lambda: list(el.predict_files(model, [file], every=0.2)))[0]
    return speeds


def main():
    gender()
    print_header("`builtin:gender`'s probabilities", "Faces", "Count", "Right", "Mean probability")
    for title, (count, right, probability) in gender_calibration().items():
        print_row(title, count, f"{right:.1%}", f"{probability:.2f}")
    print_header("`verify` on `lfw-pairs`", "", "Right", "True pairs", "False pairs")
    for side, figures in verify_rates().items():
        print_row(side, *(f"{share:.1%}" for share in figures))
    print_header("Sorting and video", "Measure", "Result")
    seconds, memory = sort_at_scale()
    print_row("Grouping 50,000 faces", f"{duration(seconds)}, {memory:.2f} GiB")
    for title, speed in video_speeds().items():
        print_row(
            f"720p video {title}, 5 samples a second", f"{speed:.1f} times as fast as it plays"
        )


if __name__ == "__main__":
    print_machine("av")
    with el.listen(Quiet()):
        main()
