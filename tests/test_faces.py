import numpy as np
import pytest
from photos import HEADS, couple, crop_of, photo, photo_of
from PIL import Image, ImageFilter
from skimage import data
from support import RECIPES, ROOT, cli, cli_json, people, portrait, write_image

import eigenlens as el

pytestmark = pytest.mark.slow

HEAD = HEADS["astronaut"]


def test_photos_from_training_to_annotated_copies(tmp_path):
    for index in range(3):
        write_image(
            tmp_path / f"data/astronaut/{index}.png", photo([(100 * index, 50, 300 + 20 * index)])
        )
    write_image(tmp_path / "data/astronaut/pair.png", photo([(50, 50, 300), (500, 50, 300)]))
    write_image(tmp_path / "data/astronaut/wall.png", data.brick())
    remarks = cli("train", tmp_path / "data", "-o", tmp_path / "model").stderr
    assert all(part in remarks for part in ("full photos", "No face was found in 1 image"))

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
    crops = [crop_of(person, take) for person in HEADS for take in range(3)]
    model = el.recipe(name, detect="auto").fit(crops, np.repeat(list(HEADS), 3))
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


def write_set(folder, picture):
    for person in HEADS:
        for take in range(3):
            write_image(folder / person / f"{take}.png", picture(person, take))
    return folder


def grey(colour, size):
    return np.asarray(Image.fromarray(colour).convert("L").resize(size))


def with_blurred_face(radius, size=(600, 800)):
    picture = Image.fromarray(photo([], size))
    picture.paste(Image.fromarray(HEAD).filter(ImageFilter.GaussianBlur(radius)), (200, 200))
    return np.asarray(picture)


@pytest.mark.parametrize("picture", [photo_of, crop_of])
@pytest.mark.parametrize("name", sorted(set(RECIPES) - {"texture"}))
def test_a_model_of_faces_answers_no_face_unless_told_not_to_look(name, picture, tmp_path):
    things = [
        grey(thing, size)
        for thing in (data.rocket(), data.brick())
        for size in ((92, 112), (600, 800))
    ]
    model, whole = (el.train(write_set(tmp_path, picture), name, detect=d) for d in (None, False))
    assert {el.identify(model, thing)[0].reason for thing in things} == {"no face"}
    assert all(el.identify(whole, thing)[0].candidates for thing in things)


@pytest.fixture(scope="module")
def unsure():
    """A portrait whose face is blurred until the detector is no longer sure of it."""
    portraits = (with_blurred_face(radius / 2) for radius in range(4, 40))
    picture = next(p for p in portraits if all(face.score < 0.95 for face in el.find_faces(p)))
    assert el.find_faces(picture)
    return picture


@pytest.mark.parametrize("name", ["auto", "lbph"])
def test_one_unsure_photo_leaves_detection_on(name, unsure, tmp_path):
    write_image(tmp_path / "first/1.png", unsure)
    model = el.train(tmp_path, name)
    el.add(model, "admiral", [photo_of("admiral", 0)])
    assert el.identify(model, photo([], (640, 480)))[0].reason == "no face"
    (other,) = el.identify(model, photo_of("astronaut", 0))  # in the admiral's place
    assert other.box and (name == "lbph" or other.label != "admiral")


def test_a_photo_whose_face_is_not_found_lets_no_background_in(tmp_path, notes):
    write_image(tmp_path / "first/1.png", photo([], (600, 800)))
    with pytest.raises(el.InputError, match="5 or more different good pictures"):
        el.train(tmp_path)
    assert "show no faces" in notes.text
    with pytest.raises(el.InputError, match="detect=False"):
        el.train(tmp_path, "faces")
    small = el.recipe("faces").fit([photo([], (120, 90))], ["first"])
    assert el.identify(small, photo([], (600, 450)))[0].reason == "no face"
    released = el.load(ROOT / "tests/models/format-1/lbph.eigenlens")
    for model in (el.train(tmp_path, "lbph"), small, released):
        with pytest.raises(el.InputError, match="would enrol the background"):
            el.add(model, "admiral", [photo_of("admiral", 0)])


@pytest.mark.parametrize("name", ["auto", "lbph"])
def test_a_set_with_only_some_faces_needs_to_be_told(name, tmp_path):
    for person in HEADS:
        for take in range(4):
            write_image(
                tmp_path / person / f"{take}.png",
                photo([(50, 50, 200)] * (not take), person=person),
            )
    with pytest.raises(el.InputError, match="detect=True learns the faces"):
        el.train(tmp_path, name)
    with pytest.raises(el.InputError, match="a face of 300 pixels"):
        el.train(tmp_path, name, settings={"detect.min_face": 300})
    assert len(el.train(tmp_path, name, detect=True)[-1].gallery_) == 2
    assert el.identify(el.train(tmp_path, name, detect=False), photo([]))[0].label


