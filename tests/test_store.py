import contextlib
import hashlib
import json
import os
import pickle
import stat

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from photos import photo_of
from safetensors import safe_open
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from support import RECIPES, ROOT, people, portrait, write_image

import eigenlens as el
from eigenlens._files import without_roots
from eigenlens._weights import WEIGHTS
from eigenlens.store._file import FORMAT_VERSION, checksum
from eigenlens.store._steps import STEP_NAMES


def read_parts(path):
    with safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["eigenlens"]), safetensors.numpy.load_file(path)


def write_parts(path, header, arrays):
    """With a true checksum, so that the checks behind it are reached."""
    header["checksum"] = checksum(
        {k: header[k] for k in header if k in ("about", "fitted", "model", "weights")}, arrays
    )
    path.write_bytes(safetensors.numpy.save(arrays, {"eigenlens": json.dumps(header)}))


@pytest.mark.parametrize(
    "labels",
    [["007", "é", "<b>"], [3, -1, 2**40], [True, False, True], np.array(list("abc"), object)],
)
def test_labels_keep_their_type(labels, tmp_path):
    model = el.NearestNeighbor().fit(np.eye(3), labels)
    el.save(model, tmp_path / "model")
    answers = el.load(tmp_path / "model").predict(np.eye(3))
    assert (answers.tolist(), answers.dtype) == (list(labels), model.classes_.dtype)


def test_masks_and_nested_settings_are_kept(tmp_path):
    step = el.LBPHistogram(grid=[(1, 1), (2, 3)], radius=[np.int64(1), 2.5], mask=portrait(0) > 128)
    el.save(step, tmp_path / "model")
    assert np.array_equal(
        el.load(tmp_path / "model").transform(people()[0]), step.transform(people()[0])
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "step",
    [
        el.PCA(),
        el.KernelPCA(n_landmarks=9),
        el.LDA(),
        el.LinearSVM(),
        el.KernelRidge(n_landmarks=9),
        el.EmbeddingGallery(),
    ],
    ids=str,
)
def test_column_names_are_kept(step, tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=["a", "é", "c"])
    model = make_pipeline(step, *[el.NearestNeighbor()] * hasattr(step, "transform"))
    el.save(model.fit(table, table["a"] > 0), tmp_path / "model")
    loaded = el.load(tmp_path / "model")
    assert np.array_equal(loaded.predict(table), model.predict(table))
    with pytest.raises(ValueError, match="same order"):
        loaded.predict(table[["c", "é", "a"]])


