"""`features` on pictures without labels, on stacks, and on regions."""

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image
from skimage import data
from skimage.measure import regionprops
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from support import cli, write_image

import eigenlens as el

TILES = np.stack([texture()[:60, :80] for texture in (data.brick, data.grass, data.gravel)])
REGIONS = np.zeros((60, 80), np.uint8)
REGIONS[5:20, 10:40], REGIONS[15:60, 30:35], REGIONS[0, 79] = 7, 200, 2
BOX = ["x", "y", "width", "height"]


@pytest.fixture
def tiles(tmp_path):
    for number, tile in enumerate(TILES):
        write_image(tmp_path / f"tiles/{number}.png", tile)
    return tmp_path / "tiles"


def written(folder, *arguments, **options):
    el.write_features(folder, file := folder.parent / "out.npz", *arguments, **options)
    return dict(np.load(file))


@pytest.mark.parametrize(
    "options", ["", "--no-detect", "--recipe texture", "--recipe lbph", "--recipe eigenfaces"]
)
def test_tiles_get_a_row_each(options, tiles, tmp_path):
    write_image(tiles / "blank.png", TILES[0] * 0)
    for name in ("out.csv", "out.npy", "out.npz") * 2:  # its own output may be replaced
        done = cli("features", tiles, "-o", tmp_path / name, *options.split())
        assert "4 images" in done.stdout and "face" not in done.output.replace(str(tmp_path), "")
    table, archive = pd.read_csv(tmp_path / "out.csv"), np.load(tmp_path / "out.npz")
    assert set(archive) == {"features", "paths", "columns"}
    assert list(table) == ["path", *archive["columns"]]
    assert np.allclose(table.iloc[:, 1:], archive["features"])
    assert list(pd.read_csv(tmp_path / "out.npy.labels.csv")) == ["path"]


@pytest.mark.parametrize("name", ["texture", "lbph"])
def test_a_saved_model_describes_tiles(name, tiles, folders):
    model = el.train(folders / "train", name, detect=False)
    found = written(tiles, model)
    assert "boxes" not in found and np.allclose(found["features"], model[:-1].transform(TILES))


def test_columns_are_named_by_the_steps(tiles):
    assert written(tiles, "lbph")["columns"][257].endswith("binary_grid8x8_row0_column1_bin1")
    assert written(tiles, "lbp-pca-svm")["columns"][0] == "local__pca0"
    nameless = make_pipeline(el.LBPHistogram(), FunctionTransformer(np.sqrt))
    assert written(tiles, nameless)["columns"][:2].tolist() == ["f0", "f1"]
    with pytest.raises(el.InputError, match="fisherfaces needs labels"):
        written(tiles, "fisherfaces")


@pytest.mark.parametrize(
    ("header", "status"),
    [
        ('"path","label","f0","f1"', 0),
        ('"path","x","y","width","height","f0"', 0),
        ('"path","label","page","local__pca0"', 0),
        ('"path","label","day0","day1"', 1),
        ('"path","label"', 1),
    ],
)
def test_only_tables_of_features_are_replaced(header, status, tiles, tmp_path):
    (tmp_path / "old.csv").write_text(f"{header}\n")
    cli("features", tiles, "-o", tmp_path / "old.csv", "--no-detect", status=status)


@pytest.mark.parametrize("kind", ["imagej", "ome", "thumbnails"])
def test_every_page_gets_a_row(kind, tiles, notes):
    if kind == "thumbnails":
        with tifffile.TiffWriter(tiles / "stack.tif") as file:
            for tile in TILES:
                file.write(tile)
                file.write(tile[::4, ::4], subfiletype=1)
    else:
        tifffile.imwrite(tiles / "stack.tif", TILES, photometric="minisblack", **{kind: True})
    found = written(tiles, "texture")
    assert found["pages"].tolist() == [0, 0, 0, 0, 1, 2] and notes.text == ""
    assert np.array_equal(found["features"][:3], found["features"][3:])
    listed = el.Dataset([tiles / "stack.tif", tiles / "0.png"], ["a", "b"])
    el.write_features(listed, tiles.parent / "out.csv", "texture")
    assert pd.read_csv(tiles.parent / "out.csv")[["label", "page"]].values.tolist() == [
        *(["a", page] for page in range(3)),
        ["b", 0],
    ]


def save_mask(path, regions):
    path.parent.mkdir(exist_ok=True, parents=True)
    if path.suffix == ".tif":
        tifffile.imwrite(path, regions, photometric="minisblack")
    elif "gt" in path.name:
        picture = Image.fromarray(regions)
        picture.putpalette(np.random.default_rng(0).bytes(768))
        picture.save(path, transparency=0)
    else:
        write_image(path, regions)


