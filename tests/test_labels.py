"""Folders, file names and label files."""

import contextlib
import os
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import COMMAND, cli, cli_json, portrait, write_image, write_people

import eigenlens as el

FACE = portrait(1, 7)


def test_a_folder_with_strays(tmp_path, notes):
    for name in ("007/2.png", "007/10.png", "007/trip/1.png", "Zoe\u0308/a.png", "loose.png"):
        write_image(tmp_path / name, FACE)
    for name in (".DS_Store", "007/Thumbs.db", "007/._2.png", "007/README", "007/notes.docx"):
        (tmp_path / name).write_bytes(b"\0\5\x16\7")
    (tmp_path / "empty").mkdir()
    (tmp_path / "007/loop").symlink_to(tmp_path)
    data = el.read_dataset(tmp_path)
    assert data.labels.tolist() == ["007"] * 3 + ["Zo\u00eb"]
    assert [path[-6:] for path in data.paths[:2]] == ["/2.png", "10.png"]
    assert all(
        part in notes.text for part in ("6 stray files", "loose.png", "1 folder without images")
    )


def test_the_parent_of_a_split_is_not_taken_for_labels(folders):
    with pytest.raises(el.InputError, match="part of a split"):
        el.read_dataset(folders)


CLEAN = "path,label,age\na/1.png,007,3\nb/2 x.png,é b,\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t").replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").replace("é b", "e\u0301\xa0b "),
        "\ufeff" + CLEAN.replace("/", "\\"),
        "My photos, 2024\n\n" + CLEAN.replace("\n", ",,\n,,,,\n"),
        "sep=;\n" + CLEAN.replace(",", " ; "),
        'AGE,Label,File Name\n3,"007", "a/1.png"\n,é b,b/2 x.png',
    ],
)
def test_label_files_as_spreadsheets_save_them(text, tmp_path):
    (tmp_path / "labels.csv").write_bytes(text.encode())
    data = el.read_dataset(tmp_path / "labels.csv")
    assert data.paths.tolist() == [str(tmp_path / "a/1.png"), str(tmp_path / "b/2 x.png")]
    assert (data.labels.tolist(), data.column("Age").tolist()) == (["007", "é b"], ["3", ""])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"one,two\n1,2\n", "no header.*'one', 'two'"),
        (b"My list\nfile,age,gender\na.png,3,f\n", "`label`.*'file', 'age', 'gender'"),
        (b"a.png;3;f\n", "3 columns and no header"),
        (b"a.png 1 -1 1\n", "4 columns and no header"),
        (b"a.png;x\nb.png\n", "line 2: the label is empty"),
        (b"", "no header"),
        (b"a.png\nb.png;1\n", "no header"),
        (b"path,label\n", "no images"),
        (b"path,label\na.png,\n", "line 2: the label is empty"),
        (b"path,label\na.png,Doe, Jo\n", "line 2: has more cells"),
        (b'path,label\na.png,"x\nb.png,y\n', "quote"),
        (b'path,label,note\na.png,x,"open\nb.png,y,\n', "quote"),
        (b"path,label\na.png,x\na.png,y\n", "both 'x' and 'y'"),
        (b"file,image,label\na,b,c\n", "could be the path column"),
        (CLEAN.encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_ambiguous_label_files(content, message, tmp_path):
    (tmp_path / "labels.csv").write_bytes(content)
    with pytest.raises(el.InputError, match=rf"labels\.csv.*{message}"):
        el.read_dataset(tmp_path / "labels.csv")


def test_mutated_label_files_give_a_result_or_a_clear_error(tmp_path):
    rng, file, read = np.random.default_rng(0), tmp_path / "labels.csv", 0
    for _ in range(1500):
        data = bytearray(CLEAN.encode())
        for at in rng.integers(0, len(data), rng.integers(1, 4)):
            data[at : at + rng.integers(3)] = bytes(
                rng.choice(list(b',;\t"\n\r\0\\ \xffa'), rng.integers(3)).tolist()
            )
        file.write_bytes(data)
        with contextlib.suppress(el.InputError):
            assert all(el.read_dataset(file).labels)
            read += 1
    assert 100 < read < 1400


def write_all(folder, names):
    for name in names:
        write_image(folder / name, FACE)
    return folder


@pytest.mark.parametrize(
    "name",
    ["#recycle", "#snapshot", "@Recycle", "@Recently-Snapshot", "$RECYCLE.BIN", "$Recycle.Bin"],
)
def test_a_drives_own_folders_are_nobody(name, tmp_path, notes):
    write_all(
        tmp_path, ["ann/1.png", "bo/1.png", f"{name}/ann/2.png", f"bo/{name}/3.png", "@cy/1.png"]
    )
    assert el.read_dataset(tmp_path).labels.tolist() == ["@cy", "ann", "bo"]
    assert "2 system folders" in notes.text and name in notes.text


@pytest.mark.parametrize(
    ("folders", "meant"),
    [
        ("people/ann people/bo", "people"),
        ("people/ann", "people"),
        ("zip/people/ann zip/people/bo", "zip/people"),
        ("training_set/ann test_set/ann", "training_set"),
        ("seg_test/ann seg_train/ann seg_pred", "seg_train"),
        ("TrainData/ann Val/ann", "TrainData"),
        ("zip/test/ann zip/train/ann", "zip/train"),
        ("train test", "train"),
        ("people", "people"),
        ("family family/ann family/bo", "family"),
        ("train_cropped/ann test_cropped/ann", "train_cropped"),
        ("gallery/ann probe/ann", "gallery"),
        ("train_augmented/ann test/ann", "train_augmented"),
        ("train/ann train/bo holdout/ann", "train"),
        ("train/ann train/bo test", "train"),
        ("train/ann train/bo", "train"),
    ],
)
def test_the_folder_that_was_meant_is_named(folders, meant, tmp_path):
    write_all(tmp_path, [f"{folder}/1.png" for folder in folders.split()])
    with pytest.raises(el.InputError) as caught:
        el.read_dataset(tmp_path)
    assert str(caught.value).splitlines()[0].endswith(f": {tmp_path / meant}")


@pytest.mark.parametrize(
    "folders",
    [
        "Val/2019 bo/2020",
        "train car",
        "Kapil_Dev/a bo/a",
        "freight_train/web car/web",
        "bullet_train blood_test",
        "ann ann/trip",
        "bus/day bus/night car/day car/night train/day train/night",
        "control/day test/day",
        "train test_tube",
        "trainers/front valise/front boots/front",
        "Gallery/day Valley/day",
        "Val Dev",
    ],
)
def test_labels_that_only_resemble_a_wrong_level(folders, tmp_path):
    write_all(tmp_path, [f"{folder}/1.png" for folder in folders.split()])
    assert set(el.read_dataset(tmp_path).labels) == {f.split("/")[0] for f in folders.split()}


@pytest.mark.parametrize(
    "folders",
    ["train/a train/b extra/a", "test/a val/a", "train/a train/b public_test", "train/a unlabeled"],
)
def test_other_parts_of_a_split_are_no_labels(folders, tmp_path):
    write_all(tmp_path, [f"{folder}/1.png" for folder in folders.split()])
    with pytest.raises(el.InputError, match="a part of a split"):
        el.read_dataset(tmp_path)


def test_links_that_lead_in_a_circle(tmp_path):
    people = write_people(tmp_path / "people", range(2), range(5))
    for name in ("loop", "p0/loop", "p0/loop.png"):
        (people / name).symlink_to(people / name)
    train = "train", people, "--recipe", "lbph", "-o", tmp_path / "m"
    assert "loop.png" in cli(*train, status=1).stderr
    cli(*train, "--skip-bad")
    assert cli_json("evaluate", people, "--recipe", "lbph", "--skip-bad")[0]["accuracy"] == 1
    rows = cli_json("predict", tmp_path / "m", people, status=1)
    assert len(rows) == 11 and sum("error" in row for row in rows) == 1


def test_a_dataset_of_lists(folders):
    paths = sorted(folders.glob("train/p[01]/*"))
    data = el.Dataset(paths, [path.parent.name for path in paths], {"Take": [*range(4)] * 2})
    assert el.train(data, "lbph").classes_.tolist() == ["p0", "p1"]
    (result,) = el.evaluate(data, "lbph", split=el.Split(count=2), by="take")
    assert result.n_test == 8 and result.columns == ["take"]
    assert el.read_dataset(data, label="take").labels[-1] == "3"
    with pytest.raises(el.InputError, match="labels for 8 paths, got 1"):
        el.Dataset(paths, "abcdefgh")


@pytest.mark.parametrize("kind", [str, lambda path: path])
def test_one_path_is_never_taken_for_its_characters(kind, folders, model_file):
    path, model = kind(folders / "test/p1/8.png"), el.load(model_file)
    assert [answer.label for answer in el.predict_files(model, path)] == ["p1"]
    assert el.read_images(path, 8).shape == (1, 8, 8)
    assert el.add(model, "p1", path, names="new") == el.remove(model, "p1", "new") == 1
    assert len(el.Dataset(path, "p1")) == 1
    with pytest.raises(el.InputError, match="Put it in a list"):
        model.predict(path)


@pytest.mark.parametrize(
    "text",
    [
        "a/1.png;0\nb/2 x.png;Jo Doe\n",
        "a/1.png,0\r\n\r\nb/2 x.png,Jo Doe",
        "# my photos\na\\1.png\t0\nb/2 x.png\tJo Doe\n",
        "sep=;\nBild;Wer\na/1.png;0\nb/2 x.png;Jo Doe\n",
        "a/1.png 0\nb/2 x.png   Jo Doe\n",
        'path label\na/1.png 0\n"b/2 x.png" "Jo Doe"\n',
        "0;a/1.png\nJo Doe;b/2 x.png\n",
    ],
)
def test_lists_without_a_header(text, tmp_path):
    (tmp_path / "at.txt").write_bytes(text.encode())
    data = el.read_dataset(tmp_path / "at.txt")
    assert data.paths.tolist() == [str(tmp_path / "a/1.png"), str(tmp_path / "b/2 x.png")]
    assert data.labels.tolist() == ["0", "Jo Doe"]


def test_a_chosen_column(folders, tmp_path):
    rows = [f"{p},{p.stem},{p.parent.name},x" for p in sorted(folders.glob("train/p[01]/*"))]
    (file := tmp_path / "labels.csv").write_text("\n".join(["file,age,Who Is,label", *rows]))
    data = el.read_dataset(file, label="who is")
    assert set(data.labels) == {"p0", "p1"} and list(data.columns) == ["age", "other label"]
    options = "--recipe", "lbph", "--label", "Who Is"
    assert "2 labels" in cli("train", file, "-o", tmp_path / "m", *options).stdout
    assert "8 images" in cli("features", file, "-o", tmp_path / "f.npz", *options).stdout
    assert cli_json("evaluate", folders / "test", "--test", file, *options)[0]["accuracy"] == 1
    assert "'file', 'age', 'Who Is'" in cli("evaluate", file, "--label", "sex", status=1).stderr
    assert "is a folder" in cli("evaluate", folders / "train", *options, status=2).stderr


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (
            ["Ann Lee.jpg", "Dr. Bo (face 2).PNG", "Zoe\u0308.png"],
            ["Ann Lee", "Dr. Bo", "Zo\u00eb"],
        ),
        (["ann.jpg", "ann.png", "R2D2.png"], ["R2D2", "ann", "ann"]),
        (["रमा.png", "राम.png"], ["रमा", "राम"]),
        (["s1.png", "s2.png"], ["s1", "s2"]),
    ],
)
def test_one_photo_a_person(names, labels, tmp_path, notes):
    assert el.read_dataset(write_all(tmp_path, names)).labels.tolist() == labels
    assert "name is its label" in notes.text


