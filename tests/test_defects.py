"""The recipe `defects`, through Python and the command line."""

import csv
import io
import json
import pickle
import shutil
import tracemalloc
from copy import deepcopy
from functools import partial

import av
import numpy as np
import pytest
from PIL import Image
from products import cloth, key, with_spot, write
from samples import write_parts
from scipy.ndimage import gaussian_filter
from sklearn.metrics import roc_auc_score
from support import MARKUP, ROOT, cli, cli_json, real_data, write_image

import eigenlens as el
from eigenlens.surfaces import _anomaly, _defects

pytestmark = pytest.mark.slow
SPOTS = [(20, 30), (64, 64), (100, 15), (110, 115)]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """MVTec AD's layout, and the model that `train` makes of it with no options."""
    root = tmp_path_factory.mktemp("cloth")
    write(root / "train/good", map(cloth, range(50)))
    write(root / "test/good", map(cloth, range(100, 110)))
    flawed, masks = zip(*(with_spot(cloth(200 + y), y, x) for y, x in SPOTS), strict=True)
    write(root / "test/spot", flawed)
    write(root / "ground_truth/spot", [255 * m.astype("u1") for m in masks], "{:03}_mask.png")
    said = cli("train", root, "-o", root / "model").output
    assert "Picked the recipe defects" in said and "working size is 128 x 128" in said
    assert "50 good pictures" in said and "may be flagged" not in said
    return root


@pytest.fixture(scope="module")
def cloths(root):
    return el.load(root / "model")


@pytest.fixture(scope="module")
def keys():
    return el.recipe("defects").fit([key(seed)[0] for seed in range(30)])


def inspect(model, picture):
    (answer,) = el.identify(model, picture)
    return answer


def holds(box, y, x):
    return box.x <= x < box.x + box.width and box.y <= y < box.y + box.height


def test_each_flaw_gets_a_box_and_the_map_has_the_pictures_size(cloths):
    picture = with_spot(with_spot(cloth(300), 20, 30)[0], 100, 90, 6)[0]
    answer = inspect(cloths, picture)
    assert answer.label == "defect" and answer.score > answer.threshold and not answer.reason
    assert sorted((holds(b, 20, 30), holds(b, 100, 90)) for b in answer.boxes) == [(0, 1), (1, 0)]
    assert max(box.width for box in answer.boxes) < 56
    assert (answer.map.shape, answer.map.dtype) == ((128, 128), np.float32)
    assert answer.map.max() == pytest.approx(answer.score, rel=0.03)
    good = inspect(cloths, cloth(300))
    assert (good.label, good.boxes) == ("good", []) and good.map.max() <= good.threshold


@pytest.mark.parametrize("rate", [0.02, 0.2])
def test_the_share_of_good_pictures_that_is_flagged_keeps_to_the_rate(cloths, rate):
    model = deepcopy(cloths).set_params(classify__false_reject_rate=rate)
    flagged = np.mean(model.predict(list(map(cloth, range(1000, 1300)))) == "defect")
    assert flagged <= 1.5 * rate and (rate < 0.1 or flagged > 0)


def test_parts_at_any_angle_are_aligned_and_their_flaws_placed_on_the_picture(keys):
    assert keys["classify"].aligns_
    assert list(keys.predict([key(seed)[0] for seed in range(100, 140)])).count("defect") <= 2
    for seed in range(50, 56):
        for flaw in ("tooth", "rust"):
            picture, place = key(seed, flaw=flaw)
            answer = inspect(keys, picture)
            assert answer.label == "defect" and holds(answer.boxes[0], *place), (seed, flaw)


def test_a_part_with_more_pixels_is_the_same_scene(keys):
    picture, place = key(60, 512, "rust")
    answer = inspect(keys, picture)
    assert answer.map.shape == (512, 512) and holds(answer.boxes[0], *place)
    assert len(answer.boxes) == 1


