"""Whole recipes, image files and model files against their peers."""

import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import eigenlens as el
from benchmarks import _peers as peers
from benchmarks._data import data_folder, faces, load, orl
from benchmarks._timing import agreement, print_race, print_race_header, race
from eigenlens.io._pictures import Pictures
from eigenlens.model._intake import Intake

LBPH = cv2.face.LBPHFaceRecognizer_create


def _noisy(images):
    noise = np.random.default_rng(0).normal(0, 1, images.shape)
    return np.clip(np.rint(images + noise), 0, 255).astype(np.uint8)


def opencv():
    print_race_header("The textbook recognisers, on 112 x 92 faces", "OpenCV")
    images, labels = orl()
    probes = _noisy(images[::4])
    count = el.recipe("eigenfaces").fit(images, labels)["pca"].n_components_
    for name, create in (
        ("lbph", LBPH),
        ("eigenfaces", partial(cv2.face.EigenFaceRecognizer_create, count)),
        ("fisherfaces", cv2.face.FisherFaceRecognizer_create),
    ):
        ours, peer, model, theirs = race(
            partial(el.recipe(name).fit, images, labels),
            partial(peers.opencv_fit, create, images, labels),
        )
        agreement(model.predict(probes), peers.opencv_predict(theirs, probes), 0.95)
        print_race(f"`{name}` fit, 400", ours, peer)
    for known in (images, faces(10_000, (112, 92))[0]):
        labels, probes = np.arange(len(known), dtype=np.int32), _noisy(known[:100])
        model, theirs = el.recipe("lbph").fit(known, labels), peers.opencv_fit(LBPH, known, labels)
        for batch in (probes, probes[:1]):
            ours, peer, *answers = race(
                partial(model.predict, batch), partial(peers.opencv_predict, theirs, batch)
            )
            agreement(*answers, 0.95)
            print_race(f"`lbph` predict {len(batch)}, gallery of {len(known):,}", ours, peer)


def lbp_pca_svm():
    print_race_header("`lbp-pca-svm`: fit, then predict 2,000", "scikit-image, scikit-learn")
    probes, truth = load("fairface/test", (64, 64))
    for count in (4000, 10_000):
        images, labels = faces(count, (64, 64))
        models = el.recipe("lbp-pca-svm"), peers.LbpPcaSvm(radius=2)
        ours, peer, *answers = race(
            *(lambda m=m, x=images, y=labels: m.fit(x, y).predict(probes) for m in models)
        )
        scores = " and ".join(f"{(answer == truth).mean():.1%}" for answer in answers)
        agreement(*answers, 0.85)
        print_race(f"{count:,} faces ({scores} right)", ours, peer)


def _pillow_loop(paths, draft):
    images = []
    for path in paths:
        with Image.open(path) as picture:
            picture.draft("L", draft)
            images.append(
                np.asarray(picture.convert("L").resize((64, 64), Image.Resampling.BILINEAR))
            )
    return np.stack(images)


def files():
    """The reading that every command does: a model's intake, here that of `lbp-pca-svm`."""
    print_race_header("JPEG files to 64 x 64 arrays, as commands read them", "Pillow loop")
    intake = Intake((el.Resize(64).fit([np.zeros((64, 64), np.uint8)]),))
    with tempfile.TemporaryDirectory() as folder:
        small = el.read_dataset(data_folder() / "fairface/test").paths.tolist()
        large = [Path(folder, f"{index}.jpg") for index in range(20)]
        for source, target in zip(small, large, strict=False):
            Image.open(source).resize((4000, 3000), Image.Resampling.BICUBIC).save(
                target, quality=92
            )
        for name, paths in (("2,000 of 224 x 224", small), ("20 of 12 megapixels", large)):
            for draft in (None, (64, 64)):
                ours, peer, images, theirs = race(
                    partial(intake.crops, Pictures.of(paths)), partial(_pillow_loop, paths, draft)
                )
                agreement(np.abs(images - theirs.astype(int)) <= 4, True, 0.97, "pixels, within 4,")
                print_race(f"{name}{', peer decoding them smaller' * bool(draft)}", ours, peer)


def model_file():
    print_race_header("An `lbph` model of 1,000 faces", "OpenCV's YAML")
    images, labels = faces(1000, (112, 92))[0], np.arange(1000, dtype=np.int32)
    with tempfile.TemporaryDirectory() as folder:
        our_file, their_file = Path(folder, "model.eigenlens"), Path(folder, "model.yml")
        el.save(el.recipe("lbph").fit(images, labels), our_file)
        peers.opencv_fit(LBPH, images, labels).write(str(their_file))
        theirs = LBPH()
        ours, peer, model, _ = race(
            partial(el.load, our_file), partial(theirs.read, str(their_file)), rounds=1
        )
        agreement(model.predict(images[:20]), peers.opencv_predict(theirs, images[:20]), 1)
        print_race("Load", ours, peer)
        sizes = our_file.stat().st_size / 1e6, their_file.stat().st_size / 1e6
    print(
        f"\nThe files have {sizes[0]:.1f} and {sizes[1]:.1f} MB: "
        f"**{sizes[1] / sizes[0]:.1f}x** smaller."
    )
