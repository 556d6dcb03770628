"""The recipe `texture` uses colour, and answers "unknown" for what it was not trained on."""

import io
from itertools import compress

import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image
from skimage import data
from sklearn.base import clone
from support import ROOT, cli, cli_json, real_data, write_image

import eigenlens as el
from eigenlens.kernels._colour import add_colour_moments
from eigenlens.web._api import create_app
from eigenlens.web._service import Service

SURFACES = {"brick": data.brick(), "grass": data.grass(), "gravel": data.gravel()}
TINTS = {"red": (1, 0.3, 0.3), "green": (0.3, 0.657, 0.3)}  # equally bright


def patches(image, half, side=64):
    """The 32 patches of the upper or the lower half."""
    return [
        image[y + 256 * half :][:side, x : x + side]
        for y in range(0, 256, 64)
        for x in range(0, 512, 64)
    ]


def surfaces(half, names=SURFACES):
    """Alternate patches, so that both halves have the same light."""
    images = [
        p for name in names for part in (0, 1) for p in patches(SURFACES[name], part)[half::2]
    ]
    return images, np.repeat(list(names), 32)


def tinted(image, tint):
    return np.rint(image[..., None] * np.array(tint)).astype(np.uint8)


def cloths(half):
    grey = surfaces(half, ["grass"])[0]
    return [tinted(i, tint) for tint in TINTS.values() for i in grey], np.repeat(list(TINTS), 32)


def answers(model, images):
    return list(el.predict_files(model, list(images)))


def refused(model, images):
    return np.mean([answer.label is None for answer in answers(model, images)])


@pytest.fixture(scope="module")
def grey_model():
    return el.recipe("texture").fit(*surfaces(0, ["grass", "gravel"]))


@pytest.fixture(scope="module")
def colour_model():
    return el.recipe("texture").fit(*cloths(0))


@pytest.mark.parametrize("shape", [(1, 1), (2, 9), (13, 7), (40, 2200), (70, 51)])
def test_the_moments_are_those_of_their_definition(shape):
    pixels = np.random.default_rng(0).uniform(0, 255, (*shape, 3)).astype("f4")
    add_colour_moments(pixels, moments := np.zeros((3, 10, 10)))
    planes = np.tensordot([[4, 4, 4], [6, 0, -6], [-3, 6, -3]], pixels, (1, 2)) / 12
    for level in moments:
        height, width = planes.shape[1] // 2, planes.shape[2] // 2
        planes = planes[:, : 2 * height, : 2 * width].reshape(3, height, 2, width, 2).mean((2, 4))
        middle, up, down = planes[:, 1:-1, 1:-1], planes[:, :-2, 1:-1], planes[:, 2:, 1:-1]
        left, right = planes[:, 1:-1, :-2], planes[:, 1:-1, 2:]
        slopes, curves = np.hypot(right - left, down - up), 4 * middle - up - down - left - right
        rows = np.concatenate([middle, slopes, curves, np.ones_like(middle[:1])])
        expected = np.triu(np.einsum("iyx,jyx->ij", rows, rows))
        assert np.allclose(level, expected, 1e-4, 1e-6 * expected.max())


@pytest.mark.parametrize("photo", [data.coffee()[:96, :96], np.tile(data.coffee(), (2, 2, 1))])
def test_colour_values_ignore_exposure_and_depth(photo):
    forms = photo, photo * 0.7, photo.astype("u2") * 16, photo / 255, data.chelsea()
    first, *alike, other = el.TextureDescriptor(colour=True).transform(list(forms))[:, 1600:]
    assert max(np.linalg.norm(row - first) for row in alike) < np.linalg.norm(other - first) / 20


def test_colour_tells_what_patterns_cannot(colour_model):
    images, labels = cloths(1)
    assert colour_model.score(images, labels) == 1 and refused(colour_model, images) < 0.1
    assert colour_model.score([(0.7 * image).astype("u1") for image in images], labels) == 1
    assert refused(colour_model, [tinted(i[..., 1], (0.3, 0.5, 1)) for i in images]) == 1
    without = el.recipe("texture").set_params(describe__colour=False).fit(*cloths(0))
    assert without[-1].n_features_in_ == 1600 and without[-1].colour_share_ == 0


