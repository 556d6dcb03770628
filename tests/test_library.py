"""The index, `find`, and albums that are added to."""

import os
import re
import shutil
import sqlite3
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext, suppress
from pathlib import Path
from unittest.mock import patch
from urllib.parse import unquote

import numpy as np
import pytest
from photos import HEADS, couple, photo, photo_of
from support import ROOT, cli, cli_json, contents, real_data, write_image

import eigenlens as el
from eigenlens.faces._grouping import likely_same
from eigenlens.faces._population import pair_scores
from eigenlens.faces._search import face_records, search
from eigenlens.report import _albums
from eigenlens.tasks import _library

pytestmark = pytest.mark.slow


def add(folder, person, takes):
    return [write_image(folder / f"{person}-{take}.png", photo_of(person, take)) for take in takes]


@pytest.fixture
def pile(tmp_path):
    add(tmp_path / "pile/old", "admiral", range(3))
    add(tmp_path / "pile", "astronaut", range(2))
    write_image(tmp_path / "pile/table.png", photo([]))
    return tmp_path / "pile"


@pytest.fixture
def index(tmp_path):
    return tmp_path / "faces.index"


def sort(inputs, index, **options):
    """Each file's group, and the names of the files that were read."""
    with patch.object(_library, "_scan_batch", wraps=_library._scan_batch) as scan:
        faces = el.sort_faces(inputs, index=index, **options)
    read = {Path(path).name for call in scan.call_args_list for path in call.args[1].paths}
    return {Path(face.path).name: face.group for face in faces}, read


def rows_in(index, table):
    with closing(sqlite3.connect(index)) as database:
        return database.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def test_an_index_changes_no_answer_and_is_private(pile, index):
    before = contents(pile.parent)
    plain = cli_json("sort", pile)
    assert contents(pile.parent) == before
    assert [cli_json("sort", pile, "--index", index) for _ in range(2)] == [plain] * 2
    assert stat.S_IMODE(index.stat().st_mode) == 0o600


def test_only_new_and_changed_photos_are_read(pile, index):
    groups, read = sort(pile, index)
    assert len(read) == 6 and sort(pile, index) == (groups, set())
    (pile / "old").rename(pile / "moved")
    shutil.copyfile(pile / "astronaut-0.png", pile / "renamed.png")
    (pile / "astronaut-0.png").unlink()
    write_image(pile / "table.png", photo_of("admiral", 7))
    add(pile, "astronaut", [5])
    after, read = sort(pile, index)
    assert read == {"table.png", "astronaut-5.png"}
    assert after["table.png"] == after["admiral-0.png"] == groups["admiral-0.png"]
    assert after["renamed.png"] == after["astronaut-5.png"] == groups["astronaut-1.png"]
    assert rows_in(index, "files") == rows_in(index, "photos") == 7


def test_a_deleted_photo_leaves_nothing(pile, index):
    sort(pile, index)
    face = el.Library(pile / "old/admiral-1.png")._faces["embedding"].tobytes()[:64]
    assert face in index.read_bytes()
    shutil.rmtree(pile / "old")
    sort(pile, index)
    assert rows_in(index, "files") == 3 and face not in index.read_bytes()


@pytest.mark.parametrize("left", ["an empty folder", "a broken link", "nothing"])
def test_an_unplugged_drive_loses_nothing(left, pile, index, tmp_path):
    drive = tmp_path / "media/drive"
    drive.parent.mkdir()
    if left == "an empty folder":
        drive = pile / "old"
    else:
        (pile / "old").rename(drive)
    if left == "a broken link":
        (pile / "old").symlink_to(drive)
    groups, _ = sort(inputs := [pile, drive], index)
    drive.rename(tmp_path / "away")
    if left == "an empty folder":
        drive.mkdir()
    assert "admiral-0.png" not in sort(pile, index)[0]
    (tmp_path / "away").replace(drive)
    assert sort(inputs, index) == (groups, set())