@pytest.mark.parametrize(
    "name",
    ["ann.12.jpg", "ann (2).jpg", "Ann - Copy.jpg", "25_1_0_2017.jpg", "IMG_0001.jpg", "3.png"],
)
def test_counters_and_cameras_names_are_no_people(name, tmp_path):
    with pytest.raises(el.InputError, match=r"label_pattern='\.\+'") as caught:
        el.read_dataset(write_all(tmp_path, ["ann.jpg", "bo.jpg", name]))
    assert "--label-pattern '.+'" in cli("evaluate", tmp_path, status=1).stderr
    assert name in str(caught.value) and "bo.jpg" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "pattern", "label"),
    [
        ("ann.12.jpg", "[^.]+", "ann"),
        ("ann.12.jpg", r"(.+)\.\d+\.jpg", "ann"),
        ("trip/Jo_Doe_0001.jpg", r"(.+)_\d+$", "Jo_Doe"),
        ("25_1_0_2017.jpg", r"^\d+_(\d)", "1"),
        ("25_1_0_2017.jpg", r"(\d+)_\d_(?P<label>\d)", "0"),
    ],
)
def test_labels_by_a_pattern(name, pattern, label, tmp_path):
    data = el.read_dataset(write_all(tmp_path, [name]), label_pattern=pattern)
    assert data.labels.tolist() == [label]


