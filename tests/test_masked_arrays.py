"""A masked array's mask is followed or refused, and never dropped."""

import dask.array
import numpy as np
import pytest
from support import people, portrait

import eigenlens as el

STACK = np.stack([portrait(1), portrait(2)])
HIDDEN = np.stack([np.tri(56, 46, k, bool) for k in (-20, -5)])
MASKED = np.ma.array(STACK, mask=HIDDEN)


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "f4"])
def test_hidden_pixels_are_not_counted(dtype):
    masked, options = MASKED.astype(dtype), {"norm": "count", "grid": 2}
    expected = el.lbp_histograms(STACK, mask=~HIDDEN, **options)
    assert expected.sum() == MASKED.count()
    for given in (masked, list(masked)):
        assert np.array_equal(el.lbp_histograms(given, **options), expected)
    assert np.array_equal(el.lbp_histograms(masked[1], **options), expected[1])
    patches = el.histogram_map(STACK[0], 16, mask=~HIDDEN[0])
    assert np.array_equal(el.histogram_map(masked[0], 16), patches)


def test_both_masks_count():
    bright = STACK > 128
    expected = el.lbp_histograms(STACK, mask=bright & ~HIDDEN)
    assert np.array_equal(el.lbp_histograms(MASKED, mask=bright), expected)
    assert np.array_equal(el.lbp_histograms(STACK, mask=MASKED > 128), expected)
    with pytest.raises(el.InputError, match="mask of shape"):
        el.lbp_histograms(MASKED, mask=bright[0, :5])


@pytest.mark.parametrize("gap", [np.nan, np.inf, -9999, np.finfo("f4").min])
@pytest.mark.parametrize("pattern", ["binary", "completed", "variance"])
def test_marks_for_no_data_have_no_say(gap, pattern):
    masked = np.ma.array(np.where(HIDDEN, gap, STACK.astype("f4")), mask=HIDDEN)
    before = masked.data.copy()
    filled = [image.filled(np.ma.median(image)) for image in masked]
    expected = el.lbp_histograms(filled, 8, 1, "riu2", pattern=pattern, mask=~HIDDEN)
    assert np.array_equal(el.lbp_histograms(masked, 8, 1, "riu2", pattern=pattern), expected)
    assert np.array_equal(masked.data, before, equal_nan=True)
    assert not el.lbp_histograms(np.ma.array(masked, mask=True)).any()


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (MASKED[0, -1], "got shape"),
        ([MASKED[0], MASKED[1, 5:]], "one size"),
        (np.ma.array(np.full(STACK.shape, np.nan), mask=HIDDEN), "finite"),
    ],
)
def test_masked_arrays_are_checked_like_others(images, message):
    with pytest.raises(el.InputError, match=message):
        el.lbp_histograms(images)


@pytest.mark.parametrize(
    "use",
    [
        el.lbp,
        el.ltp,
        el.clbp,
        el.local_variance,
        lambda images: el.lbp(images, out=np.empty_like(STACK)),
        lambda images: el.lbp_histograms(dask.array.from_array(np.ma.array(images), asarray=False)),
        lambda images: el.find_faces(images[0]),
        el.LBPHistogram().fit_transform,
        el.Resize((8, 8)).fit_transform,
        el.PCA(1).fit_transform,
        lambda images: el.recipe("lbph").fit(*people(range(2))).predict(images),
    ],
)
def test_the_rest_refuse_to_use_hidden_values(use):
    for given in (MASKED, list(MASKED)):
        with pytest.raises(el.InputError, match="masked array"):
            use(given)
    use(np.ma.array(STACK, mask=False))