def test_faces_that_outlast_their_photos_are_reported(pile, index, notes):
    sort(pile, index)
    for emptied in "old", "":
        for path in (pile / emptied).rglob("*.png"):
            path.unlink()
        with (
            pytest.raises(el.InputError, match="delete the index") if not emptied else nullcontext()
        ):
            el.sort_faces(pile, index=index)
    assert "missing photo" in notes.text and "delete the index" in notes.text


def test_groups_keep_their_numbers(pile, index):
    groups, _ = sort(pile, index)
    assert (groups["admiral-0.png"], groups["astronaut-0.png"]) == ("person-1", "person-2")
    add(pile, "astronaut", range(2, 6))
    assert sort(pile, None)[0]["astronaut-0.png"] == "person-1"
    assert sort(pile, index)[0].items() > groups.items()
    shutil.rmtree(pile / "old")
    sort(pile, index)
    add(pile, "admiral", [8, 9])
    assert sort(pile, index)[0]["admiral-8.png"] == "person-3"  # a number is never used twice


def test_other_weights_or_sizes_are_read_again(pile, index, notes):
    groups, everything = sort(pile, index)
    with patch.object(_library, "fingerprint", str):
        assert sort(pile, index) == (groups, everything)
    assert "other weights" in notes.text and rows_in(index, "photos") == 6
    assert sort(pile, index, min_face=30) == (groups, everything)