@pytest.mark.parametrize(
    ("name", "regions"),
    [
        ("masks/{}.png", REGIONS),
        ("masks/{}_Mask.png", REGIONS.astype("u2") * 300),
        ("masks/{}_gt.png", REGIONS),
        ("masks/{}-labels.ome.tif", REGIONS.astype("f4")),
        ("masks/{}.png_mask.png", REGIONS > 0),
        ("tiles/{}_cp_masks.tif", REGIONS.astype("i4") * 10_000_001),
        ("tiles/masks/{}.tif", REGIONS.astype("u4")),
    ],
)
def test_each_region_gets_a_row(name, regions, tiles, tmp_path):
    for number in range(3):
        save_mask(mask := tmp_path / name.format(number), regions)
    for _ in range(2):
        done = cli("features", tiles, "--masks", mask.parent, "-o", tmp_path / "out.csv")
    table, expected = pd.read_csv(tmp_path / "out.csv"), []
    regions = np.unique_inverse(regions)
    for tile in TILES:
        for region in regionprops(regions.inverse_indices):
            place = region.bbox[1], region.bbox[0], *region.image.shape[::-1], region.area
            row = el.lbp_histograms(
                *(tile, 8, [1, 2, 4, 7], "riu2"),
                **{"pattern": "completed", "smoothing": [0, 1, 1.5, 2.5], "norm": "sqrt"},
                mask=regions.inverse_indices == region.label,
            )
            expected.append([regions.values[region.label], *place, *row])
    assert np.allclose(table.iloc[:, 1:], expected, rtol=0, atol=1e-6)
    assert list(table)[:8] == [
        "path",
        "region",
        *BOX,
        "area",
        "radius1_points8_completed_riu2_bin0",
    ]
    assert f"{len(expected)} regions" in done.stdout and "face" not in done.output


def test_masks_of_stacks_and_of_labelled_folders(tmp_path, notes):
    masks = np.stack([REGIONS == 7, REGIONS == 1, REGIONS == 2]).astype("u1")
    for label, regions in ("a", masks), ("b", masks[0]):
        save_mask(tmp_path / f"data/{label}/1.tif", TILES)
        save_mask(tmp_path / f"masks/{label}/1.tif", regions)
    found = written(tmp_path / "data", "lbph", masks=tmp_path / "masks")
    assert found["labels"].tolist() == [*"aabbb"] and found["pages"].tolist() == [0, 2, 0, 1, 2]
    assert np.array_equal(found["features"].sum(1), found["areas"])
    assert np.array_equal(
        found["features"][2:], el.lbp_histograms(TILES, norm="count", mask=masks[0])
    )
    assert "No region was found in 1 image" in notes.text


@pytest.mark.parametrize(
    ("name", "regions", "message"),
    [
        ("other.png", REGIONS, r"2\.png: .*masks has no mask 2 or 2_mask"),
        ("2.png", REGIONS.T, r"masks.2\.png: is 80 x 60, but its picture .*2\.png is 60 x 80"),
        ("2.jpg", REGIONS, r"2\.jpg: JPEG"),
        ("2.png", np.dstack(TILES), r"masks.2\.png: expected one channel"),
        ("2.tif", REGIONS / 3, r"2\.tif: expected the whole numbers"),
        ("2.tif", -REGIONS.astype(int), r"2\.tif: has values below 0"),
        ("2.tif", TILES, r"2\.tif: has 3 pages, but"),
    ],
)
def test_a_bad_mask_is_named(name, regions, message, tiles, tmp_path):
    for file, values in ("0.png", REGIONS), ("1.png", REGIONS), (name, regions):
        save_mask(tmp_path / "masks" / file, values)
    with pytest.raises(el.InputError, match=message):
        written(tiles, masks=tmp_path / "masks")
    assert len(written(tiles, masks=tmp_path / "masks", skip_bad=True)["features"]) == 6


def test_masks_that_cannot_be_meant_are_refused(tiles, tmp_path):
    def refused(message, folder=tmp_path / "masks", **options):
        with pytest.raises(el.InputError, match=message):
            written(tiles, masks=folder, **options)

    refused("expected a folder of masks")
    save_mask(tmp_path / "masks/0.png", REGIONS)
    refused("needs the recipe texture or lbph", recipe="faces")
    refused("leave out detect=True", detect=True)
    refused("has no mask 0", tiles)
    write_image(tiles / "0.tif", TILES[0])
    refused("is named for both")
    save_mask(tmp_path / "masks/0_mask.png", REGIONS)
    refused("has several masks")


def test_a_stack_behind_one_page_gives_every_plane(tmp_path):
    planes = np.random.default_rng(0).integers(0, 4096, (6, 40, 50), np.uint16)
    tifffile.imwrite(tmp_path / "stack.tif", planes, imagej=True, truncate=True)
    el.write_features(tmp_path / "stack.tif", tmp_path / "out.npz")
    rows = np.load(tmp_path / "out.npz")["features"]
    assert np.array_equal(rows, el.TextureDescriptor().transform(planes))


def test_a_picture_may_be_named_as_a_mask_is(tmp_path):
    image = np.random.default_rng(0).integers(0, 256, (40, 50), np.uint8)
    for name in "cap", "bottle_label":
        write_image(tmp_path / f"in/{name}.png", image)
        write_image(tmp_path / f"in/{name}_mask.png", image // 128)
    assert el.write_features(tmp_path / "in", tmp_path / "out.npz", masks=tmp_path / "in")[0] == 2


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [(0, {}, None), (0, {"compression": "jpeg"}, "JPEG blurs"), (-1, {}, "below 0")],
)
def test_one_picture_with_its_mask(change, options, cause, tmp_path):
    image = np.random.default_rng(0).integers(0, 256, (40, 50), np.uint8)
    write_image(picture := tmp_path / "w.png", image)
    labels = (image // 64).astype("i1") + change if change else image // 64
    tifffile.imwrite(mask := tmp_path / "w_mask.tif", labels, **options)
    if cause:
        with pytest.raises(el.InputError, match=cause):
            el.write_features(picture, tmp_path / "out.npz", masks=mask)
    else:
        assert el.write_features(picture, tmp_path / "out.npz", masks=mask)[0] == 3