def test_a_pattern_on_the_command_line(tmp_path):
    for person, take in np.ndindex(2, 4):
        write_image(tmp_path / f"flat/{take}_{person}_2017.png", portrait(person, take))
    flat = tmp_path / "flat", "--recipe", "lbph", "--label-pattern"
    pattern = r"(?P<take>\d)_(?P<who>\d)", "--label", "who"
    assert "2 labels" in cli("train", *flat, *pattern, "-o", tmp_path / "m").stdout
    assert "8 images" in cli("features", *flat, *pattern, "-o", tmp_path / "f.npz").stdout
    assert (
        cli_json("evaluate", *flat, *pattern, "--group", "take", "--folds", 4)[0]["accuracy"] == 1
    )
    assert "4 names" in cli("evaluate", *flat, "_(0)_", status=1).stderr
    assert "no regular expression" in cli("evaluate", *flat, "(", status=2).stderr


@pytest.mark.parametrize("header", ["image_id,filename", "image_name,image_path", "img,file"])
def test_the_surest_name_gives_the_path(header, tmp_path):
    (tmp_path / "a.csv").write_text(f"{header},class\n7,a.png,x\n")
    assert el.read_dataset(tmp_path / "a.csv").paths.tolist() == [str(tmp_path / "a.png")]


def test_no_row_with_a_picture_is_taken_for_a_heading(tmp_path):
    (tmp_path / "a.txt").write_text("a.png Ann\nb.png\tApollo 13\n")
    assert el.read_dataset(tmp_path / "a.txt").labels.tolist() == ["Ann", "Apollo 13"]