def test_a_kill_keeps_what_was_read(pile, index):
    code = f"""
import os, eigenlens as el
from eigenlens.store._index import Index
from eigenlens.tasks import _library
_library._SAVED_AT_ONCE = 2
add = Index.add
def add_and_die(index, files, photos):
    if index.files():
        with index.transaction() as database:
            database.execute("PRAGMA cache_size = 1")
            database.execute("UPDATE photos SET faces = zeroblob(1000000)")
            os.kill(os.getpid(), 9)
    add(index, files, photos)
Index.add = add_and_die
with el.use_jobs(1):
    el.sort_faces({str(pile)!r}, index={str(index)!r})
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == -9
    groups, read = sort(pile, index)
    assert groups == sort(pile, None)[0] and len(read) == 4


def test_two_runs_at_once(pile, index, tmp_path):
    command = [sys.executable, "-m", "eigenlens", "sort", pile, "--index", index, "--json", "-o"]
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(subprocess.check_output, [[*command, tmp_path / "out"]] * 2)
    assert first == second and rows_in(index, "files") == 6
    assert len(list((tmp_path / "out").rglob("*.png"))) == 5


def test_a_file_that_is_no_index_is_left_alone(pile, index, tmp_path):
    sort(pile, index)
    for file, change in (index, "PRAGMA user_version = 2"), (tmp_path / "db", "CREATE TABLE t (a)"):
        with closing(sqlite3.connect(file)) as database:
            database.execute(change)
    before = contents(tmp_path)
    causes = {"faces.index": "later release", "db": "another program", "pile/table.png": "not a"}
    for name, cause in causes.items():
        message = cli("sort", pile, "--index", tmp_path / name, status=1).stderr
        assert name in message and cause in message
    assert contents(tmp_path) == before


def test_an_index_of_version_1_opens(tmp_path):
    index = shutil.copytree(ROOT / "tests/models/index-1", tmp_path, dirs_exist_ok=True)
    index /= "index.sqlite"
    groups, read = sort(sorted(tmp_path.glob("*.jpg")), index)
    assert not read and groups == {"0.jpg": "person-7", "1.jpg": "person-7"}
    found = el.find_person(photo_of("astronaut", 5), sorted(tmp_path.glob("*.jpg")), index=index)
    assert len(found) == 2


def test_find(pile, index, tmp_path):
    write_image(pile / "party.png", couple(0))
    query = write_image(tmp_path / "query.png", couple(3))
    rows = cli_json("find", query, pile, "--face", 2, "--index", index)
    names = {"party.png", "admiral-0.png", "admiral-1.png", "admiral-2.png"}
    assert {Path(row["path"]).name for row in rows} == names and len(rows) == 4
    assert [row["score"] for row in rows] == sorted((row["score"] for row in rows), reverse=True)
    assert rows == [match.to_json() for match in el.find_person(query, pile, face=2)]
    result = cli("find", query, pile)
    assert "--face" in result.stderr and "admiral" not in result.stdout
    assert len(result.stdout.splitlines()) == 3
    assert "No photo" in cli("find", query, pile / "old").stderr
    assert "No photo" in cli("find", query, pile / "table.png").stderr
    assert "no face 3" in cli("find", query, pile, "--face", 3, status=1).stderr
    assert "table.png: no face" in cli("find", pile / "table.png", pile, status=1).stderr
    (pile / "torn.jpg").write_bytes(b"\xff\xd8")
    result = cli("find", query, pile, "--csv", status=1)
    assert "torn.jpg" in result.stderr and len(result.stdout.splitlines()) == 4


def test_stored_faces_score_as_their_embeddings():
    rows = np.array([el.find_faces(photo_of("admiral", take))[0].embedding for take in range(3)])
    found, scores = search(face_records(rows[:1], [(0, 0, 9, 9)]), np.zeros(1, int), rows[0])
    assert found == [0] and scores == pytest.approx(pair_scores(rows[:1], rows[:1])[0], abs=0.003)


def test_find_in_real_photos():
    from benchmarks.library import find_rates

    train, test = (sorted(real_data(f"lfw/{name}").rglob("*.jpg")) for name in ("train", "test"))
    found, right = find_rates(el.Library(train), test[::2], train)
    assert found > 0.8 and right > 0.97


def albums(folder):
    return {own.name: len(list(own.iterdir())) for own in folder.glob("[!.]*") if own.is_dir()}


@pytest.mark.parametrize("is_indexed", [True, False])
def test_albums_are_added_to_after_a_rename(is_indexed, pile, index):
    out = pile / "albums"
    command = "sort", pile, "-o", out, *["--index", index] * is_indexed
    write_image(pile / "party.png", couple(0))
    cli(*command)
    first = contents(out)
    cli(*command)
    assert contents(out) == first and albums(out) == {"person-1": 4, "person-2": 3}
    (out / "person-1").rename(out / "Grace")
    (out / "person-2").rename(out / "person-1")
    (out / "Grace/admiral-0.png").unlink()  # which the user does not want there
    before = contents(out)
    add(pile, "admiral", [5])
    add(pile / "new", "astronaut", range(3, 7))
    cli(*command)
    assert albums(out) == {"Grace": 4, "person-1": 7} and contents(out).items() > before.items()
    assert (out / "Grace/admiral-5.png").exists()


def test_merged_albums_stay_merged(pile, tmp_path):
    cli("sort", pile, "-o", out := tmp_path / "out")
    for file in (out / "person-2").iterdir():
        shutil.copyfile(file, out / "person-1" / file.name)
    shutil.rmtree(out / "person-2")
    add(pile, "astronaut", [4])
    cli("sort", pile, "-o", out)
    assert albums(out) == {"person-1": 6}


@pytest.mark.parametrize("n_copied", [0, 1, 4])
def test_a_stopped_run_says_so_and_is_finished(n_copied, pile, tmp_path):
    faces, copy, calls = el.sort_faces(pile), _albums._copy, iter(range(9))

    def stop(*paths):
        if next(calls) == n_copied:
            raise KeyboardInterrupt
        copy(*paths)

    with patch.object(_albums, "_copy", stop), pytest.raises(KeyboardInterrupt):
        el.write_albums(faces, out := tmp_path / "out")
    assert _albums.UNFINISHED in albums(out) and not (out / "index.html").exists()
    el.write_albums(faces, out)
    assert albums(out) == {"person-1": 3, "person-2": 2}


def test_a_stopped_run_and_a_newcomer(pile, tmp_path):
    add(pile, 3, range(2))
    faces = [face for face in el.sort_faces(pile) if "astronaut" not in face.path]
    with patch.object(_albums, "_copy", side_effect=KeyboardInterrupt), suppress(KeyboardInterrupt):
        el.write_albums(faces, tmp_path / "out")
    add(pile, "astronaut", range(2, 6))
    cli("sort", pile, "-o", tmp_path / "out")
    assert albums(tmp_path / "out") == {"person-1": 3, "person-2": 2, "person-3": 6}


def tag(folder):
    for file in folder.rglob("*.png"):
        write_image(file, el.read_image(file), dpi=(300, 300))


@pytest.mark.parametrize("tagged", ["pile", "out"])
def test_edited_metadata_changes_no_group_and_no_album(tagged, pile, tmp_path):
    (out := tmp_path / "out").mkdir()
    command = "sort", pile, "-o", out, "--index", out / "index"
    before = cli_json(*command)
    (out / "person-1").rename(out / "Grace")
    (out / "Grace/admiral-0.png").unlink()
    tag(tmp_path / tagged)
    assert cli_json(*command) == before and albums(out) == {"Grace": 2, "person-2": 2}
    add(pile, "admiral", [5])
    cli(*command)
    assert albums(out) == {"Grace": 3, "person-2": 2}


def test_nested_albums_and_a_folder_of_new_photos(pile, tmp_path):
    cli("sort", pile, "-o", out := tmp_path / "out")
    (out / "family").mkdir()
    (out / "person-1").rename(out / "family/Grace")
    (out / "person-2").rename(out / "family/Eileen")
    for person in ("admiral", "astronaut", 3):
        add(tmp_path / "new", person, [5, 6])
    cli("sort", tmp_path / "new", "-o", out)
    assert albums(out / "family") == {"Grace": 5, "Eileen": 4}
    assert albums(out) == {"family": 2, "person-3": 2}


def test_albums_of_a_couple_that_were_copied_elsewhere(tmp_path):
    for take in range(3):
        write_image(tmp_path / f"pile/{take}.png", couple(take))
    first = cli_json("sort", tmp_path / "pile", "-o", old := tmp_path / "old")[0]["group"]
    (old / first).rename(old / "Eileen")
    next(old.glob("person-*")).rename(old / "Grace")
    add(tmp_path / "pile", "admiral", [5])
    cli("sort", tmp_path / "pile", "-o", shutil.copytree(old, tmp_path / "out"))
    assert albums(tmp_path / "out") == {"Eileen": 3, "Grace": 4}


def test_a_photo_deleted_from_a_linked_folder_is_erased(pile, index, tmp_path):
    (pile / "old").symlink_to((pile / "old").rename(tmp_path / "elsewhere"))
    sort(pile, index)
    (pile / "old/admiral-0.png").unlink()
    sort(pile, index)
    assert rows_in(index, "photos") == 5


def test_a_folder_of_other_files_is_left_alone(pile):
    before = contents(pile)
    assert "left alone" in cli("sort", pile, "-o", pile / "old", status=1).stderr
    assert contents(pile) == before


def test_the_sheet_links_every_photo(pile, tmp_path):
    (pile / "table.png").rename(pile / os.fsdecode(b'a "#1" 100% \xe9.png'))
    sheet = el.write_albums(el.sort_faces(pile), tmp_path / "out")
    faces, faceless = sheet.read_text().split("No face was found")

    def linked(text):
        links = (unquote(own, errors="surrogateescape") for own in re.findall('href="(.*?)"', text))
        return {(sheet.parent / link).resolve() for link in links}

    assert linked(faceless) == set(pile.glob("a *"))
    assert linked(faces) == set(pile.rglob("*.png")) - linked(faceless)


def test_groups_that_may_be_one_person(pile, tmp_path):
    rows = [[el.find_faces(photo_of(own, take))[0].embedding for take in range(4)] for own in HEADS]
    groups = [np.array(own) for own in (rows[0][:2], rows[1], rows[0][2:])]
    assert likely_same(groups, [{0}, {1}, {2}]) == [(0, 2)]
    assert likely_same(groups, [{0}, {1}, {0}]) == []  # nobody is in a photo twice
    add(pile, "admiral", [3])
    with patch("eigenlens.tasks._sort.group_faces", return_value=np.r_[0, 1, 1, 0, 2, 2]):
        sheet = el.write_albums(el.sort_faces(pile), tmp_path / "out").read_text()
    assert "May be one person" in sheet and sheet.count("<h3>") == 1