def test_red_and_green_cotton_are_told_apart_also_in_jpegs():
    images = list(map(el.read_image, sorted(real_data("kth-tips/train/cotton").iterdir())[:40]))
    images = [
        tinted(image, tint) for image, tint in zip(images, [*TINTS.values()] * 20, strict=True)
    ]
    labels, is_trained = np.array([*TINTS] * 20), np.arange(40) % 4 < 2
    model = el.recipe("texture").fit(list(compress(images, is_trained)), labels[is_trained])
    files = [io.BytesIO() for _ in range(20)]
    for image, file in zip(compress(images, ~is_trained), files, strict=True):
        Image.fromarray(image).save(file, "JPEG", quality=90)
    found = answers(model, [file.getvalue() for file in files])
    assert np.mean([answer.label for answer in found] == labels[~is_trained]) >= 0.8


def test_one_picture_a_label_is_enough_for_colour():
    images, labels = cloths(0)
    assert el.recipe("texture").fit(images[::32], labels[::32]).score(*cloths(1)) == 1


def test_colour_that_misleads_is_left_out():
    rng, (images, labels) = np.random.default_rng(0), surfaces(0)
    model = el.recipe("texture").fit([tinted(i, rng.uniform(0.2, 1, 3)) for i in images], labels)
    assert model[-1].colour_share_ <= 0.25 and model.score(*surfaces(1)) > 0.9


def test_a_grey_set_is_learned_as_without_colour_even_as_rgb(grey_model):
    images, labels = surfaces(0, ["grass", "gravel"])
    as_rgb = el.recipe("texture").fit([np.dstack([image] * 3) for image in images], labels)
    plain = el.KernelRidge(n_views=2).fit(el.TextureDescriptor().transform(images), labels)
    probes = surfaces(1)[0]
    expected = plain.predict_proba(el.TextureDescriptor().transform(probes))
    for model in grey_model, as_rgb:
        assert np.allclose(model.predict_proba(probes), expected, atol=1e-5)


@pytest.mark.parametrize("as_rgb", [False, True])
def test_a_colour_model_says_that_it_cannot_judge_grey(as_rgb, colour_model):
    grey = surfaces(1, ["grass"])[0][0]
    (answer,) = el.identify(colour_model, picture := np.dstack([grey] * 3) if as_rgb else grey)
    assert (answer.label, answer.reason) == (None, "no colour")
    for method in colour_model.predict, colour_model.predict_proba:
        with pytest.raises(el.InputError, match="cannot judge 1 grey picture"):
            method([picture])


def test_grey_pictures_get_the_label_that_was_trained_on_grey():
    (images, labels), (bricks, _) = cloths(0), surfaces(0, ["brick"])
    model = el.recipe("texture").fit(images + bricks, [*labels, *["brick"] * 32])
    found = [a.label or a.reason for a in answers(model, surfaces(1, ["brick", "grass"])[0])]
    assert found[:32].count("brick") >= 28 and set(found[32:]) == {"no colour"}


def test_a_new_surface_is_unknown_with_its_candidate_and_threshold(grey_model):
    images, labels = surfaces(1, ["grass", "gravel", "brick"])
    found = answers(grey_model, images)
    assert np.mean([a.label == label for a, label in zip(found, labels[:64], strict=False)]) > 0.9
    assert np.mean([a.reason == "stranger" for a in found[64:]]) > 0.9
    for answer, best in zip(found, grey_model.predict(images), strict=True):
        assert answer.candidates[0].label == best
        assert (answer.candidates[0].score >= answer.threshold) == (answer.label is not None)
    head, rows = grey_model[-1], grey_model[:-1].transform(images)
    assert head.accepts(rows, head.class_scores(rows)).tolist() == [bool(a.label) for a in found]
    assert np.allclose(grey_model.predict_proba(images).sum(1), 1)


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("n_landmarks", [5000, 150])
def test_the_rate_is_the_share_that_is_refused(copies, n_landmarks):
    rng = np.random.default_rng(0)
    centres, labels = rng.normal(size=(4, 40)), np.arange(4300) % 4
    rows = np.tile(centres[labels] + rng.normal(size=(4300, 40)) * (0.4 + labels[:, None] / 4), 2)
    head = el.TextureRidge(n_landmarks=n_landmarks)
    head.fit(np.repeat(rows[:300], copies, 0), np.repeat(labels[:300], copies))
    for rate in 0, 0.03, 0.2:
        share = 1 - head.set_params(false_reject_rate=rate).decide(rows[300:]).named.mean()
        assert share == pytest.approx(rate, abs=2 * (rate / min(300, n_landmarks / 2)) ** 0.5)


