"""Histograms of the regions of a label image."""

import dask.array as da
import naive
import numpy as np
import pytest
from skimage.measure import regionprops

import eigenlens as el
from eigenlens.ops.pixels import _regions, _tiles

RNG = np.random.default_rng(0)
STACK = RNG.integers(0, 256, (3, 30, 41), np.uint8)
LABELS = RNG.choice([0, 0, 3, 4, 90, 17], (3, 10, 41)).repeat(3, 1)
LABELS[1][LABELS[1] == 17] = 0
IMAGE, REGIONS = STACK[0], LABELS[0]


@pytest.mark.parametrize(("dtype", "scale"), [("u1", 1), (">u2", 700), ("i4", 1), ("u8", 2**56)])
def test_counts_equal_the_reference(dtype, scale):
    regions = np.asfortranarray((REGIONS * scale).astype(dtype))
    counts = el.lbp_histograms(IMAGE, 8, 1.5, "u2", norm="count", regions=regions)
    assert np.array_equal(counts, naive.region_counts(el.lbp(IMAGE, 8, 1.5, "u2"), 59, regions))
    assert counts.sum(1).tolist() == [region.area for region in regionprops(REGIONS)]


@pytest.mark.parametrize("norm", ["l1", "sqrt", "count"])
@pytest.mark.parametrize("pattern", ["binary", "ternary", "completed", "variance"])
@pytest.mark.parametrize("kind", ["array", "tiles", "dask"])
def test_each_row_is_that_of_its_mask(kind, pattern, norm, monkeypatch):
    options = {"radius": [1, 2], "smoothing": [0, 1], "mapping": "riu2"}
    options |= {"pattern": pattern, "norm": norm}
    for regions in LABELS, REGIONS:
        rows = [el.lbp_histograms(STACK, mask=regions == n, **options) for n in (3, 4, 17, 90)]
        wrap = da.from_array if kind == "dask" else np.asarray
        with monkeypatch.context() as patch:
            patch.setattr(_tiles, "TILE", _tiles.TILE if kind == "array" else (26, 50))
            found = el.lbp_histograms(wrap(STACK), regions=wrap(regions), **options)
        assert np.array_equal(found, np.stack(rows, 1)) and found.dtype == rows[0].dtype


@pytest.mark.parametrize("count", [0, 1])
def test_the_shape_does_not_depend_on_how_many_regions_there_are(count):
    regions = np.full(IMAGE.shape, count)
    assert el.lbp_histograms(IMAGE, regions=regions).shape == (count, 256)
    assert el.lbp_histograms(STACK, regions=regions.tolist()).shape == (3, count, 256)


def test_boxes_and_areas_are_those_of_regionprops():
    regions = np.pad(REGIONS[:6, :5], ((2, 0), (3, 4)))
    found = zip(*(column.tolist() for column in _regions.measure_regions(regions)), strict=True)
    assert list(found) == [
        (r.label, [r.bbox[1], r.bbox[0], *r.image.shape[::-1]], r.area)
        for r in regionprops(regions)
    ]


@pytest.mark.parametrize("value", [1, 255, 0.5])
def test_a_mask_of_two_values_is_a_boolean_one(value):
    expected = el.lbp_histograms(IMAGE, mask=REGIONS > 0)
    for wrap in np.asarray, da.from_array:
        found = el.lbp_histograms(wrap(IMAGE), mask=wrap((REGIONS > 0) * value))
        assert np.array_equal(found, expected)


def test_a_label_image_is_never_pooled(monkeypatch):
    monkeypatch.setattr(_tiles, "TILE", (15, 50))
    halves = np.repeat([1, 2], 15)[:, None] * np.ones(41, int)  # one number in each tile
    for use in (
        lambda: el.lbp_histograms(IMAGE, mask=REGIONS),
        lambda: el.lbp_histograms(np.ma.masked_equal(IMAGE, 7), mask=REGIONS),
        lambda: el.lbp_histograms(da.from_array(IMAGE), mask=da.from_array(halves)),
        lambda: el.histogram_map(IMAGE, 8, mask=REGIONS),
        lambda: el.LBPHistogram(mask=REGIONS).transform(STACK),
    ):
        with pytest.raises(el.InputError, match="as `regions`"):
            use()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grid": 2}, "without a grid"),
        ({"pyramid": True}, "without a grid"),
        ({"mask": REGIONS > 0}, "takes no mask"),
        ({"regions": REGIONS > 0}, "integer type, got bool"),
        ({"regions": REGIONS / 2}, "integer type, got float64"),
        ({"regions": REGIONS - 1}, "got -1"),
        ({"regions": REGIONS.T}, "regions of shape"),
        ({"regions": LABELS}, "regions of shape"),
    ],
)
def test_what_has_no_meaning_is_refused(options, message):
    with pytest.raises(el.InputError, match=message):
        el.lbp_histograms(IMAGE, **{"regions": REGIONS} | options)


def test_too_many_histograms_are_refused():
    each_pixel = np.arange(10**6).reshape(1000, 1000)
    with pytest.raises(el.InputError, match="999,999 histograms"):
        el.lbp_histograms(each_pixel, 20, regions=each_pixel)
