"""Results on public image sets."""

import numpy as np
import pytest
from PIL import Image
from support import cli_json, real_data

import eigenlens as el
from training import _sets


def halves(name):
    parts = [el.read_dataset(real_data(name) / half) for half in ("train", "test")]
    return [([el.read_image(path) for path in part.paths], part.labels) for part in parts]


def evaluate(name, *options):
    return cli_json(
        "evaluate", real_data(name) / "train", "--test", real_data(name) / "test", *options
    )[0]


@pytest.mark.parametrize(
    ("step", "metric", "kept", "accuracies"),
    [
        (el.TwoDPCA(0.8), "columns", (112, 8), {"image": 0.925, "class_mean": 0.85}),
        (
            el.TwoDPCA(0.8, scatter="within"),
            "columns",
            (112, 17),
            {"image": 0.91, "class_mean": 0.85},
        ),
        (el.TwoDPCA(0.95), "euclidean", (112, 27), {"image": 0.905}),
        (el.TwoDPCA(0.95, two_directional=True), "euclidean", (26, 27), {"image": 0.905}),
        (el.PCA(0.95), "euclidean", (110,), {"image": 0.88}),
    ],
    ids=str,
)
def test_the_orl_reference_table(step, metric, kept, accuracies):
    (images, labels), (probes, truth) = halves("orl")
    known = step.fit_transform(images, labels)
    assert known.shape[1:] == kept
    for rule, accuracy in accuracies.items():
        assert (
            el.NearestNeighbor(metric, rule=rule)
            .fit(known, labels)
            .score(step.transform(probes), truth)
            == accuracy
        )


@pytest.mark.parametrize(
    ("name", "recipe", "picked", "least"),
    [
        ("orl", "2dpca", None, 0.925),
        ("orl", "auto", ["faces"], 0.99),
        ("yale-b", "auto", ["faces"], 0.98),
        ("kth-tips", "auto", ["texture"], 0.99),
        ("fairface", "lbp-pca-svm", None, 0.8),
        ("fairface", "auto", ["attribute"], 0.91),
    ],
)
def test_accuracy(name, recipe, picked, least):
    result = evaluate(name, "--recipe", recipe)
    assert result.get("picked") == picked and result["accuracy"] >= least
    assert result["model_bytes"] < 50e6


def test_uncropped_photos_and_strangers():
    result = evaluate("lfw", "--strangers", real_data("lfw/strangers"))
    assert result["accuracy"] >= 0.98
    assert result["strangers_named"] <= 0.015 and result["known_named"] >= 0.82


def test_orl_strangers_and_full_photos():
    (images, labels), (probes, truth) = halves("orl")
    known = np.array([int(label[1:]) <= 30 for label in labels])
    model = el.recipe("faces").fit(np.array(images)[known], labels[known])
    trained, tested = (
        np.array([el.identify(model, image)[0].label for image in part])
        for part in (images, probes)
    )
    assert np.mean([label is not None for label in [*trained[~known], *tested[~known]]]) <= 0.03
    assert (tested == truth)[known].mean() >= 0.8
    photos = [
        np.pad(
            np.kron(probe, np.ones((2, 2), np.uint8)), ((60, 196), (300, 156)), constant_values=40
        )
        for probe in probes[:150:3]
    ]
    best = [el.identify(model, photo)[0].candidates[0].label for photo in photos]
    assert (truth[:150:3] == best).mean() >= 0.9


def test_crops_in_harsh_light_are_answered_and_things_are_not():
    model = el.train(real_data("yale-b/train"), "eigenfaces")
    answers = list(el.predict_files(model, [real_data("yale-b/test")]))
    assert np.mean([a.label is not None and a.box is None for a in answers]) >= 0.99
    things = el.read_images(_sets.things(kept_back=True), (96, 84))
    assert np.mean([el.identify(model, thing)[0].reason == "no face" for thing in things]) >= 0.98


def test_turned_textures():
    (images, labels), (probes, truth) = halves("kth-tips")
    model, turned = el.recipe("texture").fit(images, labels), []
    for probe, angle in zip(
        probes, np.random.default_rng(0).uniform(0, 360, len(probes)), strict=True
    ):
        (height, width), half = probe.shape, int(min(probe.shape) / 8**0.5)
        whole = np.asarray(Image.fromarray(probe).rotate(angle, Image.Resampling.BILINEAR))
        turned.append(
            whole[height // 2 - half : height // 2 + half, width // 2 - half : width // 2 + half]
        )
    assert model.score(turned, truth) >= model.score(probes, truth) - 0.02
