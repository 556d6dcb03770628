"""Masks as people save them, and how `segments` reads them."""

import io

import numpy as np
import pytest
from PIL import Image, ImageFilter
from products import cloth, scribbled, specimen, with_spot
from scipy.ndimage import minimum_filter

import eigenlens as el
from eigenlens.surfaces._intent import infer_legend
from eigenlens.surfaces._painted import CLEAR, Mask

PICTURE, TRUTH = specimen(0)
STROKES = scribbled(TRUTH)
RGB = np.array([[0, 0, 0], [255, 0, 0], [0, 255, 0], [0, 0, 255]], np.uint8)
PACKED = np.array([CLEAR, 0xFF0000, 0x00FF00, 0x0000FF])
SPARSE = np.where(STROKES > 0, STROKES.astype(int), CLEAR)


def saved(mask, kind="PNG", palette=None, **options):
    picture = mask if isinstance(mask, Image.Image) else Image.fromarray(mask)
    if palette is not None:
        picture.putpalette(palette.tobytes())
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def read(*sources, picture=PICTURE, unlabelled="auto", objects="auto"):
    masks = [Mask.read(source, None, "m") for source in sources]
    surveys, parts = [m.survey("m") for m in masks], [(picture[..., None], m) for m in masks]
    legend, said = infer_legend(surveys, parts, unlabelled, objects)
    return [legend.read(mask) for mask in masks], said