def test_a_wider_frame_a_crumb_or_softer_focus_is_no_flaw(keys):
    picture, mat = key(61)[0], key(62)[0][:20].reshape(-1, 3)
    wider = mat[np.random.default_rng(0).integers(len(mat), size=(128, 200))]
    wider[:, 50:178] = picture
    crumb = wider.copy()
    crumb[2:8, 2:8] = 220
    softer = gaussian_filter(picture, 0.4, axes=(0, 1))
    assert list(keys.predict([wider, crumb, softer])) == ["good"] * 3


def test_a_small_part_is_inspected_closely_and_missed_when_it_is_gone(notes):
    def on_belt(seed, flaw=None):
        random = np.random.default_rng(seed)
        belt = np.clip(random.normal((40, 44, 52), 2, (600, 800, 3)), 0, 255).astype(np.uint8)
        if flaw != "gone":
            y, x = random.integers(470, size=2)
            belt[y : y + 128, x : x + 128] = key(seed, flaw=flaw)[0]
        return belt

    model = el.recipe("defects").fit(list(map(on_belt, range(12))))
    assert "working size is 600 x 800" in notes.text
    good, rusty, gone = el.predict_files(model, [on_belt(20, f) for f in (None, "rust", "gone")])
    assert (good.label, rusty.label, gone.label) == ("good", "defect", "defect")
    assert gone.reason == "without a part" and len(rusty.boxes) == 1


