import csv
import io
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import COMMAND, MARKUP, cli, cli_json, portrait, run_python, write_image

import eigenlens as el


def test_train_predict_info(folders, tmp_path):
    model = tmp_path / "model"
    settings = [
        "--set",
        "resize.size=40x30",
        "--set",
        "twodpca.two_directional=true",
        "--set",
        "classify.rule=class_mean",
    ]
    assert (
        "Reading images"
        in cli("train", folders / "train", "-o", model, "--recipe", "2dpca", *settings).stderr
    )
    answers = cli_json("predict", model, folders / "test", "--top", 3, "--jobs", 1)
    assert [answer["label"] for answer in answers] == [f"p{n // 2}" for n in range(12)]
    for answer in answers:
        labels, scores, photos = zip(
            *(candidate.values() for candidate in answer["candidates"]), strict=True
        )
        assert len(set(labels)) == 3 and list(scores) == sorted(scores, reverse=True)
        assert [Path(photo).parent.name for photo in photos] == list(labels)
    (info,) = cli_json("info", model)
    assert (info["recipe"], info["n_photos"], info["steps"][2]["learned"]["size"]) == (
        "2dpca",
        24,
        [40, 30],
    )
    assert "biometric" in cli("info", model).stdout


def test_none_is_a_word_or_no_value(folders, tmp_path):
    settings = ["--set", "lbp.mapping=none", "--set", "resize.size=none"]
    assert (
        "Saved"
        in cli(
            "train", folders / "train", "-o", tmp_path / "m", "--recipe", "lbph", *settings
        ).stdout
    )


def test_strangers_are_unknown(model_file, folders):
    assert {a["label"] for a in cli_json("predict", model_file, folders / "strangers")} == {None}
    assert cli("predict", model_file, folders / "strangers").stdout.count(": unknown") == 8


def test_bad_files(folders, model_file, tmp_path):
    data = shutil.copytree(folders / "train", tmp_path / "data")
    (data / "p0/cut.png").write_bytes((data / "p0/0.png").read_bytes()[:200])
    (data / "p5/empty.jpg").touch()
    message = cli("train", data, "-o", tmp_path / "new", status=1).stderr
    assert "cut.png" in message and "empty.jpg" in message and not (tmp_path / "new").exists()
    assert "Skipped 2 images" in cli("train", data, "-o", tmp_path / "new", "--skip-bad").stderr
    assert (
        cli_json("evaluate", folders / "train", "--test", data, "--recipe", "lbph", "--skip-bad")[
            0
        ]["n_test"]
        == 24
    )
    answers = cli_json("predict", model_file, data, "absent.png", status=1)
    assert len(answers) == 27
    assert [(a["label"], Path(a["path"]).name in a["error"]) for a in answers if "error" in a] == [
        (None, True)
    ] * 3


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (["--recipe", "best"], "'lbph'"),
        (["--set", "size"], "STEP.PARAM=VALUE"),
        (["--recipe", "2dpca", "--set", "pca.whiten=1"], "twodpca"),
        (["--recipe", "2dpca", "--set", "twodpca.axes=1"], "n_components"),
        (["--recipe", "lbph", "--set", "lbp.n_points=24"], "u2"),
        (["--recipe", "faces", "--false-accept-rate", "5"], "false_accept_rate"),
        (["--recipe", "lbph", "--false-accept-rate", "0.1"], "Only the recipe"),
        (["--jobs", "0"], "jobs"),
    ],
)
def test_a_wrong_command_line_exits_with_2(extra, message, folders, tmp_path):
    assert (
        message
        in cli("train", folders / "train", "-o", tmp_path / "model", *extra, status=2).stderr
    )


def test_unusable_input_exits_with_1(folders, tmp_path):
    image = folders / "train/p0/0.png"
    for arguments, message in (
        (["train", tmp_path / "absent", "-o", tmp_path / "m"], "absent: No such file"),
        (["train", folders / "train/p0", "--recipe", "lbph", "-o", tmp_path / "m"], "no subfolder"),
        (["train", folders / "train", "-o", image], "left alone"),
        (["evaluate", folders / "train", "--report", image], "left alone"),
        (["evaluate", folders / "train", "--group", "person"], "no column"),
        (["predict", image, image], "not an eigenlens model"),
        (["info", tmp_path], "directory"),
    ):
        assert message in cli(*arguments, status=1).stderr


