"""Pictures keep their channels until a step makes them grey."""

import io

import numpy as np
import pytest
from fastapi.testclient import TestClient
from photos import HEADS, photo_of
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer
from support import ROOT, people, portrait, write_image

import eigenlens as el
from eigenlens.model._model import Model
from eigenlens.web._api import create_app
from eigenlens.web._service import Service

TINTS = {"red": (1, 0.2, 0.2), "green": (0.2, 0.608, 0.2)}  # equally bright


def tinted(image, name):
    return (image[..., None] * TINTS[name]).round().astype(np.uint8)


@pytest.fixture
def cloths(tmp_path):
    for name in TINTS:
        for take in range(4):
            write_image(tmp_path / f"cloths/{name}/{take}.png", tinted(portrait(take), name))
    return el.read_dataset(tmp_path / "cloths")


def mean_colour(images):
    return np.mean(images, (1, 2))


PIPELINES = {
    "of another library": lambda: [FunctionTransformer(mean_colour), LogisticRegression()],
    "ours": lambda: [el.Resize(8), el.PCA(3), el.NearestNeighbor()],
    "a grey branch": lambda: [
        make_union(make_pipeline(el.Grey(), el.LBPHistogram()), FunctionTransformer(mean_colour)),
        el.NearestNeighbor(),
    ],
}


@pytest.mark.parametrize("steps", PIPELINES.values(), ids=PIPELINES)
def test_a_colour_pipeline_gets_colour_through_every_interface(steps, cloths, tmp_path):
    arrays = np.array([Image.open(path) for path in cloths.paths])
    plain = make_pipeline(*steps()).fit(arrays, cloths.labels)
    for model in plain, el.train(cloths, make_pipeline(*steps())):
        for name in TINTS:
            file = write_image(tmp_path / "probe.png", probe := tinted(portrait(9), name))
            assert model.predict(probe[None]) == [name]
            for given in probe, file, Image.open(file), file.read_bytes():
                assert el.identify(model, given)[0].label == name
            assert next(el.predict_files(model, file)).label == name
    (result,) = el.evaluate(cloths, [make_pipeline(*steps())], split=el.Split(count=2))
    el.write_report([result], tmp_path / "report.html")
    assert result.accuracy.value == 1


def test_a_colour_model_is_saved_and_served(cloths, tmp_path):
    el.save(el.train(cloths, make_pipeline(*PIPELINES["ours"]())), tmp_path / "model")
    client = TestClient(create_app(Service(tmp_path / "model")), base_url="http://localhost")
    Image.fromarray(tinted(portrait(9), "red")).save(file := io.BytesIO(), "PNG")
    (answer,) = client.post("/api/predict?evidence=true", content=file.getvalue()).json()["answers"]
    assert answer["label"] == "red" and answer["evidence"]
    assert el.identify(el.load(tmp_path / "model"), portrait(9))[0].crop.shape == (8, 8, 3)


@pytest.mark.slow
def test_faces_are_cut_out_in_colour():
    steps = el.FaceCrop(True), el.Resize(8), FunctionTransformer(mean_colour), el.NearestNeighbor()
    model = make_pipeline(*steps).fit([tinted(photo_of("admiral", 0), t) for t in TINTS], [*TINTS])
    for name in TINTS:
        (answer,) = el.identify(model, tinted(photo_of(next(iter(HEADS)), 1), name))
        assert answer.label == name and answer.box


@pytest.mark.parametrize("first", [[el.Resize()], [el.Resize(), el.Equalize()], []], ids=len)
def test_a_pipeline_that_was_fitted_on_grey_takes_colour(first):
    model = make_pipeline(*first, el.PCA(9), el.NearestNeighbor()).fit(*people())
    assert el.identify(model, np.dstack([portrait(2, 9)] * 3))[0].label == "p2"


@pytest.mark.parametrize("version", [1, 2])
def test_old_models_get_the_grey_step(version):
    model = el.load(ROOT / f"tests/models/format-{version}/eigenfaces.eigenlens")
    assert isinstance(model[0], el.Grey)
    assert model.predict([np.dstack([portrait(1, 9)] * 3)]) == ["p1"]


@pytest.mark.parametrize("seed", range(3))
def test_an_rgba_array_is_its_pil_image(seed, tmp_path):
    alpha = [portrait(3), np.full((56, 46), 128, np.uint8), np.zeros((56, 46), np.uint8)][seed]
    bands = np.dstack([tinted(portrait(1), "red"), alpha])
    model = el.recipe("eigenfaces").fit(*people())
    files = [write_image(tmp_path / f"a.{suffix}", bands) for suffix in ("png", "tif")]
    crops = [el.identify(model, given)[0].crop for given in (bands, Image.fromarray(bands), *files)]
    white = Image.new("RGBA", (46, 56), "white")
    expected = np.asarray(Image.alpha_composite(white, Image.fromarray(bands)).convert("L"), int)
    assert all(np.array_equal(crop, crops[0]) for crop in crops)
    assert np.abs(crops[0] - expected).max() <= 1


@pytest.mark.parametrize("makes_grey", [False, True])
def test_a_union_gets_colour_if_all_its_branches_can_take_it(makes_grey, cloths):
    texture = make_pipeline(el.Grey(), el.LBPHistogram()) if makes_grey else el.LBPHistogram()
    steps = el.Resize(16), make_union(el.PCA(3), texture), el.NearestNeighbor()
    assert el.train(cloths, make_pipeline(*steps))[0].colour_ == makes_grey


def test_a_lab_picture_keeps_its_colour():
    red = Image.new("RGB", (8, 8), (200, 30, 30))
    model = Model.of(make_pipeline(el.Resize(8))).fit([red])
    assert np.abs(model.transform([red.convert("LAB")]) - 1.0 * np.array(red)).max() <= 3
