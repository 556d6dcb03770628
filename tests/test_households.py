"""Who is named in galleries of real photos. The measures are those of the benchmark."""

import numpy as np
import pytest
from format_1 import FittedFaceGallery
from sklearn.pipeline import make_pipeline
from support import real_data

import eigenlens as el
from benchmarks import households
from benchmarks._galleries import drawn, in_masks, in_sunglasses, loose, people, unseen_fairface
from benchmarks._recognisers import Ours, recognisers
from eigenlens.store._retired import FaceDescriptor


@pytest.fixture(scope="module")
def systems():
    real_data("lfw")
    steps = el.Grey(), el.FaceCrop(), el.Resize((80, 64)), FaceDescriptor(), FittedFaceGallery()
    old = el.train(
        el.read_dataset(real_data("lfw/train")).take(np.arange(12)), make_pipeline(*steps)
    )
    return recognisers()["`faces`"], Ours(old)


def test_people_are_named_from_few_photos(systems):
    assert households.mean_known_rates(systems[0], 48, 1, 5)[0] >= 0.83
    assert households.mean_known_rates(systems[0], 4, 3, 100)[1] >= 0.75
    assert households.mean_known_rates(systems[0], 1, 1, 300)[1] >= 0.65


@pytest.mark.parametrize("which", [0, 1], ids=["faces", "format-1"])
def test_no_household_names_many_strangers(which, systems):
    rates = households.household_rates(systems[which], 60)
    assert rates.mean() <= 0.015 and rates.max() <= 0.05


@pytest.mark.parametrize("name", ["orl/test", "yale-b/train"])
def test_strangers_from_the_same_camera(name):
    real_data(name)
    assert households.one_camera_rates(recognisers(name)["`faces`"], name, 100).mean() <= 0.015


def test_a_newcomer_lets_in_few_of_their_like(systems):
    lfw = people("lfw/train")
    for gallery in (lfw, drawn(lfw, 4, 3, np.random.default_rng(0))):
        for source in (people("orl/test"), people("yale-b/train"), in_sunglasses(), in_masks()):
            assert households.newcomer_rates(systems[0], gallery, source).mean() <= 0.03


def test_format_1_lets_in_few_others_in_sunglasses(systems):
    rates = households.newcomer_rates(systems[1], people("lfw/train"), in_sunglasses())
    assert rates.mean() <= 0.05


def test_a_folder_of_guests_does_not_hide_the_family():
    real_data("lfw")
    family = [photo for photos in list(people("lfw/train").values())[:2] for photo in photos[:3]]
    photos = [photo.read("L") for photo in [*family, *loose("lfw/strangers")[:10]]]
    model = el.recipe().fit(photos, np.repeat(["ann", "bob", "guests"], [3, 3, 10]))
    assert model.about["recipe"] == "faces"


def test_auto_takes_households_for_people_and_genders_for_traits():
    real_data("lfw")
    assert set(households.auto_picks(40)) == {"faces"}
    rows = unseen_fairface()
    for start in range(0, 25, 5):
        chosen = [
            row["path"]
            for label in ("female", "male")
            for row in [row for row in rows if row["label"] == label][start : start + 5]
        ]
        model = el.recipe().fit([el.read_image(path) for path in chosen], np.repeat([0, 1], 5))
        assert model.about["recipe"] == "attribute"
