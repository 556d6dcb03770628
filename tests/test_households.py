"""Who is named in galleries of real photos. The measures are those of the benchmark."""

import numpy as np
import pytest
from support import real_data

import eigenlens as el
from benchmarks import households
from benchmarks._galleries import drawn, in_sunglasses, people, unseen_fairface
from benchmarks._recognisers import recognisers


@pytest.fixture(scope="module")
def systems():
    real_data("lfw")
    return list(recognisers().values())[:2]


def test_people_are_named_from_few_photos(systems):
    assert households.mean_known_rates(systems[0], 48, 1, 5)[0] >= 0.83
    assert households.mean_known_rates(systems[0], 4, 3, 100)[1] >= 0.75
    assert households.mean_known_rates(systems[0], 1, 1, 300)[1] >= 0.65


@pytest.mark.parametrize("which", [0, 1], ids=["faces", "format-1"])
def test_no_household_names_many_strangers(which, systems):
    rates = households.household_rates(systems[which], 60)
    assert rates.mean() <= 0.015 and rates.max() <= 0.05
    assert households.one_camera_rates(systems[which], 60).mean() <= 0.015


def test_a_newcomer_lets_in_few_of_their_like(systems):
    lfw = people("lfw/train")
    for gallery in (lfw, drawn(lfw, 4, 3, np.random.default_rng(0))):
        for source in (people("orl/test"), people("yale-b/train"), in_sunglasses()):
            assert households.newcomer_rates(systems[0], gallery, source).mean() <= 0.03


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
