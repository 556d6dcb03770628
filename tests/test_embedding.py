"""The face embedding, and the gallery that names people from it."""

import numpy as np
import pytest
from photos import HEADS, crop_of, photo_of
from scipy.ndimage import correlate
from support import cli, cli_json, people, write_image

import eigenlens as el
from eigenlens.faces._patterns import channels, cosine_signs, patch_histograms
from eigenlens.faces._population import photo_shares, ridge_directions

pytestmark = pytest.mark.slow


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def embedding_of(person, take):
    return el.find_faces(photo_of(person, take))[0].embedding


def test_patches_match_a_plain_count():
    rng, reach = np.random.default_rng(0), 6
    views = rng.uniform(0, 255, (2, 30, 30)).astype("f4")
    points = rng.uniform(-9, 39, (2, 2, 12, 2)) @ [1, 1j]  # some are partly or wholly outside

    def counts(view, point):
        offsets = (np.arange(30) + 0.5 - np.c_[[point.imag, point.real]]) * 1.5 / reach
        rows, columns = np.maximum(1 - np.abs(offsets[:, None] - np.c_[[-0.5, 0.5]]), 0)
        cells = np.einsum("ay,bx->abyx", rows, columns).reshape(4, -1)
        images = [(c.ravel(), len(ch.mirror_bins)) for ch in channels(view[None]) for c in ch.codes]
        return np.concatenate(
            [np.transpose([np.bincount(codes, cell, n) for cell in cells]) for codes, n in images]
        )

    tables = [channel.mirror_bins for channel in channels(views) for _ in channel.codes]
    in_a_mirror = np.concatenate([t + sum(map(len, tables[:i])) for i, t in enumerate(tables)])
    found = patch_histograms(views, points, reach)
    for view, (own, twins), patches in zip(views, points, found, strict=True):
        for point, twin, patch in zip(own, twins, patches, strict=True):
            plain, mirrored = counts(view, point), counts(view, twin)[in_a_mirror][:, [1, 0, 3, 2]]
            assert np.allclose(patch.T, np.sqrt(plain) + np.sqrt(mirrored), atol=1e-3)


@pytest.mark.parametrize(("length", "shape"), [(5, (30, 41)), (11, (70, 9))])
def test_cosine_signs_match_scipys_filters(length, shape):
    stack = np.random.default_rng(0).normal(size=(2, *shape)).astype("f4")
    taps = np.cos(np.pi * np.outer(range(3), np.arange(length) + 0.5) / length)
    pairs = (0, 1), (1, 0), (1, 1), (0, 2), (2, 0), (1, 2), (2, 1), (2, 2)
    expected = sum(
        (correlate(stack, np.outer(taps[down], taps[across])[None], mode="nearest") > 1e-3) << bit
        for bit, (down, across) in enumerate(pairs)
    )
    assert np.array_equal(cosine_signs(stack, length).codes[0], expected)


def test_mirrored_bins_are_those_of_the_mirror_image():
    views = np.random.default_rng(0).uniform(0, 255, (1, 40, 40)).astype("f4")
    for plain, other in zip(channels(views), channels(views[..., ::-1].copy()), strict=True):
        for codes, mirrored in zip(plain.codes, other.codes, strict=True):
            # A value within the margin round zero is negative on neither side.
            assert (plain.mirror_bins[codes] == mirrored[..., ::-1])[:, 3:-3, 3:-3].mean() > 0.99


def test_one_person_is_alike_in_every_framing_and_depth():
    head = HEADS["astronaut"]
    crops = [crop_of("astronaut", 0), head, head[:, ::-1], head / 255, head.astype("u2") * 16]
    crops.append(np.kron(head[30:170, 40:160], np.ones((9, 9), "u1")))
    rows = el.FaceEmbedding().transform(crops)
    assert rows.shape == (6, 1024) and rows.dtype == np.float32
    assert np.allclose(np.linalg.norm(rows, axis=1), 1)
    assert (rows @ embedding_of("astronaut", 0)).min() > 0.8
    assert np.abs(rows @ embedding_of("admiral", 0)).max() < 0.3
    assert np.allclose(el.FaceEmbedding().transform(crops[:1]), rows[0], atol=1e-5)