@pytest.mark.parametrize("n_pictures", [1, 3, 32])
def test_blank_pictures_and_noise_are_never_labelled(n_pictures):
    images, labels = surfaces(0)
    chosen = np.flatnonzero(np.arange(96) % 32 < n_pictures)
    model = el.recipe("texture").fit([images[i] for i in chosen], labels[chosen])
    model[-1].false_reject_rate, rng = 0, np.random.default_rng(0)
    for shape in (30, 30), (64, 64, 3), (300, 500):
        noises = [rng.normal(128, spread, shape).clip(0, 255).astype("u1") for spread in (2, 90)]
        blanks = [np.full(shape, value, "u1") for value in (0, 90, 255)]
        reasons = [answer.reason for answer in answers(model, noises + blanks)]
        assert reasons == ["noise"] * 2 + ["blank"] * 3


def test_a_label_may_look_blank_but_a_stray_blank_is_not_learned(notes, tmp_path):
    images, labels = surfaces(0, ["brick", "grass"])
    blanks = [np.full((64, 64), value, "u1") for value in (40, 50, 60)]
    stray = el.recipe("texture").fit(images + blanks[:1], [*labels, "brick"])
    assert "the picture is blank" in notes.text and el.identify(stray, blanks[1])[0].label is None
    el.save(el.recipe("texture").fit(images + blanks, [*labels, *["empty"] * 3]), tmp_path / "m")
    assert el.identify(el.load(tmp_path / "m"), blanks[0] + 5)[0].label == "empty"


def test_a_blank_among_few_pictures_excuses_no_other(notes):
    images, labels = surfaces(0)
    blank = np.zeros((64, 64), "u1")
    model = el.recipe("texture").fit([*images, data.moon(), blank], [*labels, "moon", "moon"])
    assert el.identify(model, blank + 255)[0].reason == "blank"
    assert "image 97: the picture is blank" in notes.text
    assert "will often be unknown: moon" in notes.text


