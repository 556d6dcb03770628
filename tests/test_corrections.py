"""A photo that was enrolled under the wrong name can be moved to the right one."""

from itertools import compress

import numpy as np
import pytest
from photos import HEADS, photo, photo_of
from PIL import Image, ImageFilter
from skimage import data
from support import GALLERY_RECIPES, cli, people, portrait, real_data

import eigenlens as el

COUPLE = photo([(50, 50, 300)]).copy()
COUPLE[300:520, 500:720] = Image.fromarray(HEADS["admiral"]).resize((220, 220))


def counts(model):
    return el.summarize(model)["photos_per_label"]


@pytest.mark.parametrize("name", GALLERY_RECIPES)
def test_a_move_leaves_the_photo_with_one_label(name, notes):
    (images, labels), picture = people(range(8), range(2)), portrait(0, 9)
    before = dict.fromkeys(labels.tolist(), 2)  # more labels than an answer has candidates
    model = el.recipe(name).fit([*images, *[picture] * 8], [*labels, *before])
    assert el.add(model, "p0", picture) == 0
    assert counts(model) == dict.fromkeys(before, 3)
    assert "p1, p2, p3, p4, p5 and 2 more has this very photo" in notes.text
    assert el.add(model, "p0", picture, move=True) == 0
    assert counts(model) == before | {"p0": 3}
    assert el.add(model, "new", [picture, picture, portrait(0, 8)], move=True) == 2
    assert counts(model) == before | {"new": 2}


def test_a_copy_is_found_under_a_label_that_scores_low():
    model = el.recipe("lbph").set_params(classify__rule="class_mean").fit(*people(range(8)))
    el.add(model, "p7", portrait(0, 9))
    for person in range(1, 7):  # look-alikes, which outscore the one copy
        el.add(model, f"p{person}", [portrait(0, 10 * person + take) for take in range(4)])
    assert el.identify(model, portrait(0, 9), top=8)[0].candidates[-1].label == "p7"
    el.add(model, "p0", portrait(0, 9), move=True)
    assert (counts(model)["p0"], counts(model)["p7"]) == (5, 4)


def test_the_command_line_moves_only_when_told(model_file, folders):
    file = folders / "train/p1/0.png"
    assert "--move takes it away" in cli("add", model_file, "p2", file).stderr
    assert "It moves to p2" in cli("add", model_file, "p2", file, "--move").stderr
    assert [counts(el.load(model_file))[label] for label in ("p1", "p2")] == [3, 5]


def test_a_colour_jpeg_is_the_same_photo_as_its_pixels(tmp_path):
    vivid = np.clip(data.astronaut()[:256, 96:352] * [1.6, 1.2, 0.6], 0, 255).astype(np.uint8)
    Image.fromarray(vivid).save(file := tmp_path / "a.jpg")
    pixels = np.asarray(Image.open(file))
    assert (el.read_image(file) != np.asarray(Image.fromarray(pixels).convert("L"))).any()
    model = el.recipe("faces").fit([photo_of("admiral", 0)], ["Grace"])
    el.add(model, "Zoe", file)
    el.add(model, "Eileen", pixels, move=True)
    assert counts(model) == {"Eileen": 1, "Grace": 1}


@pytest.mark.parametrize("name", ["faces", "lbph"])
def test_a_move_in_a_group_photo_does_not_guess_the_face(name):
    model = el.recipe(name, detect=True).fit([photo_of("astronaut", 0)], ["Eileen"])
    el.add(model, "Grase", COUPLE, face=2)
    el.remove(model, "Eileen")
    with pytest.raises(el.InputError, match=r"another label has face 2\. .* with `face`"):
        el.add(model, "Eileen", COUPLE, move=True)
    assert counts(model) == {"Grase": 1}
    el.add(model, "Grace", COUPLE, face=2, move=True)
    assert counts(model) == {"Grace": 1}
    assert el.identify(model, COUPLE)[1].label == "Grace"
    el.add(model, "Eileen", COUPLE, face=1, move=True)
    with pytest.raises(el.InputError, match="with `face`"):
        el.add(model, "Ann", COUPLE, move=True)
    assert counts(model) == {"Eileen": 1, "Grace": 1}


def test_a_move_in_a_group_photo_takes_the_face_that_is_known():
    model = el.recipe("faces").fit([photo_of("astronaut", 0)], ["Eileen"])
    el.add(model, "Grace", COUPLE, face=2)
    el.add(model, "Eileen", COUPLE, move=True)
    assert counts(model) == {"Eileen": 2, "Grace": 1}


def test_a_shrunk_copy_moves_or_is_pointed_out(notes):
    head = Image.fromarray(HEADS["astronaut"])
    model = el.recipe("faces", detect=True).fit([photo_of("admiral", 0)], ["Grace"])
    el.add(model, "Zoe", head, names=["big.png"])
    el.add(model, "Eileen", head.resize((60, 60)), move=True)
    assert counts(model) == {"Eileen": 1, "Grace": 1, "Zoe": 1}
    assert "it is much like big.png of Zoe" in notes.text
    el.add(model, "Eileen", head.resize((100, 100)), move=True)
    assert counts(model) == {"Eileen": 2, "Grace": 1}


def test_no_child_is_taken_for_a_copy_of_another():
    album = el.read_dataset(real_data("fg-net") / "labels.csv")
    children = album.take(np.flatnonzero(album.column("age").astype(int) < 6))
    blurred = [Image.open(path).filter(ImageFilter.GaussianBlur(6)) for path in children.paths]
    found = np.array([bool(el.find_faces(picture)) for picture in blurred])
    blurred, labels = list(compress(blurred, found)), children.labels[found]
    first = labels < np.sort(labels)[len(labels) // 2]
    model = el.recipe("faces", detect=True).fit(list(compress(blurred, first)), labels[first])
    before = counts(model)
    added = el.add(model, "new", list(compress(blurred, ~first)), face=1, move=True)
    assert counts(model) == before | {"new": added}


def test_close_rows_of_one_value_are_not_copies():
    gallery = el.NearestNeighbor().fit([[-5.0], [5.0]], ["a", "b"])  # as two labels' LDA gives
    assert gallery.holds([[5.002], [5.00002], [5.002]], "b").tolist() == [False, True, True]
    assert gallery.likeness([[5.002], [5.00002]]).tolist() == [[False, False], [False, True]]
