"""The recipe `segments`, through Python and the command line."""

import csv
import io
import shutil
from copy import deepcopy

import dask.array as da
import numpy as np
import pytest
import tifffile
from PIL import Image
from products import scribbled, specimen, with_spot, write
from scipy.ndimage import gaussian_filter
from sklearn.metrics import jaccard_score
from support import ROOT, cli, cli_json, real_data, run_python, write_image

import eigenlens as el
from eigenlens.io._read import pages_in
from eigenlens.surfaces import _segments

pytestmark = pytest.mark.slow
PICTURES, TRUTHS = zip(*map(specimen, range(4)), strict=True)
RGB = np.array([[0, 0, 0], [255, 0, 0], [0, 255, 0], [0, 0, 255]], np.uint8)


def mean_iou(truth, labels):
    return jaccard_score(np.ravel(truth), np.ravel(labels), average="macro")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Two pictures to learn and two to test, and the model that `train` makes with no options."""
    root = tmp_path_factory.mktemp("specimens")
    for part, own in ("train", slice(2)), ("test", slice(2, 4)):
        write(root / part / "images", PICTURES[own])
        write(root / part / "masks", TRUTHS[own])
    said = cli("train", root / "train", "-o", root / "model").output
    assert "Picked the recipe segments" in said
    assert f"3 has {np.sum(np.array(TRUTHS[:2]) == 3):,}." in said
    return root


@pytest.fixture(scope="module")
def model(root):
    return el.load(root / "model")


def test_every_interface_gives_the_same_labels_in_the_masks_numbers(root, model, tmp_path):
    labels, path = el.segment(model, PICTURES[2]), root / "test/images/000.png"
    assert labels.dtype == np.uint8 and mean_iou(TRUTHS[2], labels) > 0.88
    (row,) = cli_json("predict", root / "model", path, "--maps", tmp_path)
    others = el.segment(model, path), model.predict([path])[0], el.identify(model, path)[0].map
    for other in (*others, Image.open(tmp_path / "000.png")):
        np.testing.assert_array_equal(other, labels)
    assert row["areas"] == pytest.approx({str(n): np.mean(labels == n) for n in (1, 2, 3)})
    (cells,) = csv.DictReader(io.StringIO(cli("predict", root / "model", path, "--csv").stdout))
    assert float(cells["area_3"]) == pytest.approx(row["areas"]["3"])
    assert f"{row['areas']['3']:.1%} is 3" in cli("predict", root / "model", path).stdout


def test_other_depths_and_channels_of_one_picture_agree(model):
    labels, deep = el.segment(model, PICTURES[2]), PICTURES[2].astype(np.uint16)
    for other in deep * 257, deep * 16, PICTURES[2] / 255, np.dstack([PICTURES[2]] * 3):
        assert np.mean(el.segment(model, other) == labels) > 0.995


@pytest.mark.parametrize("shape", [(1, 1), (3, 200), (33, 31), (160, 5)])
def test_any_size_is_segmented(model, shape):
    assert el.segment(model, PICTURES[0][: shape[0], : shape[1]]).shape == shape


def test_one_picture_with_coloured_scribbles_beside_it_is_enough(tmp_path):
    strokes = scribbled(TRUTHS[0])
    write_image(tmp_path / "data/a.png", PICTURES[0])
    write_image(tmp_path / "data/b.png", PICTURES[1])
    write_image(
        tmp_path / "data/a_mask.png", np.dstack([RGB[strokes], 255 * (strokes > 0)]).astype("u1")
    )
    said = cli("train", tmp_path / "data", "-o", tmp_path / "model").stderr
    assert "1 picture without a mask" in said and "transparent, which means unlabelled" in said
    out = "--maps", tmp_path / "maps", "--annotate", tmp_path / "marked"
    (row,) = cli_json("predict", tmp_path / "model", tmp_path / "data/b.png", *out)
    assert set(row["areas"]) == {"#ff0000", "#00ff00", "#0000ff"}
    mask = np.array(Image.open(tmp_path / "maps/b.png"))
    assert mean_iou(TRUTHS[1], mask.argmax(2) + 1) > 0.7 and set(mask.flat) == {0, 255}
    marked = np.array(Image.open(tmp_path / "marked/b.jpg"), int)
    assert len(marked) > 160 and np.mean(marked[:160].argmax(2) == mask.argmax(2)) > 0.9


def test_deep_stacks_are_learned_and_segmented_page_by_page(tmp_path):
    deep = np.array(PICTURES, np.uint16) * 16
    (data := tmp_path / "data").mkdir()
    tifffile.imwrite(data / "x.tif", deep[:2])
    tifffile.imwrite(data / "x_masks.tif", np.array(TRUTHS[:2], np.uint16) * 300)
    tifffile.imwrite(new := tmp_path / "new.tif", deep[1:], photometric="minisblack")
    el.save(model := el.train(data), tmp_path / "model")
    rows = cli_json(
        "predict", tmp_path / "model", new, "--maps", tmp_path / "maps", "--annotate", tmp_path
    )
    assert [row["page"] for row in rows] == [0, 1, 2] and (tmp_path / "new page 2.jpg").exists()
    labels = el.segment(model, new)
    assert labels.dtype == np.uint16 and mean_iou(TRUTHS[1:], labels // 300) > 0.88
    with tifffile.TiffFile(tmp_path / "maps/new.tif") as file:
        np.testing.assert_array_equal([page.asarray() for page in file.pages], labels)
    np.testing.assert_array_equal(el.segment(model, deep[1:]), labels)
    # A dark picture from the same camera is not taken for a bright one of fewer bits.
    assert model["segment"].cut(deep[0] // 4)[1] == (0, 4095)


def test_colour_tells_labels_apart_and_a_palette_is_kept(tmp_path):
    shades = np.array([[0, 0, 0], [150, 110, 110], [110, 130, 120], [110, 115, 170]], np.uint8)
    pictures = [
        shades[truth] + picture[..., None] % 8
        for picture, truth in zip(PICTURES, TRUTHS, strict=True)
    ]
    (mask := Image.fromarray(TRUTHS[0])).putpalette(RGB.tobytes())
    el.save(model := el.recipe().fit(pictures[:1], [mask]), tmp_path / "model")
    cli("predict", tmp_path / "model", write(tmp_path / "new", pictures[1:2]), "--maps", tmp_path)
    written = Image.open(tmp_path / "000.png")
    assert written.getpalette()[3:12] == RGB[1:].ravel().tolist()
    assert mean_iou(TRUTHS[1], written) > 0.9
    assert el.identify(model, PICTURES[1])[0].reason == "no colour"
    with pytest.raises(el.InputError, match="is grey"):
        el.segment(model, PICTURES[1])


def test_a_small_step_of_brightness_is_kept_on_a_far_background():
    def sample(seed):
        truth, random = np.ones((192, 192), np.uint8), np.random.default_rng(seed)
        for y, x in np.ndindex(6, 6):
            truth[with_spot(truth, 32 * y + 16, 32 * x + 16, 10)[1]] = random.integers(2, 4)
        return random.normal(gaussian_filter(np.array([0, 20, 180, 200])[truth], 0.8), 3).astype(
            np.uint8
        ), truth

    pictures, truths = zip(*map(sample, range(2)), strict=True)
    assert (
        el.recipe("segments").fit(pictures[:1], truths[:1]).score(pictures[1:], truths[1:]) > 0.88
    )


def test_evaluate_goes_by_colour_where_palettes_differ(tmp_path):
    write(tmp_path / "images", PICTURES[:2])
    (tmp_path / "masks").mkdir()
    for index, (values, palette) in enumerate([(TRUTHS[0], RGB), (3 - TRUTHS[1], RGB[::-1])]):
        (mask := Image.fromarray(values)).putpalette(palette.tobytes())
        mask.save(tmp_path / f"masks/00{index}.png")
    (result,) = el.evaluate(tmp_path)
    assert result.accuracy.value > 0.9 and min(result.iou.values()) > 0.6


def test_only_flat_pictures_are_taken_for_masks(root, model, tmp_path):
    for label in ("a", "b"):
        write(tmp_path / "classes" / label, PICTURES[:2], label + "{}.png")
    write_image(tmp_path / "classes/a/a0_label.png", PICTURES[2])
    assert el.train(tmp_path / "classes").task is None
    write_image(tmp_path / "classes/b/b0_mask.png", TRUTHS[0])
    assert len(list(el.predict_files(model, tmp_path / "classes/b"))) == 2
    with pytest.raises(el.InputError, match="cannot hold"):
        el.segment(model, PICTURES[0], out=np.zeros(PICTURES[0].shape, bool))


def test_tiles_memory_maps_and_dask_give_exactly_the_whole(model, monkeypatch, tmp_path):
    picture = specimen(5, (803, 901))[0]
    whole = el.segment(model, picture)
    monkeypatch.setattr(_segments, "_TILE", (256, 320))
    np.save(tmp_path / "picture.npy", picture)
    out = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", np.uint8, picture.shape)
    assert el.segment(model, np.load(tmp_path / "picture.npy", mmap_mode="r"), out=out) is out
    lazy = el.segment(model, da.from_array(picture, 300))
    assert isinstance(lazy, da.Array)
    for other in out, lazy, el.segment(model, da.from_array(picture[None], 500))[0]:
        np.testing.assert_array_equal(other, whole)


def test_scribbles_anywhere_in_a_large_picture_are_found():
    picture, truth = (np.tile(own, (24, 20)) for own in (PICTURES[0], TRUTHS[0]))
    strokes = np.zeros_like(truth)
    strokes[-160:, -200:] = scribbled(TRUTHS[0])
    assert el.recipe("segments").fit([picture], [strokes]).score(PICTURES[:1], TRUTHS[:1]) > 0.7


def test_100_megapixels_take_under_a_gibibyte(root, tmp_path):
    write_image(path := tmp_path / "large.png", np.tile(PICTURES[0], (63, 50)), compress_level=1)
    arguments = [
        "predict",
        root / "model",
        path,
        "--jobs",
        2,
        "--maps",
        tmp_path,
        "--annotate",
        tmp_path,
    ]
    code = f"""
