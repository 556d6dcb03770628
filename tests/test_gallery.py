import os
import signal
import stat
import subprocess
import sys
import threading

import numpy as np
import pytest
from support import (
    COMMAND,
    GALLERY_RECIPES,
    cli,
    cli_json,
    people,
    portrait,
    write_image,
    write_people,
)

import eigenlens as el

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", GALLERY_RECIPES)
def test_add_and_remove(name, notes):
    model = el.recipe(name).fit(*people())
    assert el.add(model, "a much longer name", [portrait(30, 0), portrait(30, 1)]) == 2
    assert model.predict([portrait(30, 5)]) == ["a much longer name"]
    assert el.remove(model, "p2") == 4
    assert "p2" not in [
        candidate.label for candidate in el.identify(model, portrait(2), top=9)[0].candidates
    ]
    assert model.score(*people([0, 1, 3], [8])) == 1
    assert ("keeps traces" in notes.text) == (name not in ("faces", "lbph"))


def test_an_edited_model_equals_one_trained_afresh(tmp_path):
    folder, edited, fresh = (
        write_people(tmp_path / "data", range(5)),
        tmp_path / "edited",
        tmp_path / "fresh",
    )
    cli("train", folder, "-o", edited, "--recipe", "faces")
    for file in [*(folder / "p1").iterdir(), folder / "p3/2.png"]:
        file.unlink()
    cli("remove", edited, "p1")
    cli("remove", edited, "p3", "2.png")
    cli("add", edited, "p7", write_people(folder, [7]) / "p7")
    cli("train", folder, "-o", fresh, "--recipe", "faces")
    first, second = (el.load(file)["classify"] for file in (edited, fresh))
    assert first.sources_ == second.sources_ and first.classes_.tolist() == second.classes_.tolist()
    # BLAS rounds a row differently in batches of different sizes.
    assert np.abs(first.gallery_ - second.gallery_.astype(int)).max() <= 1
    for name in ("weights_", "offsets_", "grid_weights_", "threshold_"):
        assert np.allclose(getattr(first, name), getattr(second, name), atol=2e-3)


def test_a_photo_is_not_enrolled_twice(model_file, folders):
    assert "Added 0 photos" in cli("add", model_file, "p0", folders / "train/p0").stdout


def test_doubtful_additions_are_pointed_out_and_can_be_undone(model_file, folders, notes):
    model = el.load(model_file)
    el.add(model, "P1", [portrait(1, 7), portrait(1, 8), portrait(1, 8)], names=["upload"] * 3)
    assert all(
        part in notes.text
        for part in ("1 photo that", "letter case", "upload (2): it looks like p1")
    )
    assert el.identify(model, portrait(2, 9))[0].label == "p2"
    assert el.remove(model, "P1", ["upload"]) == 1


def test_failed_edits_change_nothing(model_file, folders, tmp_path):
    before, good = model_file.read_bytes(), folders / "test/p0/8.png"
    blank = write_image(tmp_path / "blank.png", np.zeros((56, 46), np.uint8))
    for arguments, message in (
        (["add", model_file, "x", good, "missing.png", blank], "Cannot use 2 images"),
        (["add", model_file, " ", good], "label is empty"),
        (["remove", model_file, "nobody"], "no label 'nobody'"),
        (["remove", model_file, "p0", "0.png", "elsewhere/1.png"], "not a photo of p0"),
        (["remove", tmp_path / "absent", "p0"], "No such file"),
    ):
        assert message in cli(*arguments, status=1).stderr
    assert model_file.read_bytes() == before


def test_what_cannot_be_edited():
    with pytest.raises(el.InputError, match="no gallery"):
        el.remove(el.recipe("lbp-pca-svm").fit(*people()), "p0")
    with pytest.raises(el.InputError, match="empty"):
        el.remove(el.recipe("lbph").fit(*people([0])), "p0")


def test_number_labels_stay_numbers():
    model = el.recipe("lbph").fit(people()[0], np.arange(24) // 4)
    el.add(model, "9", [portrait(9)])
    assert model.predict([portrait(9, 1)]).tolist() == [9]


def test_edits_at_once_lose_nothing(model_file, folders):
    commands = [
        ["add", model_file, f"new{n}", folders / f"strangers/p20/{n}.png"] for n in range(3)
    ]
    running = [
        subprocess.Popen([*COMMAND, *command])
        for command in [*commands, ["remove", model_file, "p0"]]
    ]
    assert [process.wait() for process in running] == [0] * 4
    assert cli_json("info", model_file)[0]["labels"] == [
        "new0",
        "new1",
        "new2",
        "p1",
        "p2",
        "p3",
        "p4",
        "p5",
    ]


def test_training_waits_for_an_edit_and_is_not_undone_by_it(model_file, tmp_path):
    retrained = el.train(write_people(tmp_path / "fewer", range(2)), "lbph")
    with el.edit(model_file) as model:
        (saving := threading.Thread(target=el.save, args=(retrained, model_file))).start()
        saving.join(0.5)
        assert saving.is_alive()
        el.add(model, "new", [portrait(30)])
    saving.join()
    assert el.load(model_file).classes_.tolist() == ["p0", "p1"]


def test_an_edit_may_save_but_not_open_another(model_file):
    with el.edit(model_file) as model:
        el.save(model, model_file)
        with pytest.raises(el.InputError, match="open for editing"), el.edit(model_file):
            pass


def test_an_edit_keeps_the_owner_and_the_mode(model_file):
    owner = (1234, 2345) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(model_file, *owner)
    model_file.chmod(0o640)
    cli("remove", model_file, "p0")
    status = model_file.stat()
    assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (*owner, 0o640)


@pytest.mark.skipif(os.geteuid() != 0, reason="only the superuser can set up a foreign group")
def test_a_group_that_cannot_be_kept_gives_no_other_its_rights(model_file, monkeypatch):
    def refuse(*_):
        raise PermissionError

    os.chown(model_file, -1, 2345)
    model_file.chmod(0o660)
    monkeypatch.setattr(os, "chown", refuse)
    assert "could not keep" in cli("remove", model_file, "p0").stderr
    assert stat.S_IMODE(model_file.stat().st_mode) == 0o600


def test_a_read_only_model_stays(model_file, folders):
    model_file.chmod(0o444)
    before = model_file.read_bytes()
    for command in (["remove", model_file, "p0"], ["train", folders / "train", "-o", model_file]):
        assert "read-only" in cli(*command, status=1).stderr
    assert model_file.read_bytes() == before


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_kill_in_mid_save_leaves_the_old_model(model_file, number):
    before = model_file.read_bytes()
    code = (
        "import os, signal, eigenlens.cli; signal.signal(2, signal.default_int_handler);"
        f"os.fsync = lambda _: os.kill(os.getpid(), {int(number)}); eigenlens.cli.main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, "remove", model_file, "p0"], capture_output=True, text=True
    )
    assert done.returncode != 0 and "Traceback" not in done.stderr
    assert model_file.read_bytes() == before
    assert len(list(model_file.parent.glob("*.partial"))) == (number == signal.SIGKILL)
    cli("remove", model_file, "p1")
    assert not list(model_file.parent.glob("*.partial"))
