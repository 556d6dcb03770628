"""Correcting names, and the names that may be given."""

from itertools import permutations

import numpy as np
import pytest
from photos import photo_of
from support import GALLERY_RECIPES, cli, people, portrait, real_data
from typer.testing import CliRunner

import eigenlens as el
from eigenlens.cli import app
from eigenlens.faces._subjects import stray_faces


def counts(model):
    return el.summarize(model)["photos_per_label"]


@pytest.mark.parametrize("recipe", GALLERY_RECIPES)
def test_a_renamed_model_scores_as_before_and_forgets_the_old_name(recipe, tmp_path):
    images, labels = people()
    model = el.recipe(recipe, detect=False).fit(images, np.where(labels == "p0", "Jonh", labels))
    (before,) = el.identify(model, portrait(0, 9), top=2)
    assert el.rename(model, "Jonh", "zz, a much longer name") == 4
    el.save(model, tmp_path / "model")
    (after,) = el.identify(el.load(tmp_path / "model"), portrait(0, 9), top=2)
    assert after.label == "zz, a much longer name" and after.threshold == pytest.approx(
        before.threshold
    )
    assert [c.score for c in after.candidates] == pytest.approx(
        [c.score for c in before.candidates], rel=1e-4
    )
    assert b"Jonh" not in (tmp_path / "model").read_bytes()


def test_a_merge_needs_a_yes_and_keeps_each_photo_once(notes):
    model = el.recipe("lbph").fit(
        [portrait(0), portrait(1)], ["Ann", "Bo"], classify__sources=["a.png"] * 2
    )
    el.add(model, "Anne", [portrait(0), portrait(0, 1)], names=["copy.png", "a.png"])
    with pytest.raises(el.InputError, match=r"Merge Anne \(2 photos\) into Ann.*merge=True"):
        el.rename(model, "Anne", "Ann")
    assert counts(model) == {"Ann": 1, "Anne": 2, "Bo": 1}
    assert el.rename(model, "Anne", "Ann", merge=True) == 2
    assert model[-1].sources_of("Ann") == ["a.png", "a.png (2)"]
    assert "Passed over 1 photo that Ann already has" in notes.text


def test_letter_case_and_numbers(notes):
    model = el.recipe("lbph").fit([portrait(0), portrait(1)], ["ann", "Bo"])
    assert el.rename(model, "ann", "Ann") == el.rename(model, "Bo", "Bo") == 1 and not notes.text
    el.rename(model, "Bo", "ANN")
    assert "only in letter case" in notes.text
    numbered = el.recipe("lbph").fit([portrait(0), portrait(1)], [1, 2])
    el.rename(numbered, "1", "30")
    assert numbered.classes_.tolist() == [2, 30]


def test_the_command_asks_before_it_merges(model_file):
    assert cli("rename", model_file, "p0", "Ann").stdout == "Renamed p0 to Ann, with 4 photos.\n"
    assert "no label 'p0'" in cli("rename", model_file, "p0", "Bo", status=1).stderr
    before = model_file.read_bytes()
    for typed, status in ("", 1), ("n\n", 1), ("y\n", 0):
        assert model_file.read_bytes() == before
        result = CliRunner().invoke(app, ["rename", str(model_file), "p1", "Ann"], input=typed)
        assert result.exit_code == status and "Merge p1 (4 photos) into Ann" in result.stderr
    cli("rename", model_file, "p2", "Ann", "--merge")
    assert counts(el.load(model_file)) == {"Ann": 12, "p3": 4, "p4": 4, "p5": 4}


@pytest.mark.parametrize("mark", "\u200b\u200c\u200d\u200e\u00ad\u2060\ufeff\ufe0f\u202c\u3164")
def test_an_unseen_mark_makes_no_new_name(mark, model_file):
    el.add(model := el.load(model_file), f"p{mark}0{mark}", [portrait(0, 9)])
    assert counts(model)["p0"] == 5
    for name, cause in (mark, "is empty"), (f"Un{mark}known", "cannot be a name"):
        with pytest.raises(el.InputError, match=cause):
            el.add(model, name, [portrait(20)])
        with pytest.raises(el.InputError, match=cause):
            el.rename(model, "p1", name)


def test_a_joiner_that_spells_a_name_stays(model_file):
    el.rename(model := el.load(model_file), "p0", name := "علی\u200cمحمد")
    assert name in counts(model)


def test_a_name_can_be_rid_of_an_unseen_mark():
    model = el.recipe("lbph").fit([portrait(0), portrait(1)], ["Jo\u200bhn", "Bo"])
    el.rename(model, "John", "John")
    assert model.classes_.tolist() == ["Bo", "John"]


def test_strays_are_found_whatever_their_place():
    folders = sorted(real_data("lfw/train").iterdir())[:12]
    rows = np.array(
        [[el.find_faces(f)[0].embedding for f in sorted(p.iterdir())[:4]] for p in folders]
    )
    missed = []
    for one, other in permutations(rows, 2):
        strays = stray_faces(np.array([other[3], *one[:2]])).tolist()
        assert strays == sorted(2 - stray_faces(np.array([*one[1::-1], other[3]])))
        assert len(stray_faces(np.array([*one[:2], *other[:2]]))) in (0, 1, 4)  # no tie is broken
        missed.append(0 not in strays)
    assert np.mean(missed) < 0.05 and np.mean([len(stray_faces(own)) for own in rows]) < 0.5


@pytest.mark.parametrize("recipe", ["faces", "lbph"])
def test_the_photos_of_a_new_name_are_checked_against_each_other(recipe, notes):
    model = el.recipe(recipe, detect=True).fit([photo_of(3, 0)], ["Bo"])
    photos = [photo_of("admiral", 1), photo_of("astronaut", 1), photo_of("astronaut", 2)]
    el.add(model, "Eileen", photos, names=["stray.png", "1.png", "2.png"])
    assert "Check stray.png: not like the other photos given" in notes.text