import re
from eigenlens.cli import app
app({list(map(str, arguments))}, standalone_mode=False)
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])"""
    assert int(run_python(code).split()[-1]) < 1 << 20
    assert (tmp_path / "large-2.png").exists() and (tmp_path / "large.jpg").exists()


def test_evaluate_gives_each_labels_iou_as_scikit_learn_does(root, model, tmp_path):
    expected = jaccard_score(
        np.ravel(TRUTHS[2:]), model.predict(PICTURES[2:]).ravel(), average=None
    )
    (saved,) = cli_json("evaluate", root / "test", "--model", root / "model")
    (fitted,) = cli_json("evaluate", root, "--report", tmp_path / "report.html")
    for result in saved, fitted:
        assert result["iou"] == pytest.approx(dict(zip("123", expected, strict=True)), abs=2e-3)
        assert result["mean_iou"] == pytest.approx(expected.mean(), abs=2e-3)
        assert (result["n_train"], result["n_test"]) == (2, 2)
    assert saved["accuracy"] == pytest.approx(np.mean(model.predict(PICTURES[2:]) == TRUTHS[2:]))
    assert "The weakest pictures" in (tmp_path / "report.html").read_text()


def test_evaluate_splits_by_picture(root):
    (result,) = el.evaluate(root / "train")
    assert (result.protocol, result.n_train, result.n_test) == ("2 folds", 1, 2)
    assert result.mean_iou > 0.8


@pytest.mark.parametrize(
    ("name", "mask", "cause"),
    [
        ("001.png", TRUTHS[1][:100], "is 100 x 200, but its picture"),
        ("007.png", TRUTHS[1], "No picture has the name of 1 mask"),
        ("001.jpg", TRUTHS[1] * 80, "JPEG blurs"),
    ],
    ids=["size", "orphan", "jpeg"],
)
def test_a_wrong_mask_is_named_with_the_cause(root, tmp_path, name, mask, cause):
    data = shutil.copytree(root / "train", tmp_path / "data")
    (data / "masks/001.png").unlink()
    write_image(data / "masks" / name, mask)
    said = cli("train", data, "-o", tmp_path / "model", status=1).stderr
    assert cause in said and f"masks/{name}" in said


@pytest.mark.parametrize("name", ["filters_", "projection_", "layer_0_", "layer_2_"])
def test_arrays_of_the_wrong_shape_are_refused(model, tmp_path, name):
    head = (model := deepcopy(model))["segment"]
    setattr(head, name, getattr(head, name)[:, :-1])
    el.save(model, tmp_path / "model")
    with pytest.raises(el.ModelFileError, match="damaged"):
        el.load(tmp_path / "model")


@pytest.mark.parametrize("folder", sorted(ROOT.glob("tests/models/*-segments")), ids=str)
def test_models_of_every_format_still_give_the_same_labels(folder):
    labels = el.segment(el.load(folder / "specimen.model"), PICTURES[1])
    assert np.mean(labels == np.array(Image.open(folder / "labels.png"))) > 0.999


@pytest.mark.parametrize(("name", "least"), [("alloy", 0.8), ("membrane", 0.71)])
def test_real_micrographs_are_segmented(name, least):
    (result,) = el.evaluate(real_data(f"segments/{name}/train"), split=el.Split(count=2))
    assert result.mean_iou >= least


@pytest.mark.parametrize("kind", ["imagej", "ome"])
def test_a_hyperstacks_channels_are_not_taken_for_slices(kind, tmp_path, notes):
    picture, truth = specimen(0)
    grey = picture if picture.ndim == 2 else picture[..., 1]
    stack, file = np.array([[grey, 255 - grey]] * 3), tmp_path / "stack.tif"
    tifffile.imwrite(file, stack, metadata={"axes": "ZCYX"}, **{kind: True})
    answers = list(el.predict_files(el.recipe("segments").fit([grey], [truth]), [file]))
    assert [answer.page for answer in answers] == [0, 2, 4]
    assert "has 2 channels; read the first" in notes.text
    tifffile.imwrite(file, stack[:, 0], metadata={"axes": "CYX"}, **{kind: True})
    assert pages_in(file) == [0, 1, 2]  # as tifffile tags a plain stack, of masks too
