"""A TIFF's tags say what its values mean."""

import io
from fractions import Fraction

import av
import imagecodecs
import numpy as np
import pytest
import tifffile
from matplotlib import colormaps
from PIL import Image
from support import portrait

import eigenlens as el
from eigenlens.io._read import read_colour

GREY = portrait(1, 0, (64, 64))
RGB = np.dstack([portrait(person, 0, (64, 64)) // 2 + 64 for person in range(3)])
YCBCR = np.array(Image.fromarray(RGB).convert("YCbCr"))
MASK = np.tri(64, dtype="u1") * 255
RAMP = np.arange(256, dtype="u2")
BLUE = np.array([0 * RAMP, 0 * RAMP, RAMP << 8])
SHUFFLED = np.random.default_rng(0).permutation(256).astype("u1")


def tiff(values, **options):
    tifffile.imwrite(file := io.BytesIO(), values, **options)
    return file


def luma(rgb):
    return np.array(Image.fromarray(rgb).convert("L"))


@pytest.mark.parametrize("planar", ["contig", "separate"])
@pytest.mark.parametrize("extras", [[MASK], [GREY.T, MASK], [GREY.T, GREY[::-1], MASK], [MASK] * 4])
def test_a_grey_pictures_other_channels_are_neither_colour_nor_alpha(extras, planar, notes):
    bands = np.stack([GREY, *extras], -1 if planar == "contig" else 0)
    file = tiff(bands, photometric="minisblack", planarconfig=planar)
    assert np.array_equal(el.read_image(file), GREY)
    assert f"has {len(extras) + 1} bands; read the first." in notes.text


def test_gaps_in_another_channel_change_nothing():
    bands = np.dstack([GREY / 255, np.full(GREY.shape, np.nan), np.ones(GREY.shape)])
    bands[:9, :, 0] = -9999
    tags = [(42113, "s", 0, "-9999")]
    file = tiff(bands, photometric="minisblack", planarconfig="contig", extratags=tags)
    assert np.array_equal(el.read_image(file)[9:], GREY[9:] / 255)


def test_an_unspecified_band_after_rgb_is_not_alpha(notes):
    file = tiff(np.dstack([RGB, MASK]), photometric="rgb", extrasamples=["unspecified"])
    assert np.array_equal(el.read_image(file), luma(RGB))
    assert "has 4 bands; read the first three." in notes.text


@pytest.mark.parametrize(
    ("bands", "photometric", "extras"),
    [
        ([GREY, GREY.T], "minisblack", ["unassalpha"]),
        ([255 - GREY, GREY.T], "miniswhite", ["unassalpha"]),
        ([GREY, MASK, GREY.T], "minisblack", ["unspecified", "unassalpha"]),
        ([GREY * (GREY.T / 255)] * 3 + [GREY.T], "rgb", ["assocalpha"]),
    ],
)
def test_declared_alpha_may_be_soft_and_in_any_place(bands, photometric, extras):
    file = tiff(np.dstack(bands).round().astype("u1"), photometric=photometric, extrasamples=extras)
    cover = GREY.T / 255
    assert np.abs(el.read_image(file) - (GREY * cover + 255 * (1 - cover))).max() <= 1


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "colormap": BLUE},
        {"imagej": True, "colormap": BLUE[:, ::-1]},
        {"imagej": True, "colormap": np.array([RAMP // 16 * 4369, RAMP << 8, 0 * RAMP])},
        {"imagej": True, "colormap": np.array([RAMP & 224, RAMP << 3 & 224, RAMP << 6 & 192]) << 8},
        {"imagej": True, "colormap": colormaps["nipy_spectral"](RAMP, bytes=True).T[:3] * RAMP[-1]},
        {"imagej": True, "photometric": "miniswhite"},
        {"ome": True, "photometric": "palette", "colormap": BLUE},
    ],
)
def test_a_display_table_leaves_the_values_alone(options):
    assert np.array_equal(el.read_image(tiff(GREY, **options)), GREY)


@pytest.mark.parametrize("imagej", [False, True])
@pytest.mark.parametrize("scale", [1, 256, 257])
def test_a_palette_of_colours_is_applied(scale, imagej):
    palette = np.tile(np.argsort(SHUFFLED).astype("u2") * scale, (3, 1))
    image = el.read_image(tiff(SHUFFLED[GREY], colormap=palette, imagej=imagej))
    assert image.dtype == np.uint8 and np.array_equal(image, GREY)


@pytest.mark.parametrize("n_colours", [2, 16, 24, 256])
def test_8_bit_color_from_an_imagej_that_does_not_mark_it(n_colours):
    reduced, palette = Image.fromarray(RGB).quantize(n_colours), np.zeros(768, "u2")
    palette[: 3 * n_colours] = reduced.getpalette()
    file = tiff(np.array(reduced), imagej=True, colormap=palette.reshape(256, 3).T << 8)
    assert np.array_equal(read_colour(file), reduced.convert("RGB"))


def test_marked_8_bit_color_is_a_palette_however_smooth():
    file = tiff(GREY, imagej=True, colormap=BLUE, metadata={"8bitcolor": "true"})
    assert np.array_equal(read_colour(file), GREY[..., None] * [0, 0, 1])


def test_a_ramp_that_no_microscope_wrote_is_a_palette():
    assert np.array_equal(read_colour(tiff(GREY, colormap=BLUE)), GREY[..., None] * [0, 0, 1])


def test_a_16_bit_palette():
    deep, palette = GREY.astype("u2") * 201, np.tile(np.arange(65536, dtype="u2")[::-1], (3, 1))
    assert np.array_equal(el.read_image(tiff(65535 - deep, colormap=palette)), deep)


def subsampled_tile():
    codec = av.CodecContext.create("jpeg2000", "w")
    codec.width, codec.height, codec.pix_fmt, codec.time_base = 64, 64, "yuv420p", Fraction(1)
    codec.options = {"format": "j2k"}
    planes = [YCBCR[..., 0], YCBCR[::2, ::2, 1], YCBCR[::2, ::2, 2]]
    frame = av.VideoFrame.from_ndarray(np.concatenate(planes, None).reshape(96, 64), "yuv420p")
    return bytes([*codec.encode(frame), *codec.encode(None)][0])


def jpeg_2000(values, **options):
    return imagecodecs.jpeg2k_encode(values, **{"codecformat": "j2k", "mct": False} | options)


@pytest.mark.parametrize(
    ("tile", "photometric", "compression", "subsampling"),
    [
        (lambda: jpeg_2000(YCBCR), "ycbcr", 34712, (1, 1)),
        (lambda: jpeg_2000(YCBCR, mct=True), "ycbcr", 33003, (1, 1)),
        (lambda: jpeg_2000(YCBCR, codecformat="jp2", colorspace=3), "ycbcr", 34712, (1, 1)),
        (subsampled_tile, "ycbcr", 33004, (2, 2)),
        (subsampled_tile, "rgb", 33003, None),
        (lambda: jpeg_2000(YCBCR), "rgb", 33003, None),
        (lambda: jpeg_2000(RGB, mct=True), "rgb", 33003, None),
        (lambda: jpeg_2000(RGB), "rgb", 33005, None),
    ],
)
def test_jpeg_2000_tiles(tile, photometric, compression, subsampling):
    layout = {"shape": RGB.shape, "dtype": "u1", "tile": (64, 64)}
    file = tiff(iter([tile()]), photometric=photometric, compression=compression, **layout)
    if subsampling:
        file.seek(0)
        with tifffile.TiffFile(file) as written:
            written.pages[0].tags["YCbCrSubSampling"].overwrite(subsampling)
    assert np.abs(el.read_image(file) - luma(RGB).astype(int)).mean() < 1.5
    assert np.abs(np.array(read_colour(file), int) - RGB).mean() < 4


def test_a_whole_file_of_another_kind_is_not_called_damaged():
    file = tiff(np.dstack([RGB, GREY]).astype("f4"), photometric="separated")
    with pytest.raises(el.InputError, match="this kind of TIFF cannot be read"):
        el.read_image(file)