def test_only_the_owner_can_read_and_the_bytes_repeat(model_file, tmp_path):
    assert stat.S_IMODE(model_file.stat().st_mode) == 0o600
    el.save(el.load(model_file), tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == model_file.read_bytes()


def test_a_failed_save_leaves_the_old_model_and_nothing_else(model_file, monkeypatch):
    before = model_file.read_bytes()

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(el.InputError, match="No space"):
        el.save(el.Equalize(), model_file)
    assert model_file.read_bytes() == before
    assert [f for f in model_file.parent.iterdir() if f.suffix != ".lock"] == [model_file]


def test_what_cannot_be_saved(tmp_path):
    (tmp_path / "labels.csv").write_text("path,label")
    for model, name, message in (
        (el.recipe("2dpca"), "model", "not fitted"),
        (make_pipeline(SVC()), "model", "SVC is not one"),
        (el.Equalize(), "labels.csv", "left alone"),
        (el.Equalize(), "absent/model", "folder does not exist"),
    ):
        with pytest.raises(el.InputError, match=message):
            el.save(model, tmp_path / name)


def test_cut_foreign_and_newer_files(model_file):
    whole, (header, arrays) = model_file.read_bytes(), read_parts(model_file)
    newer = safetensors.numpy.save(
        arrays, {"eigenlens": json.dumps(header | {"format_version": FORMAT_VERSION + 1})}
    )
    for content, message in (
        (b"", "is empty"),
        (whole[:200], "cut short"),
        (whole[:-1], "cut short"),
        (whole[:-9] + b"\1" * 9, "checksum"),
        (pickle.dumps([1]), "not an eigenlens model"),
        (safetensors.numpy.save(arrays), "not an eigenlens model"),
        (newer, "newer eigenlens"),
    ):
        model_file.write_bytes(content)
        with pytest.raises(el.InputError, match=rf"people\.eigenlens: .*{message}"):
            el.load(model_file)


def test_changed_bytes_never_change_an_answer(tmp_path):
    rng, file, (images, labels) = (
        np.random.default_rng(0),
        tmp_path / "model",
        people(range(2), [0]),
    )
    el.save(el.recipe("2dpca").fit(images[:, :6, :6], labels), file)
    whole, expected, refused = file.read_bytes(), el.load(file).decision_function(images), 0
    for _ in range(1500):
        data = bytearray(whole)
        data[rng.integers(len(data))] ^= 1 << rng.integers(8)
        file.write_bytes(data)
        try:
            assert np.array_equal(el.load(file).decision_function(images), expected)
        except el.InputError:
            refused += 1
    assert refused > 1400


def _places(node):
    for key in (
        node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    ):
        yield node, key
        yield from _places(node[key])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", RECIPES)
def test_rewritten_models_give_an_answer_or_a_clear_error(name, tmp_path):
    rng, file = np.random.default_rng(0), tmp_path / "model"
    el.save(el.recipe(name, detect="auto").fit(*people(range(3), range(2))), file)
    header, arrays = read_parts(file)
    values = [
        None,
        True,
        -1,
        0,
        1,
        3,
        10**12,
        1e308,
        0.5,
        "os.system",
        "PCA",
        [],
        {},
        [1, 2],
        {"tuple": [9, 10**6]},
    ]
    refused = 0
    for _ in range(150):
        changed, tensors = json.loads(json.dumps(header)), dict(arrays)
        if rng.random() < 0.7:
            places = list(_places(changed["model"]))
            node, key = places[rng.integers(len(places))]
            node[key] = [*values, {"array": str(rng.choice(list(arrays)))}][
                rng.integers(len(values) + 1)
            ]
        else:
            key = rng.choice(list(arrays))
            array = arrays[key]
            tensors[key] = np.array(
                [array[1:], array[..., 1:], array.ravel(), array.astype("i4"), -array][
                    rng.integers(5)
                ],
                order="C",
            )
        write_parts(file, changed, tensors)
        refused += 1
        with contextlib.suppress(el.InputError):
            assert el.identify(el.load(file), portrait(0, 7))[0].to_json()
            refused -= 1
    assert refused > 75


@pytest.mark.parametrize(
    "file",
    sorted((ROOT / "tests/models").glob("format-?/*.eigenlens")),
    ids=lambda f: f"{f.parent.name}-{f.stem}",
)
def test_models_of_every_format_still_answer_alike(file):
    expected = json.loads((file.parent / "scores.json").read_text())[file.stem]
    probes = [el.read_image(path) for path in sorted(file.parent.glob("*.png"))]
    assert np.allclose(el.load(file).decision_function(probes), expected, 5e-3, 5e-3)


@pytest.mark.parametrize(
    "file",
    sorted((ROOT / "tests/models").glob("*-faces/*.eigenlens")),
    ids=lambda f: f"{f.parent.name}-{f.stem}",
)
def test_models_of_every_format_still_find_and_name_faces(file):
    for person, then in json.loads((file.parent / "answers.json").read_text())[file.stem].items():
        (answer,) = el.identify(el.load(file), photo_of(person, 9))
        assert answer.label == then["label"] == person
        boxes = np.array([answer.box, then["box"]])
        assert np.allclose(*(boxes[:, :2] + boxes[:, 2:] / 2), atol=12)


def test_a_file_names_its_weights_and_needs_them(tmp_path):
    file = tmp_path / "model"
    el.save(el.recipe("faces").fit([photo_of("admiral", 0)], ["admiral"]), file)
    header, arrays = read_parts(file)
    shipped = {f.stem: hashlib.sha256(f.read_bytes()).hexdigest() for f in WEIGHTS.glob("*.safe*")}
    assert header["weights"] == {
        k: v for k, v in shipped.items() if not k.startswith(("descriptor", "gender"))
    }
    for change, cause in (
        ({"embedding-1": "0" * 64}, "other weights"),
        ({"embedding-9": "0" * 64}, "lacks. Upgrade"),
        ({"../weights/scan-1": shipped["scan-1"]}, "lacks"),
    ):
        write_parts(file, header | {"weights": header["weights"] | change}, arrays)
        with pytest.raises(el.InputError, match=cause):
            el.load(file)


def test_a_file_holds_no_absolute_path(folders, tmp_path, notes):
    file, model = tmp_path / "model", el.train(folders / "train", "lbph")
    twins = [write_image(tmp_path / f"{n}/a/b/1.png", portrait(7, n)) for n in range(2)]
    for twin in twins:
        el.add(model, "new", [twin])
    assert model[-1].sources_[0] == "train/p0/0.png"
    assert model[-1].sources_[-2:] == ["a/b/1.png", "1/a/b/1.png"]
    model[-1].sources_[1] = r"C:\Users\me\people\p0\1.png"  # as format 1 may hold
    el.save(model, file)
    assert not any(part.encode() in file.read_bytes() for part in (tmp_path.parent.name, "Users"))
    el.evaluate_model(loaded := el.load(file), folders / "test")
    assert "flatter" not in notes.text
    el.evaluate_model(loaded, folders / "train")
    assert "flatter the result: 24 test images" in notes.text
    assert el.remove(loaded, "new", [twins[1]]) == 1 and loaded[-1].sources_[-1] == "a/b/1.png"


@pytest.mark.parametrize("seed", range(5))
def test_shortened_paths_stay_distinct(seed):
    rng = np.random.default_rng(seed)
    paths = {
        rng.choice(["/", "", f"{os.path.expanduser('~')}/"]) + "/".join(rng.choice(["a", "b"], n))  # noqa: PTH111
        for n in rng.integers(1, 6, 60)
    }
    short = without_roots(list(paths))
    assert len(set(short)) == len(paths) and not any(name.startswith("/") for name in short)
    assert without_roots(short) == short


def test_a_shortened_path_never_stands_for_another_file(folders, tmp_path, monkeypatch, notes):
    file, model = tmp_path / "model", el.train(folders / "train", "lbph")
    first, second = (write_image(tmp_path / f"{n}/a/new/1.png", portrait(7, n)) for n in range(2))
    el.add(model, "new", [first])
    el.save(model, file)
    monkeypatch.chdir(tmp_path / "1")
    el.evaluate_model(model := el.load(file), "a")
    assert "flatter" not in notes.text
    el.add(model, "new", [second])
    assert el.remove(model, "new", ["a/new/1.png"]) == 1
    for gone in (second, "a/new/1.png", "/elsewhere/a/new/1.png"):
        with pytest.raises(el.InputError, match="is not a photo"):
            el.remove(model, "new", [gone])
    assert el.remove(model, "new", [first]) == 1


def test_every_step_that_learns_says_what_it_keeps():
    page = (ROOT / "docs/reference/model-file.md").read_text()
    for step in (getattr(el, name) for name in STEP_NAMES):
        assert bool(step.keeps) == (
            step.learns
            and step
            not in (el.FaceCrop, el.Resize, el.Rescale, el.HarshLight, el.TextureDescriptor)
        ), step
        assert f"`{step.__name__}`" in page or not step.learns


def test_removal_points_out_a_step_that_learned(notes):
    model = make_pipeline(el.PCA(), el.NearestNeighbor()).fit(*people(range(2)))
    el.remove(model, "p0")
    assert "'pca' was learned" in notes.text
    assert "traces of removed people" in el.summarize(model)["contents"]
