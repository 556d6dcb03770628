"""A gallery promises a rate of strangers only where it has statistics for the very features."""

import numpy as np
import pytest
from photos import HEADS, crop_of, photo_of
from sklearn.pipeline import Pipeline, make_pipeline
from support import people, portrait, real_data

import eigenlens as el


def foreign(n_people, width, seed=0):
    """Two photos of each, in features that have much in common, as many networks give."""
    rng = np.random.default_rng([seed, width])
    return 2 + rng.normal(size=(n_people, width)) + rng.normal(0, 0.5, (2, n_people, width))


def named(gallery, rows):
    return gallery.accepts(rows, gallery.class_scores(rows))


@pytest.mark.parametrize("width", [128, 512, 1024])
def test_other_features_name_nobody_until_they_are_calibrated(width, notes):
    first, second = foreign(3010, width)
    gallery = el.EmbeddingGallery().fit(first[:10], range(10))
    assert "names nobody until" in notes.text and gallery.threshold_ is None
    assert not named(gallery, second).any()
    assert gallery.predict(second[:10]).tolist() == list(range(10))
    gallery.calibrate(first[10:1010])
    assert named(gallery, second[:10]).all() and named(gallery, second[1010:]).mean() <= 0.02


@pytest.mark.parametrize("rate", [0.01, 0.1])
def test_the_rate_holds_on_average_from_the_fewest_strangers(rate):
    rates = []
    for seed in range(60):
        rows, count = foreign(600, 256, seed)[0], round(1 / rate) - 1
        gallery = el.EmbeddingGallery(false_accept_rate=rate).fit(rows[:5], range(5))
        rates.append(named(gallery.calibrate(rows[5 : 5 + count]), rows[200:]).mean())
    assert rate / 10 < np.mean(rates) <= 1.2 * rate


def test_too_few_strangers_promise_nothing():
    rows = foreign(200, 64)[0]
    gallery = el.EmbeddingGallery().fit(rows[:3], range(3))
    with pytest.raises(el.InputError, match="at least 99 strangers, got 50"):
        gallery.calibrate(rows[3:53])
    assert named(gallery.calibrate(rows[3:]), rows[:3]).all()
    assert not named(gallery.set_params(false_accept_rate=0.001), rows[:3]).any()


def test_a_calibration_follows_edits_and_is_saved(tmp_path):
    model = make_pipeline(el.Resize(16), el.PCA(20), el.EmbeddingGallery())
    model.fit(*people(range(6), range(6)))
    (answer,) = el.identify(model, portrait(0, 9))
    assert (answer.label, answer.reason, answer.threshold) == (None, "not calibrated", None)
    model[-1].calibrate(model[:-1].transform(people(range(100, 300), [0])[0]))
    before = model[-1].threshold_
    el.add(model, "new", people([7])[0])
    el.save(model, tmp_path / "model")
    loaded = el.load(tmp_path / "model")
    assert loaded[-1].threshold_ == model[-1].threshold_ != before
    assert [el.identify(loaded, portrait(p, 9))[0].label for p in (0, 7)] == ["p0", "new"]


@pytest.mark.slow
def test_our_own_embeddings_need_no_calibration():
    data = el.read_dataset(real_data("lfw/train")).take(np.arange(0, 480, 8))
    rows = np.array([el.find_faces(path)[0].embedding for path in data.paths])
    assert all(el.EmbeddingGallery().fit([row], ["a"]).shipped_statistics_ for row in rows)
    for changed in rows[:, ::-1], np.abs(rows) ** 0.3, rows / rows.std(0):
        assert not el.EmbeddingGallery().fit(changed, data.labels).shipped_statistics_


@pytest.mark.slow
@pytest.mark.parametrize("picture", [photo_of, crop_of])
def test_a_plain_pipeline_of_the_same_steps_answers_as_the_recipe(picture):
    images, labels = [picture(person, 0) for person in HEADS], list(HEADS)
    models = el.recipe("faces"), Pipeline(el.recipe("faces").steps)
    ours, plain = (el.identify(m.fit(images, labels), picture("admiral", 5), top=2) for m in models)
    assert ours == plain and ours[0].label == "admiral"


@pytest.mark.parametrize("grid", [(2, 2), (8, 8)])
def test_the_recipe_with_another_describer_names_nobody(grid, notes):
    model = el.recipe("faces", detect=False).set_params(describe=el.LBPHistogram(grid=grid))
    (answer,) = el.identify(model.fit(*people()), portrait(0, 9))
    assert (answer.label, answer.reason) == (None, "not calibrated") and "calibrate" in notes.text


def test_a_stranger_who_is_enrolled_stops_being_one(notes):
    first, second = foreign(110, 128)
    gallery = el.EmbeddingGallery().fit(first[:10], range(10)).calibrate(first[9:])
    gallery.edit(np.ones(10, bool), first[10:11], [10], [""])
    assert named(gallery, second[:11]).all()
    gallery.edit(np.ones(11, bool), first[11:12], [11], [""])
    assert gallery.threshold_ is None and "calibrate again" in notes.text