def test_a_model_of_crops_enrols_faces_and_never_rooms(unsure, tmp_path):
    model = el.train(write_set(tmp_path, crop_of), "faces")
    for faceless in (grey(data.rocket(), (600, 800)), with_blurred_face(40)):
        with pytest.raises(el.InputError, match="no face"):
            el.add(model, "new", [faceless])
    el.add(model, "new", [unsure])
    assert el.identify(model, unsure)[0].box.width < 150
    assert el.identify(model, photo([], (600, 800)))[0].reason == "no face"


def test_a_model_of_tiny_crops_answers_for_a_photo(tmp_path):
    model = el.train(write_set(tmp_path, lambda *who: grey(crop_of(*who), (16, 19))), "lbph")
    assert el.identify(model, photo_of("admiral", 0))[0].box


@pytest.mark.parametrize("name", ["auto", "lbph"])
@pytest.mark.parametrize(("width", "share"), [(560, 29), (640, 29), (2900, 29), (3200, 100)])
def test_small_faces_are_learned_and_not_their_scenes(width, share, name, tmp_path):
    def scene(person, take):
        return photo([(50 + 20 * take, 50, 2 * width // share)], (width, 3 * width // 4), person)

    model = el.train(write_set(tmp_path, scene), name)
    assert el.identify(model, photo([], (width, 3 * width // 4)))[0].reason == "no face"
    assert [el.identify(model, scene(p, 5))[0].candidates[0].label for p in HEADS] == list(HEADS)


def test_min_face_applies_wherever_faces_are_looked_for(tmp_path):
    folder, model = write_set(tmp_path / "data", photo_of), tmp_path / "model"
    tiny = write_image(
        tmp_path / "tiny/admiral/1.png", photo([(50, 50, 32)], (300, 200), "admiral")
    )
    cli("train", folder, "-o", model, "--recipe", "lbph")
    for extra, status in (([], 1), (["--min-face", 14], 0)):
        assert ("box" in cli_json("predict", model, tiny, *extra)[0]) == bool(extra)
        (result,) = cli_json("evaluate", folder, "--test", tiny.parents[1], *extra)
        assert result["n_no_face"] == status
        cli(
            "features",
            tiny.parents[1],
            "-o",
            tmp_path / "f.npz",
            "--model",
            model,
            *extra,
            status=status,
        )
        cli("add", model, "small", tiny, *extra, status=status)
    assert el.load(model)["detect"].min_face is None
    cli("train", folder, "-o", model, "--min-face", 14)
    assert "box" in cli_json("predict", model, tiny)[0]
    cli("train", folder, "-o", model, "--no-detect", "--recipe", "lbph")
    assert (
        "does not look for faces" in cli("predict", model, tiny, "--min-face", 14, status=2).stderr
    )


def test_the_cascade_is_gone():
    with pytest.raises(el.SettingError, match="left out for ours"):
        el.FaceCrop(detector="cascade").fit([HEAD])


@pytest.mark.parametrize(("n_scenes", "is_trusted"), [(4, True), (100, False)])
def test_a_large_set_of_crops_is_learned_on_trust(n_scenes, is_trusted, notes):
    crops = [crop_of(name, take) for take in range(260) for name in HEADS]
    scene = photo([], (92, 112))
    for index in np.linspace(0, 519, n_scenes).astype(int):
        crops[index] = scene
    model = el.recipe("lbp-pca-svm", detect="auto").fit(crops, [*HEADS] * 260)
    assert model.n_train_ == 520 - n_scenes * (not is_trusted)
    assert el.identify(model, scene)[0].reason == "no face"  # an answer is always checked


@pytest.mark.parametrize("recipe", ["faces", "attribute"])
def test_the_box_in_a_label_file_says_which_face_is_meant(recipe, tmp_path, notes):
    rows = ["path,label,x,y,width,height", "0.png,nobody,5,5,40,40"]
    for take in range(3):
        write_image(tmp_path / f"{take}.png", couple(take))
        faces = zip(el.find_faces(couple(take)), ["astronaut", "admiral"], strict=True)
        rows += [",".join(map(str, [f"{take}.png", name, *face.box])) for face, name in faces]
    (listing := tmp_path / "labels.csv").write_text("\n".join(rows))
    model = el.train(listing, recipe)
    assert list(model.predict([photo_of(name, 7) for name in HEADS])) == list(HEADS)
    assert "nobody" not in model.classes_ and "at the listed box" in notes.text
    listing.write_text("\n".join(rows[:1] + rows[2:]))
    assert el.evaluate_model(model, listing).accuracy.value == 1
    (result,) = el.evaluate(listing, recipe, split=el.Split(count=3))
    assert result.accuracy.value == 1 and not result.breakdowns()
    with pytest.raises(el.InputError, match="different labels, which all mean the whole"):
        el.train(listing, "lbph", detect=False)