def test_our_own_csv_is_a_label_file_under_a_windows_code_page(tmp_path):
    labels = ["-20 \u00b0C", "Zo\u00eb", "\u9854"]
    for person, label in enumerate(labels):
        write_image(tmp_path / "data" / label / "1.png", portrait(person))
    el.save(el.train(tmp_path / "data", "lbph", detect=False), tmp_path / "m")
    with (tmp_path / "out.csv").open("wb") as file:
        command = [*COMMAND, "predict", tmp_path / "m", tmp_path / "data", "--csv"]
        environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
        subprocess.run(command, stdout=file, env=environment, check=True)
    data = el.read_dataset(tmp_path / "out.csv")
    assert data.labels.tolist() == labels
    assert data.paths.tolist() == [str(tmp_path / "data" / label / "1.png") for label in labels]


PATHS = ["a.png", "b.png"]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([0, 1], [0, 1]),
        (np.array([0, 255], np.uint8), [0, 255]),
        (np.array([0, 1], object), [0, 1]),
        (pd.Series([0, 1], dtype="Int64"), [0, 1]),
        (pd.Series([0, 1], dtype="category"), [0, 1]),
        (np.array([False, True]), [False, True]),
        (np.array([0.0, 2.0]), [0, 2]),
        (np.array([0.1, 2.0], np.float32), ["0.1", "2.0"]),
        (np.array(["007", "1"]), ["007", "1"]),
        ([1, "oak"], ["1", "oak"]),
        ([2, True], ["2", "True"]),
    ],
)
def test_labels_keep_their_type(given, expected):
    data = el.Dataset(PATHS, given, {"site": np.array([1, 2])})
    table = el.read_dataset(pd.DataFrame({"path": PATHS, "label": given, "site": [1, 2]}))
    for found in (data, data.take([0, 1]), el.read_dataset(data), table):
        assert found.labels.dtype == object and repr(found.labels.tolist()) == repr(expected)
        assert found.column("site").tolist() == ["1", "2"]


