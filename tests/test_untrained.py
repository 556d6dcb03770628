"""Answers on a fresh install, and the kinds of picture that Python takes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from photos import HEADS, photo, photo_of
from PIL import Image
from skimage import data
from support import cli, cli_json, people, real_data, write_image

import eigenlens as el
from benchmarks import albums, jobs
from eigenlens._weights import weights_file
from eigenlens.web._api import create_app
from eigenlens.web._service import Service

pytestmark = pytest.mark.slow

GENDER = "builtin:gender"


def test_the_builtin_model_works_wherever_one_is_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    portrait = write_image(tmp_path / "data/female/1.png", data.astronaut())
    face, cloth = cli_json(
        "predict", GENDER, portrait, write_image(tmp_path / "c.png", data.grass())
    )
    assert face["label"] == "female" and 0.5 < face["candidates"][0]["score"] < 1
    assert (cloth["label"], cloth["reason"]) == (None, "no face")
    model = el.load(GENDER)
    assert model.predict([data.grass(), portrait]).tolist() == [None, "female"]
    assert np.isnan(model.predict_proba([data.grass(), portrait])).sum(1).tolist() == [2, 0]
    assert [answer.label for answer in el.predict_files(model, str(portrait))] == ["female"]
    assert cli_json("evaluate", "data", "--model", GENDER)[0]["accuracy"] == 1
    (summary,) = cli_json("info", GENDER)
    assert summary["labels"] == ["female", "male"] and summary["bytes"] < 1e6
    assert "Perceived gender" in cli("info", GENDER).stdout
    client = TestClient(create_app(Service(Path(GENDER))), "http://localhost")
    assert (
        client.post("/api/predict", content=portrait.read_bytes()).json()["answers"][0]["label"]
        == "female"
    )
    before, files = weights_file("gender-2").read_bytes(), set(tmp_path.iterdir())
    for command in (
        ["add", GENDER, "x", portrait],
        ["remove", GENDER, "male"],
        ["train", "data", "-o", GENDER],
    ):
        assert "cannot be changed" in cli(*command, status=1).stderr
    assert (weights_file("gender-2").read_bytes(), set(tmp_path.iterdir())) == (before, files)
    assert "Choose from: builtin:gender" in cli("info", "builtin:age", status=1).stderr


def test_verify(tmp_path):
    first, again, other, pair, table = (
        write_image(tmp_path / f"{index}.png", image)
        for index, image in enumerate(
            [
                photo_of("astronaut", 0),
                photo_of("astronaut", 1),
                photo_of("admiral", 0),
                photo([(300, 100, 330), (660, 200, 200)]),
                photo([]),
            ]
        )
    )
    (same,), (different,) = cli_json("verify", first, again), cli_json("verify", first, other)
    assert (same["same"], different["same"]) == (True, False)
    assert different["score"] < same["threshold"] < same["score"]
    assert el.verify(other, first).score == pytest.approx(different["score"]) and not el.verify(
        other, first
    )
    strict = cli_json("verify", first, again, "--false-accept-rate", 1e-4)[0]
    assert strict["threshold"] > same["threshold"]
    several = cli("verify", first, pair)
    assert several.stdout.startswith("The same person") and "3.png: has 2 faces" in several.stderr
    assert "4.png: no face" in cli("verify", first, table, status=1).stderr
    with pytest.raises(el.InputError, match="The second photo: no face"):
        el.verify(first, photo([]))


def in_every_form(grey, path):
    picture = Image.fromarray(grey)
    modes = [picture.convert(mode) for mode in ("L", "P", "RGB", "RGBA", "LA", "CMYK", "I", "F")]
    arrays = [
        np.asarray(modes[2]),
        np.asarray(modes[3]),
        grey[..., None],
        np.asarray(modes[2]) / 255,
    ]
    return [write_image(path, grey), str(path), *modes, *arrays]


def test_every_form_of_a_picture_gives_one_answer(tmp_path):
    grey, model = photo_of("admiral", 3), el.recipe("faces").fit([photo_of("admiral", 0)], ["a"])
    (expected,) = el.identify(model, grey)
    for form in in_every_form(grey, tmp_path / "photo.png"):
        (answer,) = el.identify(model, form)
        assert answer.box == expected.box == el.find_faces(form)[0].box
        assert answer.candidates[0].score == pytest.approx(expected.candidates[0].score, abs=1e-3)
        assert el.verify(form, grey).score > 0.9
        assert el.add(model, "b", form) == 1 == el.remove(model, "b")


@pytest.mark.parametrize("name", ["auto", "faces", "attribute", "texture", "2dpca"])
def test_fit_and_predict_take_lists_of_them(name, tmp_path):
    greys = [HEADS[person][take : 190 + take, :190] for person in HEADS for take in range(7)]
    labels = np.repeat(list(HEADS), 7)
    forms = [in_every_form(grey, tmp_path / f"{i}.png")[i] for i, grey in enumerate(greys)]
    forms = [form for form in forms if getattr(form, "mode", "") not in ("I", "F")]
    kept = np.r_[0:8, 10:14]
    plain = el.recipe(name).fit([greys[i] for i in kept], labels[kept])
    model, expected = el.recipe(name).fit(forms, labels[kept]), plain.decision_function(greys)
    paths = [tmp_path / f"{i}.png" for i in range(14)]
    expected *= model["resize"].white_ / 255 if name == "2dpca" else 1  # the floats set its scale
    for given in (
        paths,
        pd.Series(map(str, paths)),
        np.array(list(map(str, paths))),
        np.stack([greys] * 3, 3),
    ):
        assert np.allclose(model.decision_function(given), expected, 1e-2, 1e-2)
    assert model.score(forms, labels[kept]) == 1
    assert len(el.recipe(name)[:-1].fit_transform(paths, labels)) == 14
    with pytest.raises(el.InputError, match="in a list"):
        model.predict(paths[0])
    with pytest.raises(el.InputError, match=r"gone\.png: No such"):
        model.predict([tmp_path / "gone.png"])


def test_a_data_frame_serves_as_a_label_file(folders):
    listed = el.read_dataset(folders / "train")
    table = pd.DataFrame(
        {"Path": map(Path, listed.paths), "label": listed.labels, "site": [0, 1] * 12}
    )
    assert el.train(table[::-1], "lbph").score(*people(takes=[9])) == 1
    (result,) = el.evaluate(table[::2], "lbph", test=table, by=["site"])
    assert (result.n_train, list(result.by("site"))) == (12, ["0", "1"])
    with pytest.raises(el.InputError, match="The table, row 0: the label is empty"):
        el.train(table.assign(label=None))
    with pytest.raises(el.InputError, match="no column 'label'"):
        el.train(table[["Path"]])


def test_gender_on_real_faces_and_textures():
    (result,) = cli_json("evaluate", real_data("fairface/test.csv"), "--model", GENDER)
    assert result["accuracy"] >= 0.92
    assert min(group["accuracy"] for group in result["by"]["race"].values()) >= 0.89
    textures = cli_json("predict", GENDER, real_data("kth-tips/test"))
    labelled = [row["path"] for row in textures if row["label"]]
    # The detector sees a small face in one picture of crumpled foil.
    assert len(labelled) <= 1 and not any("linen" in path for path in labelled)


def test_verify_and_sort_on_real_faces():
    real_data("lfw")
    precision, recall = albums.lfw_sort_rates()
    assert precision >= 0.98 and recall >= 0.78
    right, true_pairs, false_pairs = jobs.verify_rates()["eigenlens"]
    assert right >= 0.94 and true_pairs >= 0.75 and false_pairs <= 0.015


@pytest.mark.parametrize("name", ["orl/test", "yale-b/train"])
def test_verify_holds_its_rate_among_crops_from_one_studio(name):
    data = el.read_dataset(real_data(name))
    pairs = np.random.default_rng(0).integers(len(data), size=(250, 2))
    same = np.array([el.verify(*data.paths[pair]).same for pair in pairs])
    truth = np.equal(*data.labels[pairs].T)
    assert same[~truth].mean() <= 0.015 and same[truth].mean() > 0.9
