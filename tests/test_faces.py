from xml.etree import ElementTree

import naive
import numpy as np
import pytest
from photos import HEADS, photo
from PIL import Image
from skimage import data
from support import cli, cli_json, people, portrait, write_image

import eigenlens as el
from eigenlens.faces._cascade import face_windows
from eigenlens.faces._detector import detect_faces

HEAD = HEADS["astronaut"]


def test_the_cascade_equals_the_reference():
    root = ElementTree.parse(data.lbp_frontal_face_cascade_filename()).getroot()
    image = np.asarray(Image.fromarray(HEAD).resize((50, 47)))
    _, across, down = face_windows(image[None])
    corners = np.ndindex(24, 27)
    expected = {
        (x - 13, y - 11.5)
        for y, x in corners
        if naive.cascade_accepts(image[y : y + 24, x : x + 24], root)
    }
    assert set(zip(across, down, strict=True)) == expected != set()


@pytest.mark.parametrize("degrees", [-25, 0, 15])
def test_faces_are_found_and_their_tilt_measured(degrees):
    upright = detect_faces(HEAD)[0]
    face = detect_faces(
        np.asarray(Image.fromarray(HEAD).rotate(-degrees, Image.Resampling.BILINEAR))
    )[0]
    assert np.hypot(face.x - 100, face.y - 95) < 12
    assert np.degrees(face.angle - upright.angle) == pytest.approx(degrees, abs=6)


def test_several_faces_none_and_twelve_megapixels():
    main, other = detect_faces(photo([(50, 100, 500), (1800, 1200, 900)], (4000, 3000)))
    assert np.allclose([main.x, main.y, other.x, other.y], [2250, 1630, 300, 340], atol=45)
    for empty in (
        np.zeros((300, 300), np.uint8),
        data.brick(),
        np.zeros((1, 1), np.uint8),
        np.zeros((2, 5000), np.uint8),
    ):
        assert detect_faces(empty) == []


def test_photos_from_training_to_annotated_copies(tmp_path):
    for index in range(3):
        write_image(
            tmp_path / f"data/astronaut/{index}.png", photo([(100 * index, 50, 300 + 20 * index)])
        )
    write_image(tmp_path / "data/astronaut/pair.png", photo([(50, 50, 300), (500, 50, 300)]))
    write_image(tmp_path / "data/astronaut/wall.png", data.brick())
    remarks = cli("train", tmp_path / "data", "-o", tmp_path / "model").stderr
    assert all(
        part in remarks
        for part in ("full photos", "pair.png: 2 faces", "No face was found in 1 image")
    )

    exif = Image.Exif()
    exif[0x0112] = 6
    write_image(
        tmp_path / "new/sideways.jpg", np.rot90(photo([(400, 200, 320), (20, 20, 200)])), exif=exif
    )
    write_image(tmp_path / "new/wall.png", data.brick())
    before = (tmp_path / "new/sideways.jpg").read_bytes()
    main, other, wall = cli_json(
        "predict", tmp_path / "model", tmp_path / "new", "--annotate", tmp_path / "new"
    )
    x, y, width, height = main["box"]
    assert (main["label"], other["label"]) == ("astronaut", "astronaut")
    assert np.allclose([x + width / 2, y + height / 2], [560, 352], atol=15)
    assert (wall["label"], wall["reason"], wall["candidates"]) == (None, "no face", [])
    assert (tmp_path / "new/sideways.jpg").read_bytes() == before
    drawn = np.asarray(Image.open(tmp_path / "new/sideways-2.jpg")).astype(int)
    assert drawn[y + height // 2, x + 1, 1] > drawn[y + height // 2, x + 1, 0] + 30  # a green edge


@pytest.mark.parametrize("name", ["faces", "lbph"])
def test_a_model_of_crops_answers_for_a_full_photo(name):
    crops = [HEAD[40 + shift : 152 + shift, 54:146] for shift in (-2, 0, 2)]
    others = [portrait(person, shape=(112, 92)) for person in range(3)]
    model = el.recipe(name, detect="auto").fit(crops + others, ["astronaut"] * 3 + list("abc"))
    (answer,) = el.identify(model, photo([(300, 100, 350)]))
    assert not model["detect"].detect_
    assert answer.label == "astronaut" and answer.box
    assert el.identify(model, crops[0])[0].box is None


@pytest.mark.parametrize(("n_people", "n_photos"), [(1, 1), (2, 1), (3, 4), (12, 1), (12, 4)])
def test_strangers_and_junk_are_not_named(n_people, n_photos):
    model = el.recipe("faces").fit(*people(range(n_people), range(n_photos)))
    assert [el.identify(model, portrait(p, 9))[0].label for p in range(n_people)] == [
        f"p{p}" for p in range(n_people)
    ]
    assert sum(el.identify(model, portrait(p))[0].label is not None for p in range(100, 160)) <= 2
    model["classify"].false_accept_rate = 0.99
    noise = np.random.default_rng(0).integers(0, 256, (56, 46), np.uint8)
    for junk, reason in (
        (noise, "noise"),
        (0 * noise + 9, "blank"),
        (portrait(0)[::4, ::4], "too small"),
    ):
        (answer,) = el.identify(model, junk)
        assert (answer.label, answer.reason) == (None, reason)