def test_faint_deep_pictures_are_not_blank():
    (images, labels), probes = surfaces(0), surfaces(1)[0]
    model = el.recipe("texture").fit([i.astype("u2") // 4 + 30_000 for i in images], labels)
    assert (
        model.n_train_ == 96
        and refused(model, [i.astype("u2") // 4 + 30_000 for i in probes]) < 0.1
    )


@pytest.mark.parametrize("seed", range(3))
def test_colour_is_found_in_small_labels(seed):
    (images, labels), (coloured, tints) = surfaces(0), cloths(0)
    images, labels = images * 3 + coloured[::11], np.r_[labels, labels, labels, tints[::11]]
    order = np.random.default_rng(seed).permutation(len(labels))
    model = el.recipe("texture").fit([images[i] for i in order], labels[order])
    assert model.score(*cloths(1)) == 1


def test_what_is_far_from_everything_is_refused_however_odd_a_training_picture_is(notes):
    rows = np.random.default_rng(0).normal(size=(7, 40))
    rows[0] *= 30
    head = el.TextureRidge().fit(rows[:6], list("aaabbb"))
    assert not head.decide(rows[6:] * 100).named[0] and "under 8 pictures" in notes.text
    with pytest.raises(el.SettingError, match="false_reject_rate"):
        head.set_params(false_reject_rate=3).decide(rows)


def test_a_saved_model_answers_alike_and_a_refit_looks_for_colour_again(colour_model, tmp_path):
    el.save(colour_model, tmp_path / "m")
    loaded, probes = el.load(tmp_path / "m"), cloths(1)[0][::8] + surfaces(1)[0][::16]
    assert answers(loaded, probes) == answers(colour_model, probes)
    assert not loaded.fit(*surfaces(0))["describe"].colour_
    assert loaded.fit(*cloths(0))["describe"].colour_ and clone(loaded)["describe"].colour == "auto"


def test_a_released_model_gains_unknown(tmp_path):
    model = el.load(ROOT / "tests/models/format-2/texture.eigenlens")
    el.save(model, tmp_path / "m")
    for own in model, el.load(tmp_path / "m"):
        reasons = [el.identify(own, i)[0].reason for i in (data.gravel(), np.zeros((64, 64)))]
        assert reasons == ["stranger"] * 2


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    root = tmp_path_factory.mktemp("cloths")
    for half, name in enumerate(["train", "test"]):
        for index, (image, label) in enumerate(zip(*cloths(half), strict=True)):
            write_image(root / name / label / f"{index}.png", image)
    for index, image in enumerate(surfaces(0, ["brick"])[0][:5]):
        write_image(root / "others" / f"{index}.png", tinted(image, TINTS["red"]))
    cli("train", root / "train", "-o", root / "m", "--recipe", "texture")
    return root


def test_the_command_line_says_unknown_and_takes_the_rate(files):
    plain = cli("predict", files / "m", files / "others/0.png").stdout
    assert ": unknown  (most like red, probability" in plain and "threshold" in plain
    rows = cli_json("predict", files / "m", files / "others", "--false-reject-rate", "0")
    assert [row["label"] for row in rows] == ["red"] * 5


@pytest.mark.parametrize("saved", [False, True])
def test_evaluate_reports_the_shares_refused(saved, files, tmp_path):
    fresh = files / "train", "--test", files / "test", "--recipe", "texture"
    given = "evaluate", *((files / "test", "--model", files / "m") if saved else fresh)
    (row,) = cli_json(*given, "--strangers", files / "others", "--report", tmp_path / "r.html")
    assert row["accuracy"] == 1 and row["known_refused"] < 0.1 and row["strangers_named"] == 0
    assert "Known refused" in (tmp_path / "r.html").read_text() + cli(*given).stdout
    assert cli_json(*given, "--false-reject-rate", "0.5")[0]["known_refused"] > 0.2


def test_the_api_answers_unknown(files):
    client = TestClient(create_app(Service(files / "m")), base_url="http://127.0.0.1")
    sent = client.post("/api/predict?evidence=true", content=(files / "others/0.png").read_bytes())
    (answer,) = sent.json()["answers"]
    assert (answer["label"], answer["reason"]) == (None, "stranger") and answer["evidence"]
    assert answer["candidates"][0]["score"] < answer["threshold"]


def test_nothing_says_faces_about_tiles(files, tmp_path):
    said = cli("train", files / "train", "-o", tmp_path / "m").output
    said += (
        cli("evaluate", files / "train").output
        + cli("predict", tmp_path / "m", files / "others").output
    )
    said += (
        cli("features", files / "train", "-o", tmp_path / "f.csv").output
        + cli("info", tmp_path / "m").output
    )
    assert "face" not in said.replace("surface", "").replace(str(tmp_path), "")


def test_a_texture_model_cannot_sort_people(grey_model):
    with pytest.raises(el.InputError, match="recipe faces"):
        el.sort_faces([data.astronaut()], grey_model)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "accuracy"), [("eurosat", 0.92), ("kth-tips", 1)])
def test_the_targets_on_real_textures(name, accuracy):
    model, test = el.train(real_data(f"{name}/train")), el.read_dataset(real_data(f"{name}/test"))
    images = [np.array(Image.open(path)) for path in test.paths]
    assert (right := model.score(images, test.labels)) >= accuracy
    darker = [np.rint(0.7 * image).astype("u1") for image in images]
    assert model.score(darker, test.labels) >= right - 0.02 and refused(model, images) <= 0.05
    assert refused(model, sorted(real_data("faceless").glob("*.jpg"))[::20]) >= 0.97


@pytest.mark.slow
def test_materials_that_were_left_out_are_refused():
    known = el.read_dataset(real_data("kth-tips/train"))
    rows, shares = el.TextureDescriptor().transform(list(map(el.read_image, known.paths))), []
    for seed in range(20):
        names = np.random.default_rng(seed).permutation(np.unique(known.labels))[:3]
        absent = np.isin(known.labels, names)
        head = el.TextureRidge().fit(rows[~absent], known.labels[~absent])
        shares.append(1 - head.decide(rows[absent]).named.mean())
    assert np.mean(shares) >= 0.85


def test_pictures_of_very_different_sizes_keep_their_own_answers(grey_model):
    images = [
        np.tile(data.grass(), (5, 4)) if i % 13 == 5 else p
        for i, p in enumerate(surfaces(1)[0][:40])
    ]
    found = answers(grey_model, images)
    assert [answer.path for answer in found] == [f"image {i}" for i in range(40)]
    assert [a.label for a in found] == [el.identify(grey_model, i)[0].label for i in images]