def test_labels_stay_text_in_a_terminal_and_a_spreadsheet(tmp_path):
    labels = [MARKUP, "=1+1", "[red]x\x1b[2J", "a;@b"]
    for person, label in enumerate(labels):
        for take in range(2):
            write_image(tmp_path / "data" / label / f"{take}.png", portrait(person, take))
    data, model = tmp_path / "data", tmp_path / "model"
    cli("train", data, "-o", model, "--recipe", "lbph")
    for arguments in (
        ["predict", model, data],
        ["info", model],
        ["evaluate", data, "--folds", 2, "--recipe", "lbph"],
    ):
        shown = cli(*arguments).stdout
        assert MARKUP in shown and "[red]x\\x1b[2J" in shown and "\x1b" not in shown
    table = cli("predict", model, data, "--csv").stdout
    rows = list(csv.DictReader(io.StringIO(table)))
    assert {row["label"] for row in rows} == {*labels, "'=1+1"} - {"=1+1"}
    assert all(float(row["score_1"]) == 0 for row in rows)


def test_features(folders, tmp_path, model_file):
    data = el.read_dataset(folders / "train")
    expected = (
        el.recipe("eigenfaces")
        .fit(images := el.read_images(data.paths, (56, 46)), data.labels)[:-1]
        .transform(images)
    )
    for name in ("f.npz", "f.npy", "f.csv", "f.csv"):
        cli("features", folders / "train", "-o", tmp_path / name, "--recipe", "eigenfaces")
    archive, table = (
        np.load(tmp_path / "f.npz"),
        np.loadtxt(tmp_path / "f.csv", str, delimiter=",", quotechar='"')[1:],
    )
    for values in (archive["features"], np.load(tmp_path / "f.npy"), table[:, 2:].astype(float)):
        assert np.allclose(values, expected, atol=1e-2)
    for listed in (tmp_path / "f.npy.labels.csv", tmp_path / "f.csv"):
        assert (
            el.read_dataset(listed).paths.tolist()
            == archive["paths"].tolist()
            == data.paths.tolist()
        )
    assert archive["labels"].tolist() == data.labels.tolist()
    assert (
        "21,889 features for 12"
        in cli("features", folders / "test", "-o", tmp_path / "g.npz", "--model", model_file).stdout
    )
    assert (
        "left alone"
        in cli("features", folders / "test", "-o", tmp_path / "f.npy.labels.csv", status=1).stderr
    )


def test_features_replace_neither_their_input_nor_other_files(folders, tmp_path):
    for name in ("x.npy", "y.csv"):
        cli("features", folders / "train", "-o", tmp_path / name, "--recipe", "2dpca")
    (tmp_path / "z.npy.labels.csv").write_text("path,label\n")
    shutil.copy(folders / "train/p0/0.png", tmp_path / "photo.npz")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    for data, output in (
        (tmp_path / "x.npy.labels.csv", "x.npy"),
        (tmp_path / "y.csv", "y.csv"),
        (folders / "test", "z.npy"),
        (folders / "test", "photo.npz"),
    ):
        assert "left alone" in cli("features", data, "-o", tmp_path / output, status=1).stderr
    with pytest.raises(el.InputError, match="is the input"):
        el.write_features(
            el.read_dataset(tmp_path / "x.npy.labels.csv").take([0]), tmp_path / "x.npy"
        )
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


@pytest.mark.slow
def test_demo(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    for name in ("skimage", "skimage.data"):  # the demo must need no more than the package does
        monkeypatch.setitem(sys.modules, name, None)
    shown = cli("demo").stdout
    scores = re.findall(r"^ ?(?:2dpca|texture) +([\d.]+)%", shown, re.M)
    assert len(scores) == 2 and all(float(score) > 90 for score in scores)
    assert re.search("altered.jpg at .*: Grace Hopper", shown) and "pulled/0.png: defect" in shown
    assert "trees/0.png: trees" in shown and "eigenlens train" in shown
    assert len(list(tmp_path.glob("*/*.html"))) == 2


def test_help_imports_nothing_heavy():
    code = (
        "import sys, eigenlens.cli as c; c.app(['train', '--help'], standalone_mode=False);"
        "print({'numpy', 'sklearn', 'numba', 'cv2', 'PIL'} & set(sys.modules))"
    )
    assert run_python(code).endswith("set()")


def test_ctrl_c_is_not_held_up_by_a_long_computation(folders, tmp_path):
    command = [
        *COMMAND,
        "train",
        folders / "train",
        "-o",
        tmp_path / "model",
        "--recipe",
        "eigenfaces",
    ]
    command += [
        "--set",
        "resize.size=100",
        "--set",
        "pca.solver=covariance",
        "--set",
        "pca.n_components=None",
    ]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stderr if "Fitting" in line)
        process.send_signal(signal.SIGINT)
        assert (
            process.wait() == -signal.SIGINT
        )  # ended by the system, not by Python in its own time
        assert "Traceback" not in process.stderr.read()
    assert not list(tmp_path.iterdir())
