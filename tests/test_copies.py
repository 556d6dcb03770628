"""Copies in a training set neither fake a result nor make a model too sure."""

import numpy as np
import pytest
from PIL import Image
from support import portrait, real_data, write_image

import eigenlens as el
from eigenlens.ops.linalg._copies import Neighbourhoods, sketch
from training import _sets as sets

HEADS = [el.LinearRidge(), el.KernelRidge(), el.KernelRidge(n_landmarks=100)]


def with_copies(rows, count, noise, rng):
    return np.concatenate([rows + noise * rng.normal(size=rows.shape) for _ in range(count)])


@pytest.mark.parametrize("width", [40, 3000])
@pytest.mark.parametrize("noise", [0, 0.1])
def test_copies_are_found_at_any_scale_and_nothing_else(width, noise):
    rng = np.random.default_rng(width)
    rows = 1e4 + 300 * with_copies(rng.normal(size=(50, width)), 3, noise, rng)
    owners = np.arange(150) % 50
    found = Neighbourhoods.of(sketch(rows), owners % 2)
    assert found.originals().tolist() == owners.tolist()
    later, earlier = found.links()
    assert (owners[later] == owners[earlier]).all() and set(later) == set(range(50, 150))
    assert len(set(Neighbourhoods.of(sketch(rows), np.arange(150) // 50).originals())) == 150


def test_tight_classes_are_not_copies():
    rng, codes = np.random.default_rng(0), np.arange(200) % 4
    rows = 30 * rng.normal(size=(4, 500))[codes] + rng.normal(size=(200, 500))
    assert not Neighbourhoods.of(sketch(rows), codes).links().size


@pytest.mark.parametrize("head", HEADS, ids=["linear", "kernel", "landmarks"])
@pytest.mark.parametrize("width", [100, 400], ids=["tall", "wide"])
@pytest.mark.parametrize("noise", [0, 0.15])
def test_copies_make_no_head_sure_of_arbitrary_labels(head, width, noise, notes):
    rng = np.random.default_rng(0)
    rows, labels = with_copies(rng.normal(size=(60, width)), 4, noise, rng), np.arange(240) % 2
    sure = head.fit(rows, labels).predict_proba(rng.normal(size=(200, width))).max(1)
    assert sure.mean() < 0.63 and "count once" in notes.text


@pytest.mark.parametrize("head", HEADS[:2], ids=["linear", "kernel"])
def test_exact_copies_change_no_answer(head, notes):
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(40, 200)) + np.arange(40)[:, None] % 2 / 4, np.arange(40) % 2
    expected = head.fit(rows, labels).predict_proba(probes := rng.normal(size=(9, 200)))
    assert not notes.text
    again = np.r_[:40, :40, :40]
    assert np.allclose(
        head.fit(rows[again], labels[again]).predict_proba(probes), expected, atol=0.01
    )


def test_a_set_beyond_the_sample_learns_each_of_the_sample_once(monkeypatch):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(400, 40))
    labels = rows[:, 0] + rng.normal(size=400) > 0
    whole = el.LinearRidge(regularization=1, balanced=False).fit(rows, labels)
    monkeypatch.setattr("eigenlens.steps.heads._linear_ridge._SAMPLE", 150)
    sampled = el.LinearRidge(regularization=1, balanced=False).fit(rows, labels)
    assert np.corrcoef(whole.coef_[0], sampled.coef_[0])[0, 1] > 0.999


@pytest.mark.parametrize("split", [el.Split(), el.Split("random", 3), el.Split("first", 8)])
def test_every_recipe_keeps_the_copies_that_one_finds_on_one_side(split, tmp_path, notes):
    """The noise is too strong for a thumbnail, and scrambles the codes of `lbph`."""
    rng = np.random.default_rng(0)
    for person in range(40):
        for take in range(2):
            noisy = (portrait(person) + rng.normal(0, 6, (56, 46))).clip(0, 255).astype(np.uint8)
            write_image(tmp_path / f"{person % 2}/{take}-{person}.png", noisy)
    results = el.evaluate(tmp_path, ["lbph", "eigenfaces"], split=split)
    assert "40 duplicate images" in notes.text and "1-0.png = " in notes.text
    for result in results:
        tested = [path.rsplit("-", 1)[1] for path in result.data.paths[result.trials["image"]]]
        assert (np.unique_counts(tested).counts % 2 == 0).all()
        assert result.accuracy.value < 0.75


@pytest.mark.parametrize("change", ["mirror", "shift"])
def test_copies_of_faces_with_arbitrary_labels_score_at_chance(change, tmp_path, notes):
    real_data("fairface")
    for index, row in enumerate(sets.table("fairface/test.csv")[::30][:60]):
        image = el.read_image(row["path"])
        copy = image[:, ::-1] if change == "mirror" else image[10:, :-12]
        write_image(tmp_path / f"{index % 2}/{index}.png", image)
        Image.fromarray(copy).save(tmp_path / f"{index % 2}/{index}-copy.jpg")
    (result,) = el.evaluate(tmp_path, "attribute")
    assert result.accuracy.value < 0.65 and "duplicate images" in notes.text


@pytest.mark.parametrize("change", ["mirror", "shift"])
def test_copies_of_textures_with_arbitrary_labels(change, tmp_path):
    paths = el.read_dataset(real_data("eurosat/train")).paths[::16][:60]
    for index, image in enumerate(map(el.read_image, paths)):
        copy = image[:, ::-1] if change == "mirror" else image[3:, 3:]
        write_image(tmp_path / f"{index % 2}/{index}.png", image)
        write_image(tmp_path / f"{index % 2}/{index}-copy.png", copy)
    assert el.evaluate(tmp_path, "texture")[0].accuracy.value < 0.65
    others = el.read_dataset(real_data("eurosat/test")).paths[::6]
    assert (el.train(tmp_path, "texture").predict_proba(others).max(1) > 0.9).mean() <= 0.02


def test_a_label_of_blank_pages_can_be_tested(tmp_path):
    for index in range(10):
        write_image(tmp_path / f"blank/{index}.png", np.full((56, 46), 255, np.uint8))
        write_image(tmp_path / f"printed/{index}.png", portrait(index))
    assert el.evaluate(tmp_path, "texture")[0].accuracy.value == 1


def test_the_photos_of_one_sitting_are_not_copies():
    halves = [el.read_dataset(real_data(f"orl/{half}")) for half in ("train", "test")]
    results = el.evaluate(halves[0], ["2dpca", "lbph", "faces"], test=halves[1])
    assert len(set(results[0].groups)) == 400