@pytest.mark.parametrize(
    ("source", "expected", "said"),
    [
        (
            saved(TRUTH),
            TRUTH,
            f"as numbers. Of the pixels, label 1 has {(TRUTH == 1).sum():,}, label",
        ),
        (saved(TRUTH - 1), TRUTH - 1, "0 has"),
        (saved(TRUTH.astype("u2") * 1000), TRUTH.astype("u2") * 1000, "3000 has"),
        (saved(TRUTH.astype("f"), "TIFF"), TRUTH, "as numbers"),
        (saved(np.dstack([TRUTH] * 3)), TRUTH, "as numbers"),
        (saved(STROKES), SPARSE, "are 0, which means unlabelled"),
        (SPARSE, SPARSE, "transparent, which means unlabelled"),
        (saved(STROKES, palette=RGB), SPARSE, "palette numbers"),
        (saved(STROKES, palette=RGB, transparency=0), SPARSE, "transparent"),
        (saved(RGB[TRUTH]), PACKED[TRUTH], "#ff0000 has"),
        (saved(RGB[STROKES]), PACKED[STROKES], "#000000, which means unlabelled"),
        (saved(np.where(STROKES[..., None], RGB[STROKES], 255)), PACKED[STROKES], "#ffffff, which"),
        (
            saved(np.dstack([RGB[TRUTH], 255 * (STROKES > 0)]).astype("u1")),
            PACKED[STROKES],
            "transparent",
        ),
        (saved(TRUTH == 3), 255 * (TRUTH == 3), "background and object"),
        (saved(255 * (TRUTH == 3).astype("u1")), 255 * (TRUTH == 3), "background and object"),
        (TRUTH == 3, TRUTH == 3, "background and object"),
        (
            saved(np.dstack([0 * TRUTH, 255 * (TRUTH == 3)]).astype("u1")),
            255 * (TRUTH == 3),
            "object",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_masks_as_people_save_them(source, expected, said):
    (labels,), text = read(source)
    np.testing.assert_array_equal(labels, expected)
    assert said in text


def test_a_wide_background_is_a_label_if_the_outlines_follow_the_picture():
    picture, mask = PICTURE.copy(), np.zeros_like(TRUTH)
    for label, (y, x, shade) in enumerate([(40, 50, 20), (100, 150, 240)], 1):
        picture[inside := with_spot(TRUTH, y, x, 12)[1]], mask[inside] = shade, label
    np.testing.assert_array_equal(read(mask, picture=picture)[0][0], mask)


def test_a_background_of_another_texture_or_round_loose_outlines_is_a_label():
    mask = np.zeros_like(TRUTH)
    mask[20:70, 20:80], mask[90:140, 110:180] = 1, 2
    textures = np.choose(mask, [cloth(0, mask.shape), cloth(1, mask.shape[::-1]).T // 8 + 110, 125])
    np.testing.assert_array_equal(read(mask, picture=textures.astype("u1"))[0][0], mask)
    shades = np.choose(minimum_filter(mask, 9), [PICTURE, 20, 240]).astype("u1")
    np.testing.assert_array_equal(read(mask, picture=shades)[0][0], mask)


def test_paper_is_known_by_its_colour_and_beside_full_masks():
    for source in saved(np.where(STROKES, STROKES, 255)), saved(3 - STROKES, palette=RGB[::-1]):
        np.testing.assert_array_equal(read(source)[0][0] == CLEAR, STROKES == 0)
    np.testing.assert_array_equal(read(STROKES, TRUTH, TRUTH)[0][0], SPARSE)
    void = np.zeros((256, 3), np.uint8)
    void[:4], void[255] = RGB, (224, 224, 192)
    source = saved(np.where(TRUTH == 3, 255, TRUTH - 1), palette=void)
    np.testing.assert_array_equal(read(source)[0][0] == CLEAR, TRUTH == 3)


def test_a_translucent_label_stays_and_a_full_object_is_no_background():
    alphas = np.array([0, 255, 100, 255], np.uint8)[STROKES]
    np.testing.assert_array_equal(read(np.dstack([RGB[STROKES], alphas]))[0][0], PACKED[STROKES])
    black = [np.dstack([0 * TRUTH, 255 * own]).astype("u1") for own in (TRUTH == 3, TRUTH > 0)]
    assert read(*black)[0][1].all()


def test_a_setting_that_matches_nothing_is_refused():
    for settings in {"unlabelled": 7}, {"unlabelled": "#123456"}, {"objects": True}:
        with pytest.raises(el.InputError, match=r"no mask has|from 2 to"):
            read(TRUTH, **settings)


def test_settings_override_the_reading():
    np.testing.assert_array_equal(read(STROKES, unlabelled="none")[0][0], STROKES)
    assert (read(TRUTH, unlabelled=3)[0][0] == CLEAR).sum() == (TRUTH == 3).sum()
    assert set(read(RGB[TRUTH], unlabelled="#0000FF")[0][0].flat) == {CLEAR, *PACKED[1:3]}
    np.testing.assert_array_equal(read(TRUTH - 1, objects=True)[0][0], TRUTH > 1)


def test_numbered_objects_are_one_label():
    rows, columns = np.indices(TRUTH.shape)
    cells = (rows // 20 * 10 + columns // 20 + 1) * ((rows % 20 < 12) & (columns % 20 < 12))
    for own in cells, cells * (cells < 9):
        picture = np.where(own, 30, PICTURE).astype(np.uint8)
        np.testing.assert_array_equal(read(own, picture=picture)[0][0], own > 0)
    assert read(cells, objects=False, unlabelled="none")[0][0].max() == 80


def test_files_that_code_the_same_labels_differently_agree():
    first, second = read(saved(TRUTH, palette=RGB), saved(3 - TRUTH, palette=RGB[::-1]))[0]
    np.testing.assert_array_equal(first, second)
    first, second = read(saved((TRUTH == 3).astype("u1")), saved(TRUTH == 3))[0]
    np.testing.assert_array_equal(first, second)


def test_thin_strokes_of_many_labels_are_not_taken_for_blur():
    strokes = np.zeros_like(TRUTH)
    for label in range(1, 11):
        strokes[np.arange(100), np.arange(100) + 9 * label] = label
    assert "10 has 100." in read(strokes)[1]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (saved(TRUTH * 80, "JPEG"), "JPEG blurs"),
        (saved(Image.open(io.BytesIO(saved(TRUTH * 80, "JPEG")))), "blurred by JPEG"),
        (saved(Image.fromarray(RGB[TRUTH]).filter(ImageFilter.GaussianBlur(1))), "soft brush"),
        (saved(Image.open(io.BytesIO(saved(255 * (TRUTH // 3), "JPEG", quality=100)))), "blurred"),
        (TRUTH / 2, "fractions"),
        (np.zeros_like(TRUTH), "from 2 to 100 labels"),
        (np.ones(5), "shape"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_mask_is_refused_with_its_cause(source, cause):
    with pytest.raises(el.InputError, match=cause):
        read(source)