@pytest.mark.parametrize("kind", ["checks", "speckles"])
def test_no_surface_is_taken_for_a_part_and_shrunk(kind):
    def surface(seed, side):
        rows, columns = np.indices((side, side))
        speckles = np.random.default_rng(seed).random((side // 4,) * 2)[rows // 4, columns // 4]
        dark = speckles < 0.01 if kind == "speckles" else (rows // 24 + columns // 24) % 2
        return (cloth(seed, (side, side)) // 32 + 200 - 120 * dark).astype(np.uint8)

    step = el.Rescale().fit([surface(seed, 256) for seed in range(8)])
    assert step.transform([surface(9, 1024)]).shape == (1, 1024, 1024)


def test_blank_pictures_and_other_products_are_never_good(cloths, keys):
    random = np.random.default_rng(0)
    flat = [np.full((128, 128), level, np.uint8) for level in (0, 125, 255)]
    belt = np.clip(random.normal((40, 44, 52), 2, (128, 128, 3)), 0, 255).astype(np.uint8)
    noise = random.integers(0, 256, (128, 128), np.uint8)
    for model, other in (cloths, key(0)[0]), (keys, cloth(0)):
        pictures = [*flat, belt, noise, other, cloth(0)[:3, :5], cloth(0)[:1, :1]]
        assert set(model.predict(pictures)) == {"defect"}
        assert all(answer.boxes for answer in el.predict_files(model, pictures))
    assert inspect(cloths, flat[1]).reason == "blank"


@pytest.mark.parametrize("shape", [(256, 4096), (1500, 2100)])
def test_a_large_surface_keeps_a_small_flaw_even_on_a_seam(cloths, shape):
    good = cloth(1, shape)
    assert inspect(cloths, good).label == "good"
    answer = inspect(cloths, with_spot(good, 130, 1024)[0])
    assert len(answer.boxes) == 1 and holds(answer.boxes[0], 130, 1024)
    assert answer.threshold > cloths["classify"].threshold_


def test_a_picture_of_any_size_is_inspected_to_its_edges():
    model = el.recipe("defects").fit([cloth(seed)[:127, :126] for seed in range(30)])
    assert (model.predict([cloth(seed)[:127, :126] for seed in range(100, 120)]) == "good").all()
    for rim in np.s_[:3, 30:90], np.s_[-3:, 30:90], np.s_[30:90, :3], np.s_[30:90, -3:]:
        picture = cloth(100)[:127, :126].copy()
        picture[rim] = 255
        assert inspect(model, picture).label == "defect"


def test_tiles_give_the_same_map_as_the_whole(cloths, monkeypatch):
    whole = inspect(cloths, picture := with_spot(cloth(1, (603, 701)), 256, 256)[0])
    monkeypatch.setattr(_anomaly, "_TILE", (256, 256))
    np.testing.assert_allclose(inspect(cloths, picture).map, whole.map, atol=2e-3)


def peak_bytes(work):
    tracemalloc.start()
    try:
        with el.use_jobs(1):
            work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_memory_for_a_scan_does_not_grow_with_the_picture(cloths):
    small, large = (np.tile(cloth(1, (1280, 1280)), (2, n)) for n in (2, 5))
    peaks = [peak_bytes(partial(cloths.predict, [picture])) for picture in (small, large)]
    assert peaks[1] - peaks[0] < 3 * (large.size - small.size)


def test_memory_for_training_does_not_grow_with_the_pictures(tmp_path):
    paths = sorted(write(tmp_path, (cloth(i, (256, 256)) for i in range(700)), "{}.bmp").iterdir())
    few, many = (peak_bytes(partial(el.recipe("defects").fit, paths[:n])) for n in (300, 700))
    assert many - few < 400 * 256 * 256 / 4


def test_an_odd_training_picture_is_named_and_its_flaw_is_not_learned(tmp_path, notes):
    pictures = [*map(cloth, range(12)), with_spot(cloth(12), 60, 60)[0], key(0)[0][..., 0]]
    write(tmp_path, [*pictures, cloth(0), np.zeros((128, 128), np.uint8)], "p{:03}.png")
    model = el.train(tmp_path)
    lines = notes.text.splitlines()
    (odd,) = (line for line in lines if "unlike the others" in line)
    assert "2 pictures" in odd and "012.png" in odd and "013.png" in odd
    assert any("copies" in line and "014.png" in line for line in lines)
    assert any("blank" in line and "015.png" in line for line in lines)
    assert "With 12 good pictures" in notes.text and "7.7%" in notes.text
    assert list(model.predict([*pictures[-2:], cloth(99)])) == ["defect", "defect", "good"]


@pytest.mark.parametrize("count", [3, [60, *[1] * 7]])
def test_frames_of_a_still_video_do_not_lower_the_threshold(count, notes):
    random = np.random.default_rng(0)
    stills = np.repeat([cloth(seed) for seed in range(8)], count, 0)
    frames = (stills * random.normal(1, 0.01, (len(stills), 1, 1))).clip(0, 255)
    frames = random.normal(frames, 2).clip(0, 255).astype(np.uint8)
    model = el.recipe("defects").fit(frames)
    assert "nearly the same as others" in notes.text and "With 8 good pictures" in notes.text
    assert (model.predict([cloth(seed) for seed in range(100, 120)]) == "defect").sum() <= 2


def test_retakes_stay_on_one_side_of_a_split(tmp_path):
    random = np.random.default_rng(0)
    frames = (random.normal(cloth(seed // 3), 2).clip(0, 255).astype("u1") for seed in range(36))
    (result,) = el.evaluate(write(tmp_path / "good", frames), "defects", split=el.Split(count=2))
    assert all(len(set(own // 3)) * 3 == len(own) for own in result.plan.test_sets)


def test_five_pictures_are_enough_at_any_depth(notes):
    def deep(pixels):
        return pixels.astype(np.uint16) * 16 + 3

    model = el.recipe("defects").fit([deep(cloth(seed)) for seed in range(5)])
    assert "With 5 good pictures" in notes.text and "16.7%" in notes.text
    pictures = [cloth(9), with_spot(cloth(9), 50, 50)[0]]
    for form in deep, np.asarray, lambda p: p / 255, lambda p: np.dstack([p] * 3):
        assert list(model.predict(list(map(form, pictures)))) == ["good", "defect"]
    assert inspect(model, deep(cloth(9)) // 4).label == "defect"


def test_a_score_far_above_the_next_stands_out_but_a_long_tail_does_not():
    tail = 1 + np.linspace(0, 1, 20) ** 3 * 1.5
    assert not _defects._stand_out(tail).any()
    assert np.flatnonzero(_defects._stand_out(np.r_[4, tail])).tolist() == [0]


def test_fewer_get_a_message(tmp_path):
    write(tmp_path / "parts", [*map(cloth, range(4)), cloth(0)])
    said = cli("train", tmp_path / "parts", "-o", tmp_path / "model", status=1).stderr
    assert "needs 5 or more different good pictures, got 4" in said
    assert not (tmp_path / "model").exists()


def test_only_the_good_label_is_learned(root, tmp_path, notes):
    el.train(root / "test", "defects")
    assert "none of: spot" in notes.text and "With 10 good pictures" in notes.text
    shutil.copytree(root / "test/good", tmp_path / "a")
    shutil.copytree(root / "test/spot", tmp_path / "b")
    with pytest.raises(el.InputError, match="Call their label 'good'"):
        el.train(tmp_path, "defects")


def test_loose_names_that_may_be_labels_are_not_taken_for_good_parts(tmp_path):
    write(tmp_path, map(cloth, range(3)), "oak_{}.png")
    write(tmp_path, map(cloth, range(3, 6)), "ash_{}.png")
    assert "--recipe 'defects'" in cli("train", tmp_path, "-o", tmp_path / "m", status=1).stderr


def test_a_model_is_small_and_gives_the_same_answer_wherever_it_goes(keys, tmp_path):
    el.save(keys, file := tmp_path / "model")
    assert file.stat().st_size < 5e6
    path = write_image(tmp_path / "key.png", picture := key(70, flaw="rust")[0])
    expected = inspect(keys, picture).to_json() | {"path": str(path)}
    assert (
        cli_json("predict", file, path)
        == cli_json("predict", file, path, "--jobs", 1)
        == [expected]
    )
    assert inspect(pickle.loads(pickle.dumps(el.load(file))), path).score == expected["score"]


@pytest.mark.parametrize("folder", sorted(ROOT.glob("tests/models/*-defects")), ids=str)
def test_models_of_every_format_still_find_the_same_defects(folder):
    probes = [key(20, flaw=flaw)[0] for flaw in (None, "tooth", "rust")]
    answers = el.predict_files(el.load(folder / "keys.model"), probes)
    for answer, old in zip(answers, json.loads((folder / "answers.json").read_text()), strict=True):
        assert (answer.label, answer.threshold) == (old["label"], pytest.approx(old["threshold"]))
        assert answer.score == pytest.approx(old["score"], rel=0.02)


@pytest.mark.parametrize("name", ["filters_", "banks_", "layer_0_", "signatures_", "reference_"])
def test_arrays_of_the_wrong_shape_are_refused(keys, tmp_path, name):
    head = (model := deepcopy(keys))["classify"]
    setattr(head, name, getattr(head, name)[:, :-1])
    el.save(model, tmp_path / "model")
    with pytest.raises(el.ModelFileError, match="damaged"):
        el.load(tmp_path / "model")


def test_predict_prints_draws_and_writes_maps(root, cloths, tmp_path):
    marked, maps = tmp_path / "marked", tmp_path / "maps"
    said = cli(
        "predict", root / "model", root / "test", "--annotate", marked, "--maps", maps
    ).stdout
    assert "spot/001.png: defect  (score " in said and "good/001.png: good  (score " in said
    answer = inspect(cloths, root / "test/spot/001.png")
    np.testing.assert_array_equal(Image.open(maps / "spot/001.tiff"), answer.map)
    red, _, blue = np.moveaxis(np.array(Image.open(marked / "spot/001.jpg"), int), 2, 0)
    assert (red - blue)[56:72, 56:72].mean() > 40 > np.abs(red - blue)[100:120, 100:120].max()
    shutil.copy(root / "test/spot/001.png", maps)
    assert len(cli_json("predict", root / "model", maps)) == 1  # no map is taken for a picture
    rows = cli("predict", root / "model", root / "test/spot/001.png", "--csv").stdout
    (row,) = csv.DictReader(io.StringIO(rows))
    assert json.loads(row["boxes"]) == answer.to_json()["boxes"]
    assert float(row["score"]) == pytest.approx(answer.score)


def test_a_video_says_when_it_shows_a_defect(keys, tmp_path):
    el.save(keys, tmp_path / "model")
    with av.open(tmp_path / "belt.mkv", "w") as video:
        stream = video.add_stream("ffv1", 1, width=128, height=128, pix_fmt="bgr0")
        for flaw in (None, "rust", None):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(key(80, flaw=flaw)[0], "rgb24")))
        video.mux(stream.encode())
    said = cli("predict", tmp_path / "model", tmp_path / "belt.mkv", "--every", 1).stdout
    assert "  good: 0:00.0, 0:02.0\n  defect: 0:01.0\n" in said


def test_what_does_not_apply_is_refused(root, model_file, tmp_path):
    picture, out = root / "test/spot/001.png", tmp_path / "out"
    assert "has maps" in cli("predict", model_file, picture, "--maps", out, status=2).stderr
    assert "no row" in cli("features", root / "train", "-o", f"{out}.npz", status=2).stderr
    both = "--recipe", "defects", "--recipe", "texture"
    assert "no faces" in cli("train", root, "--detect", "-o", out, status=2).stderr
    assert "own test set" in cli("evaluate", root, "--folds", 3, status=2).stderr
    assert "a round has 2" in cli("evaluate", root / "test/spot", "--folds", 2, status=1).stderr
    assert "apart" in cli("evaluate", root / "test", *both, status=2).stderr


def test_evaluate_measures_as_scikit_learn_does(root, cloths, tmp_path):
    faint = cloth(400)
    write_image(root / "test" / MARKUP / "0.png", faint)  # a miss, since it has no flaw
    write_image(root / "ground_truth" / MARKUP / "0.png", with_spot(faint, 9, 9)[1])
    try:
        (found,) = cli_json("evaluate", root, "--report", tmp_path / "report.html")
        given = root / "test", "--model", root / "model", "--masks", root / "ground_truth"
        (again,) = cli_json("evaluate", *given)
        answers = list(el.predict_files(cloths, root / "test"))
        masks = [np.array(Image.open(p)) > 0 for p in sorted(root.glob("ground_truth/*/*"))]
    finally:
        for part in ("test", "ground_truth"):
            shutil.rmtree(root / part / MARKUP)
    flawed = ["good" not in answer.path for answer in answers]
    truth = [masks.pop(0) if own else np.zeros((128, 128)) for own in flawed]
    pixels = roc_auc_score(np.ravel(truth), np.ravel([answer.map for answer in answers]))
    for result in (found, again):
        assert result["auroc"] == pytest.approx(roc_auc_score(flawed, [a.score for a in answers]))
        assert result["pixel_auroc"] == pytest.approx(pixels, abs=2e-3)
        assert result["flagged"] == {MARKUP: 0, "good": 0, "spot": 1}
        assert (result["n_train"], result["n_test"]) == (50, 15)
        assert result["balanced_accuracy"] == pytest.approx(0.9)
    page = (tmp_path / "report.html").read_text()
    assert "<h3>Scores</h3>" in page and "Missed defects" in page and MARKUP not in page


def test_good_pictures_alone_are_evaluated_by_folds(root):
    (result,) = el.evaluate(root / "test/good", split=el.Split(count=2))
    assert (result.n_train, result.n_test, result.auroc) == (5, 10, None)
    assert list(result.flagged) == ["good"]


def test_the_tutorial_tells_its_good_tiles_from_its_scratched_ones(tmp_path):
    write_parts(tmp_path)
    assert el.evaluate(tmp_path)[0].flagged == {"good": 0, "scratch": 1}


@pytest.mark.parametrize(("name", "least"), [("bottle", 0.99), ("fabric", 0.96), ("screw", 0.92)])
def test_real_defects_are_found(name, least):
    (result,) = el.evaluate(real_data(f"defects/{name}"))
    assert result.auroc >= least and result.flagged["good"] <= 0.1