@pytest.mark.parametrize("gap", [None, float("nan")])
def test_a_missing_label_is_refused(gap):
    with pytest.raises(el.InputError, match="position 1 is missing"):
        el.Dataset(PATHS, [0, gap])


def test_a_data_frame_is_read_by_its_columns():
    table = pd.DataFrame({"File Name": map(Path, PATHS), "Class": ["007", " é  b"], "Age": [3, 40]})
    table["note"] = ['seen twice\nonce, "twice", or, more', None]
    data = el.read_dataset(table)
    assert (data.paths.tolist(), data.labels.tolist()) == (PATHS, ["007", "é b"])
    assert data.column("note").tolist() == [table["note"][0], ""]
    assert el.read_dataset(table, label="age").labels.tolist() == [3, 40]
    assert el.read_dataset(pd.DataFrame([[7, "a.png"]])).labels.tolist() == [7]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"path": ["a.png", None], "label": [1, 2]}, "row 1: the path is empty"),
        ({"path": PATHS, "label": [1, np.nan]}, "row 1: the label is empty"),
        ({"path": PATHS, "label": pd.array([None, 1], "Int64")}, "row 0: the label is empty"),
        ({"path": PATHS, "label": pd.Categorical(["x", None])}, "row 1: the label is empty"),
        ({"path": PATHS, "age": [1, 2]}, "no column 'label'.*`label`.*'path', 'age'"),
        ({"file": PATHS, "image": PATHS, "label": [1, 2]}, "could be the path column"),
        ({"path": PATHS, "label": [1, 2], "A": [1, 2], "a": [1, 2]}, "the same name"),
        ({"one": [1], "two": [2]}, "'path' column"),
        ({"path": [], "label": []}, "no images"),
    ],
)
def test_a_faulty_data_frame(columns, message):
    with pytest.raises(el.InputError, match=f"The table.*{message}"):
        el.read_dataset(pd.DataFrame(columns))


@pytest.mark.parametrize("x", ['"1,210"', "1 210", "", "n/a", "inf"])
def test_a_box_that_cannot_be_read_is_not_taken_for_the_main_face(x, tmp_path):
    file = tmp_path / "labels.csv"
    file.write_text("path,label,x,y,width,height\na.jpg,ann,1210.0,4,50,60\nb.jpg,bob,,,,")
    assert el.read_dataset(file).boxes.tolist() == [(1210, 4, 50, 60), None]
    file.write_text(file.read_text().replace("1210.0", x))
    with pytest.raises(el.InputError, match=r"a\.jpg: .* not four plain numbers"):
        el.read_dataset(file)
