"""What the functions take, and how they say what is wrong with it."""

import io
import re

import numpy as np
import pytest
from photos import HEADS, crop_of, photo_of
from PIL import Image
from support import ROOT, cli, portrait, write_image

import eigenlens as el


def jpeg(image):
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=95)
    return file.getvalue()


@pytest.mark.parametrize("kind", [list, np.array])
@pytest.mark.parametrize("values", [range(6), [10, 9, 8, 7, 0, -1], [True, False] * 3], ids=str)
def test_labels_keep_their_type(kind, values, folders, tmp_path):
    def numbered(folder):
        paths = sorted(folder.glob("*/*.png"))
        return el.Dataset(paths, kind([values[int(path.parent.name[1])] for path in paths]))

    data, test = numbered(folders / "train"), numbered(folders / "test")
    el.save(el.train(data, "lbph"), tmp_path / "model")
    model = el.load(tmp_path / "model")
    label = el.identify(model, portrait(1, 9))[0].label
    assert label == values[1] and type(label) is type(values[1])
    results = el.evaluate(data, ["lbph"], split=el.Split(count=2), strangers=folders / "strangers")
    results += [*el.evaluate(data, ["lbph"], test=test), el.evaluate_model(model, test)]
    assert [result.accuracy.value for result in results[1:]] == [1, 1]
    assert results[0].right.tolist() == (results[0].trials["guess"] == results[0].truth).tolist()
    for result in results:
        assert result.right.any() and set(result.by("label")) == set(values)
        el.write_report([result], tmp_path / "report.html")
    assert el.add(model, values[1], [portrait(1, 20)]) == 1
    assert el.remove(model, values[1]) > 4


def test_numbers_meet_the_same_numbers_as_text(folders):
    data = el.read_dataset(folders / "train", label_pattern=r"\d")
    numbers = el.Dataset(data.paths, [int(label) for label in data.labels])
    for trained, tested in (data, numbers), (numbers, data):
        assert el.evaluate_model(el.train(trained, "lbph"), tested).accuracy.value == 1
        assert el.evaluate(trained, ["lbph"], test=tested)[0].accuracy.value == 1


@pytest.mark.parametrize("name", ["faces", "2dpca", "auto"])
def test_fit_remembers_paths(name, tmp_path):
    paths = [write_image(tmp_path / f"{p}/{t}.png", crop_of(p, t)) for p in HEADS for t in (0, 1)]
    model = el.recipe(name).fit(paths, [path.parent.name for path in paths])
    assert el.identify(model, paths[3])[0].candidates[0].photo.endswith("admiral/1.png")
    assert el.remove(model, "admiral", paths[3]) == 1


@pytest.mark.slow
def test_bytes_are_a_picture():
    photos = [jpeg(photo_of(person, 0)) for person in HEADS]
    model, probe = el.recipe("faces").fit(photos, list(HEADS)), jpeg(photo_of("admiral", 1))
    assert el.identify(model, probe)[0].label == model.predict([probe])[0] == "admiral"
    assert el.verify(probe, bytearray(photos[1])) and len(el.find_faces(probe)) == 1
    assert el.add(model, "admiral", probe) == 1 and el.read_image(probe).shape == (480, 640)


@pytest.mark.slow
def test_arrays_are_sorted(tmp_path):
    pile = [photo_of(person, take) for person in HEADS for take in range(3)]
    for given in pile, np.array(pile), map(jpeg, pile):
        faces = el.sort_faces(given)
        assert [face.path for face in faces] == [f"image {index}" for index in range(6)]
        assert [face.group for face in faces] == ["person-1"] * 3 + ["person-2"] * 3
    with pytest.raises(el.MissingFileError, match="image 0"):
        el.write_albums(faces, tmp_path / "albums")
    assert not (tmp_path / "albums").exists()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["faces", "lbph"])
def test_a_face_stands_for_its_photo(name):
    pictures = [photo_of(person, take) for person in HEADS for take in range(3)]
    model = el.recipe(name, detect=True).fit(pictures, np.repeat(list(HEADS), 3))
    pair = np.hstack([np.pad(head, 60, constant_values=90) for head in HEADS.values()])
    for face, expected in zip(el.find_faces(pair), el.identify(model, pair), strict=True):
        (answer,) = el.identify(model, face)
        assert (answer.label, answer.box) == (expected.label, face.box)
        assert el.verify(face, photo_of(answer.label, 5)).boxes[0] == face.box
        assert el.verify(photo_of(answer.label, 5), face)
    assert not el.verify(*el.find_faces(pair))