@pytest.mark.parametrize("shape", [(1, 1), (2, 300), (9000, 3), (24, 24)])
def test_any_picture_gives_a_row(shape):
    noise = np.random.default_rng(0).integers(0, 256, shape, "u1")
    assert np.isfinite(el.FaceEmbedding().transform([noise, 0 * noise])).all()


def test_find_faces_gives_what_a_model_compares():
    model = el.recipe("faces").fit([photo_of("admiral", 0)], ["admiral"])
    described = model[:-1].transform([photo_of("astronaut", 3)])[0]
    assert np.allclose(described, embedding_of("astronaut", 3), atol=1e-5)


@pytest.mark.parametrize("picture", [photo_of, crop_of])
@pytest.mark.parametrize(("known", "stranger"), [tuple(HEADS), tuple(HEADS)[::-1]])
def test_one_photo_names_its_person_and_no_other(picture, known, stranger, tmp_path):
    write_image(tmp_path / f"people/{known}/1.png", picture(known, 0))
    cli("train", tmp_path / "people", "-o", tmp_path / "model")
    probes = [
        write_image(tmp_path / f"{name}.png", photo_of(name, 5)) for name in (known, stranger)
    ]
    named, unknown = cli_json("predict", tmp_path / "model", *probes)
    assert (named["label"], unknown["label"]) == (known, None)
    score, threshold = unknown["candidates"][0]["score"], unknown["threshold"]
    assert score < threshold < named["candidates"][0]["score"]
    line = cli("predict", tmp_path / "model", probes[1]).stdout
    assert f"unknown  (most like {known}, similarity {score:.4g}" in line
    assert f"threshold {threshold:.4g}" in line


def test_near_copies_count_once():
    rng = np.random.default_rng(0)
    first, second, other, *probes = unit(rng.normal(size=(20, 1024)))
    burst = unit(first + 0.005 * rng.normal(size=(30, 1024)))
    plain = el.EmbeddingGallery().fit([first, second, other], [0, 0, 1])
    repeated = el.EmbeddingGallery().fit([*burst, second, other], [0] * 31 + [1])
    probes = [first, second, *probes]
    assert np.allclose(repeated.class_scores(probes), plain.class_scores(probes), atol=0.02)


def test_a_long_burst_counts_once_too():
    rows = np.repeat(np.eye(2, dtype="f4"), [2500, 1], 0)
    shares = photo_shares(rows, np.zeros(2501, int))
    assert shares[:-1].sum() == pytest.approx(1, 0.01) and shares[-1] == 1


@pytest.mark.parametrize("n_rows", [8, 40])
def test_both_ridge_systems_give_the_weighted_fit(n_rows):
    rng, codes = np.random.default_rng(0), np.arange(n_rows) % 3
    rows, shares = rng.normal(size=(n_rows, 12)), rng.uniform(0.1, 1, n_rows)
    weighted = rows.T * shares
    expected = np.linalg.solve(weighted @ rows + 2 * np.eye(12), weighted @ np.eye(3)[codes]).T
    assert np.allclose(ridge_directions(rows, shares, codes, 2), unit(expected))


def test_the_threshold_rises_with_people_and_caution():
    rows = np.random.default_rng(0).normal(size=(200, 1024))
    thresholds = [
        el.EmbeddingGallery(false_accept_rate=rate, shipped_statistics=True)
        .fit(rows[:n], range(n))
        .threshold_
        for n, rate in ((1, 0.05), (1, 0.01), (15, 0.01), (15, 0.001))
    ]
    assert (np.diff(thresholds) > 0).all()


def test_what_is_unlike_any_face_is_not_named():
    rows = np.random.default_rng(0).normal(size=(500, 1024))
    gallery = el.EmbeddingGallery(shipped_statistics=True).fit(rows[:10], range(10))
    assert gallery.accepts(rows, gallery.class_scores(rows)).tolist() == [True] * 10 + [False] * 490


