"""Accuracy of the default recipes, with the best peer run beside each."""

import cv2
import numpy as np
from skimage import data, feature

import eigenlens as el
from benchmarks import _peers as peers
from benchmarks import detection
from benchmarks._data import data_folder, load
from benchmarks._timing import Quiet, duration, print_header, print_machine, print_row


def _opencv_lbph(training, labels, tests):
    return peers.opencv_predict(
        peers.opencv_fit(cv2.face.LBPHFaceRecognizer_create, training, labels), tests
    )


def _cascade_and_lbph(training, labels, tests):
    cascade = feature.Cascade(data.lbp_frontal_face_cascade_filename())

    def crop(image):
        found = cascade.detect_multi_scale(image, 1.1, 1, (60, 60), image.shape)
        if found:
            face = max(found, key=lambda box: box["width"])
            image = image[face["r"] :, face["c"] :][: face["height"], : face["width"]]
        return cv2.resize(image, (100, 100))

    return _opencv_lbph(
        [crop(image) for image in training], labels, [crop(image) for image in tests]
    )


def _lbp_pca_svm(training, labels, tests):
    return peers.LbpPcaSvm(radius=2).fit(training, labels).predict(tests)


SETS = (
    ("orl", "OpenCV LBPH", _opencv_lbph),
    ("yale-b", "OpenCV LBPH", _opencv_lbph),
    ("lfw", "scikit-image cascade, OpenCV LBPH", _cascade_and_lbph),
    ("fairface", "`lbp-pca-svm` from scikit-image, scikit-learn", _lbp_pca_svm),
    ("kth-tips", "scikit-image riu2, chi-square", peers.texture_predict),
)


def _strangers(name, result):
    rates = result.open_set.to_json()["at_threshold"]
    print_row(name, f"{rates['strangers_accepted']:.1%}", f"{1 - rates['known_missed']:.1%}")


def _orl_with_strangers():
    training, test = (el.read_dataset(data_folder() / "orl" / half) for half in ("train", "test"))
    known = np.array([int(label[1:]) <= 30 for label in training.labels])
    model = el.train(training.take(known), "faces")
    strangers = el.predict_files(model, [*training.paths[~known], *test.paths[~known]])
    answers = [answer.label for answer in el.predict_files(model, test.paths[known])]
    named, right = (
        np.mean([a.label is not None for a in strangers]),
        (test.labels[known] == answers).mean(),
    )
    print_row("`orl`, people 31 to 40 as strangers", f"{named:.1%}", f"{right:.1%}")


def main():
    print_machine("scikit-image", "scikit-learn", "opencv-contrib-python-headless")
    print_header(
        "Accuracy",
        "Set",
        "`auto` picks",
        "eigenlens",
        "Peer",
        "Peer's method",
        "Read and fit",
        "Model",
    )
    results = {}
    for name, method, peer in SETS:
        folder = data_folder() / name
        strangers = folder / "strangers" if name == "lfw" else None
        test = folder / ("test.csv" if name == "fairface" else "test")  # with its other columns
        (result,) = el.evaluate(folder / "train", test=test, strangers=strangers)
        (training, labels), (tests, truth) = load(f"{name}/train"), load(f"{name}/test")
        theirs = f"{(peer(training, labels, tests) == truth).mean():.1%}"
        cost = (
            duration(result.seconds["reading"] + result.seconds["training"]),
            f"{result.model_bytes / 1e6:.2f} MB",
        )
        print_row(
            f"`{name}`",
            f"`{result.picked[0]}`",
            result.accuracy,
            theirs,
            method,
            *cost,
        )
        results[name] = result

    print_header(
        "`faces` at its default threshold", "Set", "Strangers named", "Known people rightly named"
    )
    _strangers("`lfw`, with its strangers", results["lfw"])
    _orl_with_strangers()
    _strangers("`yale-b`, 3 people held out", results["yale-b"])

    rates = results["fairface"].by("race")
    print(
        "\n`fairface` by its race column: "
        + ", ".join(f"{key} {rate.value:.1%}" for key, rate in rates.items())
        + "."
    )
    detection.main()


if __name__ == "__main__":
    with el.listen(Quiet()):
        main()