def test_each_cause_has_its_class(model_file, folders, tmp_path):
    (cut := tmp_path / "cut.jpg").write_bytes(jpeg(portrait(0))[:700])
    (broken := tmp_path / "broken").write_bytes(model_file.read_bytes()[:9000])
    model, good = el.load(model_file), folders / "test/p0/8.png"
    for file, kind in (tmp_path / "gone.jpg", el.MissingFileError), (cut, el.DamagedFileError):
        for job in (
            el.read_image,
            el.find_faces,
            lambda file: el.identify(model, file),
            lambda file: model.predict([file]),
            lambda file: el.add(model, "p0", file),
            lambda file: el.train(el.Dataset([good, file], ["a", "b"]), "lbph"),
        ):
            with pytest.raises(kind, match=file.name):
                job(file)
    for file, kind in (tmp_path / "gone", el.MissingFileError), (cut, el.ModelFileError):
        with pytest.raises(kind, match=file.name):
            el.load(file)
    with pytest.raises(el.ModelFileError, match="damaged"):
        el.load(broken)
    faces = el.recipe("faces").fit([photo_of("admiral", 0)], ["admiral"])
    for job in (
        lambda: el.verify(good, good),
        lambda: el.add(faces, "p0", good),
        lambda: el.train(folders / "train", "faces", detect=True),
    ):
        with pytest.raises(el.NoFaceError):
            job()


def test_python_is_told_of_arguments_and_a_shell_of_flags(folders, tmp_path):
    with pytest.raises(el.InputError, match=r"`min_face` looks .* detect=False uses"):
        el.train(folders / "train", "faces", detect=True)
    said = cli(
        "train", folders / "train", "-o", tmp_path / "m", "--recipe=faces", "--detect", status=1
    )
    assert re.search(r"--min-face looks .* --no-detect uses", said.stderr)
    for file in set((ROOT / "src").rglob("*.py")) - set((ROOT / "src").rglob("cli/*.py")):
        assert not re.search(r"[ '\"]--[a-z]", re.sub(r"``.*?``", "", file.read_text())), file


@pytest.mark.slow
def test_a_face_is_refused_where_it_would_be_framed_unlike_its_photo():
    photos = [photo_of(person, take) for person in HEADS for take in range(3)]
    faces, labels = [el.find_faces(photo)[0] for photo in photos], np.repeat(list(HEADS), 3)
    crops = [crop_of(person, take) for person in HEADS for take in range(3)]
    for detect in False, "auto":
        with pytest.raises(el.InputError, match="Give the photo itself"):
            el.identify(el.recipe("lbph", detect=detect).fit(crops, labels), faces[0])
    model = el.recipe("lbph", detect="auto").fit(faces, labels)
    assert model["detect"].detect_ and model.predict(photos).tolist() == labels.tolist()


def test_pictures_may_come_from_a_generator():
    images = [portrait(0), portrait(1)]
    model = el.recipe("lbph").fit(iter(images), ["a", "b"])
    assert model.predict(dict(enumerate(images)).values()).tolist() == ["a", "b"]


def test_labels_that_no_number_can_hold():
    import pandas as pd

    images = [portrait(0), portrait(1)]
    assert el.Dataset(["a", "b"], [1, 2**63]).labels.tolist() == ["1", str(2**63)]
    with pytest.raises(el.InputError, match="too many digits"):
        el.recipe("lbph").fit(images, np.array([1, 2**63], np.uint64))
    with pytest.raises(el.InputError, match="18 digits"):
        el.add(el.recipe("lbph").fit(images, [0, 1]), "9" * 20, [portrait(2)])
    with pytest.raises(el.InputError, match="position 0 is missing"):
        el.Dataset(["a", "b"], pd.Series([None, 1], dtype="Int64"))
    with pytest.raises(el.InputError, match="expected paths"):
        el.read_dataset(pd.DataFrame({"path": list(map(jpeg, images)), "label": ["a", "b"]}))


@pytest.mark.slow
def test_sorted_faces_have_the_models_own_labels():
    model = el.recipe("faces").fit([photo_of(person, 0) for person in HEADS], [7, 8])
    (face,) = el.sort_faces([photo_of(next(iter(HEADS)), 1)], model)
    assert (face.label, face.group) == (7, "7")