def test_the_grid_counts_only_in_harsh_light_and_raises_no_score():
    images, labels = people(range(4))
    model = el.recipe("faces").fit(images, labels)
    shaded = (images * np.geomspace(0.02, 1, images.shape[2])).astype("u1")
    rows = model["describe"].transform([*images[:4], *shaded[:4]])
    assert rows[:4, -1].max() < 0.2 and rows[4:, -1].min() == 1
    plain = el.EmbeddingGallery().fit(model["classify"].gallery_[:, :1024], labels)
    losses = plain.class_scores(rows[:, :1024]) - model["classify"].class_scores(rows)
    assert np.allclose(losses.min(1), 0, atol=1e-5) and losses[4:].max(1).min() > 0.1
    photos = el.recipe("faces").fit([photo_of("admiral", 0)], ["admiral"])
    assert photos["classify"].gallery_.shape == (1, 1024)


def test_other_rows_are_refused():
    with pytest.raises(el.InputError, match="FaceEmbedding's 1,024 values"):
        el.EmbeddingGallery(shipped_statistics=True).fit(np.eye(3), range(3))


def test_auto_tells_people_from_traits():
    crops = [crop_of(person, take) for person in HEADS for take in range(12)]
    assert el.recipe().fit(crops, np.repeat(list(HEADS), 12)).about["recipe"] == "faces"
    moods = el.recipe().fit([crop_of("admiral", take) for take in range(40)], ["a", "b"] * 20)
    assert moods.about["recipe"] == "attribute"


@pytest.mark.parametrize("options", [[], ["--no-detect"]])
def test_one_label_of_textures_is_taken_for_good_parts(options, doctest_namespace, tmp_path):
    for file in (doctest_namespace["sample_folder"] / "train/brick").iterdir():
        write_image(tmp_path / "data/brick" / file.name, el.read_image(file))
    message = cli("train", tmp_path / "data", "-o", tmp_path / "m", *options).stderr
    assert "one label and show no faces" in message and el.load(tmp_path / "m").recipe == "defects"


def test_the_headline_says_who_is_named(tmp_path):
    for person in HEADS:
        for take in range(2):
            write_image(tmp_path / f"{person}/{take}.png", photo_of(person, take))
    (result,) = cli_json("evaluate", tmp_path, "--first", 1)
    assert (result["known_named"], result["strangers_named"]) == (1, 0)
    header = next(
        s
        for s in cli("evaluate", tmp_path, "--first", 1).stdout.splitlines()
        if s.startswith("Recipe")
    )
    assert header.split()[:6] == ["Recipe", "Accuracy", "Known", "named", "Strangers", "named"]
    (tmp_path / "admiral/1.png").unlink()
    assert cli_json("evaluate", tmp_path, "--first", 1)[0]["known_named"] == 1


def test_a_large_gallery_is_edited_as_if_fitted_afresh(monkeypatch, tmp_path):
    monkeypatch.setattr("eigenlens.faces._gallery._KEEPS_SCATTER_FROM", 1100)
    rng = np.random.default_rng(0)
    rows = np.repeat(rng.normal(size=(400, 1024)), 3, 0) + rng.normal(0, 0.4, (1200, 1024))
    labels = np.array([f"p{index // 3}" for index in range(1200)])
    el.save(el.EmbeddingGallery().fit(rows[:1190], labels[:1190]), tmp_path / "gallery")
    gallery = el.load(tmp_path / "gallery")
    gallery.edit(np.ones(1190, bool), rows[1190:], labels[1190:], [""] * 10)
    fresh = el.EmbeddingGallery().fit(rows, labels)
    assert np.allclose(gallery.shares_, fresh.shares_) and fresh.shares_.min() < 0.9
    assert np.allclose(gallery.scatter_, fresh.scatter_, atol=1e-5)
    assert np.allclose(gallery.class_scores(rows), fresh.class_scores(rows), atol=1e-5)
