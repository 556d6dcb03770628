import io
import struct
import zlib
from unittest.mock import patch

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from photos import photo
from PIL import Image
from support import cli_json, portrait, real_data, write_image

import eigenlens as el
from eigenlens.io._read import decode_picture, read_colour
from eigenlens.ops.pixels._picture import as_8_bit

FACE = portrait(1, 7)


def _turned(orientation):
    undo = {
        2: "FLIP_LEFT_RIGHT",
        3: "ROTATE_180",
        4: "FLIP_TOP_BOTTOM",
        5: "TRANSPOSE",
        6: "ROTATE_90",
        7: "TRANSVERSE",
        8: "ROTATE_270",
    }
    exif = Image.Exif()
    exif[0x0112] = orientation
    return Image.fromarray(FACE).transpose(Image.Transpose[undo[orientation]]), {
        "exif": exif,
        "quality": 95,
    }


def _forms():
    grey = Image.fromarray(FACE)
    forms = {f"turned{n}.jpg": _turned(n) for n in range(2, 9)} | {
        f"turned.{e}": _turned(6) for e in ("png", "webp")
    }
    forms["turned.tif"] = _turned(6)[0], {"exif": _turned(6)[1]["exif"]}
    forms |= {f"plain.{e}": (grey, {}) for e in ("gif", "bmp", "pgm", "PNG", "tiff", "jp2")}
    forms |= {
        f"deep.{e}": (Image.fromarray(FACE.astype("u2") * 257), {}) for e in ("png", "tif", "pgm")
    }
    forms |= {
        f"float{k}.tif": (Image.fromarray(FACE.astype("f4") * k), {}) for k in (1 / 255, 1, 257)
    }
    forms |= {
        f"{m}.{e}": (grey.convert(m), {})
        for m, e in [
            ("CMYK", "tif"),
            ("I", "tif"),
            ("P", "png"),
            ("RGBA", "png"),
            ("LA", "png"),
            ("RGB", "ppm"),
        ]
    }
    forms |= {
        "cmyk.jpg": (grey.convert("CMYK"), {"quality": 95}),
        "web.avif": (grey.convert("RGB"), {"quality": 95}),
        "phone.heic": (grey.convert("RGB"), {"quality": 95}),
    }
    return forms | {
        name: (grey, {"format": "GIF"}) for name in ("subject01.happy", "bare", "顔 é.jpg")
    }


def test_one_face_in_every_form_gets_one_name(tmp_path, model_file):
    pillow_heif.register_heif_opener()
    folder, forms = tmp_path / "forms", _forms()
    folder.mkdir()
    for name, (picture, options) in forms.items():
        picture.save(folder / name, **options)
    (folder / "ascii.pgm").write_text(
        f"P2\n# made by hand\n46 56\n255\n{' '.join(map(str, FACE.flat))}\n"
    )
    for file in folder.iterdir():
        image = el.read_image(file)
        assert np.abs(as_8_bit(image) - 1.0 * FACE).mean() < 2.5, file
    assert [answer.label for answer in el.predict_files(el.load(model_file), [folder])] == [
        "p1"
    ] * (len(forms) + 1)


def test_depth_is_kept_and_nothing_is_clipped(tmp_path):
    deep = np.array([[0, 1, 300, 65535]], np.uint16)
    assert np.array_equal(el.read_image(write_image(tmp_path / "a.png", deep)), deep)
    wide = el.read_image(write_image(tmp_path / "a.tif", np.array([[-1e6, 0, 1e6, 2e6]], "f4")))
    assert wide.tolist() == [[-1e6, 0, 1e6, 2e6]]


def test_what_is_transparent_is_white(tmp_path):
    assert el.read_image(
        write_image(tmp_path / "a.png", np.array([[[9, 0], [9, 255]]], "u1"))
    ).tolist() == [[255, 9]]


def test_every_sample_format_opens():
    files = [
        f
        for f in real_data("formats").glob("*/*")
        if "LICENSE" not in f.name and "README" not in f.name
    ]
    assert len(files) > 150
    for file in files:
        image = el.read_image(file)
        assert image.ndim == 2 and image.dtype in (np.uint8, np.uint16), file
    upright = el.read_images(sorted(real_data("formats/exif").glob("*.jpg")), 64).astype(int)
    assert np.abs(upright - upright[0]).mean((1, 2)).max() < 3


def _encoded(format):
    file = io.BytesIO()
    Image.fromarray(FACE).save(file, format)
    return file.getvalue()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "GIF", "BMP", "PPM", "TIFF", "WEBP"])
@pytest.mark.parametrize("share", [0, 0.01, 0.7])
@pytest.mark.filterwarnings("ignore")
def test_a_cut_image_is_named(format, share, tmp_path):
    data = _encoded(format)
    (tmp_path / "cut.img").write_bytes(data[: int(share * len(data))])
    for read in (el.read_image, lambda path: el.read_images([path], 8)):
        with pytest.raises(el.InputError, match=r"cut\.img: .*(empty|damaged)"):
            read(tmp_path / "cut.img")


@pytest.mark.parametrize("side", [13_300, 60_000])
@pytest.mark.filterwarnings("ignore")
def test_a_huge_picture_is_refused_undecoded(side):
    data, header = _encoded("PNG"), b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)
    with pytest.raises(el.InputError, match="175,000,000 pixels"):
        el.read_image(
            io.BytesIO(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
        )


DEEP = FACE.astype("u2") * 7 + 100
DEEP_RGB = np.dstack([DEEP] * 3)
OPAQUE = np.full_like(DEEP, 65535)


def _tiff(values, **options):
    tifffile.imwrite(file := io.BytesIO(), values, **options)
    return file.getvalue()


def _read(data):
    return el.read_image(io.BytesIO(data))


@pytest.mark.parametrize(
    "encode",
    [
        lambda: _tiff(DEEP_RGB),
        *(
            lambda t=t: _tiff(DEEP, description=t, metadata=None)
            for t in ('{"a":{"shape":[1]}}', "shape=round")
        ),
        lambda: imagecodecs.png_encode(np.dstack([DEEP_RGB, OPAQUE // 16])),
        lambda: _tiff(DEEP_RGB, compression="lzw", byteorder=">", bigtiff=True),
        lambda: _tiff(DEEP_RGB.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"),
        lambda: _tiff(DEEP_RGB, photometric="minisblack", planarconfig="contig"),
        lambda: _tiff(np.dstack([DEEP_RGB, DEEP[::-1]]), extrasamples=["unspecified"]),
        lambda: _tiff(np.dstack([DEEP_RGB, OPAQUE])),
        lambda: _tiff(65535 - DEEP, photometric="miniswhite"),
        lambda: _tiff(np.rot90(DEEP), extratags=[(274, "H", 1, 6)]),
        lambda: _tiff(DEEP.astype("i2")),
        lambda: imagecodecs.png_encode(DEEP_RGB),
        lambda: imagecodecs.png_encode(np.dstack([DEEP_RGB, OPAQUE])),
        lambda: imagecodecs.png_encode(np.dstack([DEEP, OPAQUE])),
        lambda: imagecodecs.jpeg2k_encode(DEEP_RGB, reversible=True),
        lambda: b"P6 46 56 65535\n" + DEEP_RGB.astype(">u2").tobytes(),
        lambda: f"P3 46 56 65535\n{' '.join(map(str, DEEP_RGB.flat))}\n".encode(),
    ],
)
def test_deep_files_keep_every_level(encode):
    image = _read(encode())
    assert image.dtype == np.uint16 and np.array_equal(image, DEEP)


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("mode", ["L", "P"])
def test_a_tiff_is_turned_once(orientation, mode):
    picture, options = _turned(orientation)
    picture.convert(mode).save(file := io.BytesIO(), "TIFF", exif=options["exif"])
    assert np.array_equal(_read(file.getvalue()), FACE)


@pytest.mark.parametrize(
    "values",
    [
        *(DEEP.astype(kind) for kind in ("u4", "f2", "f4", "f8")),
        FACE.astype("u4") * 0x01010101,
        FACE.astype("i2") - 100,
    ],
)
def test_other_numbers_keep_their_values_as_floats(values):
    image = _read(_tiff(values))
    assert image.dtype.kind == "f" and np.array_equal(image, values)


def test_a_fourth_band_is_transparency_only_where_it_is_declared():
    near_infrared = np.dstack([FACE] * 3 + [FACE[::-1] // 4])
    assert np.array_equal(_read(_tiff(near_infrared, extrasamples=["unspecified"])), FACE)
    assert _read(_tiff(near_infrared, extrasamples=["unassalpha"])).min() > 200
    shown = np.tri(*FACE.shape, dtype=bool)
    masked = np.dstack([FACE] * 3 + [shown.astype("u1") * 255])
    assert np.array_equal(_read(_tiff(masked)), np.where(shown, FACE, 255))
    deep = imagecodecs.png_encode(np.dstack([DEEP_RGB, OPAQUE * shown]))
    assert np.array_equal(_read(deep), np.where(shown, DEEP, 2047))
    with pytest.raises(el.InputError, match="5 bands"):
        _read(_tiff(np.dstack([FACE] * 5)))


@pytest.mark.parametrize(
    ("gap", "tags"),
    [(np.nan, []), (np.finfo("f4").min, []), (np.inf, []), (-9999, [(42113, "s", 0, "-9999")])],
)
def test_pixels_without_data_change_no_others(gap, tags):
    values = FACE.astype("f4") / 255
    values[:9] = gap
    assert np.array_equal(_read(_tiff(values, extratags=tags))[9:], values[9:])
    with pytest.raises(el.InputError, match="none of its pixels"):
        _read(_tiff(values[:9], extratags=tags))


def _behind_a_thumbnail(photometric, tags=(), nested=True):
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        writer.write(
            FACE[::4, ::4], subfiletype=1, subifds=int(nested), extratags=tags, metadata=None
        )
        writer.write(DEEP, photometric=photometric, metadata=None)
    return file.getvalue()


def test_a_thumbnail_never_stands_for_the_photo(tmp_path, notes):
    for nested in (True, False):
        assert np.array_equal(_read(_behind_a_thumbnail("minisblack", nested=nested)), DEEP)
    assert not notes.text
    (tmp_path / "a.NEF").write_bytes(_tiff(FACE))
    dng = _behind_a_thumbnail("minisblack", [(50706, "B", 4, (1, 4, 0, 0))])
    for raw in (io.BytesIO(dng), io.BytesIO(_behind_a_thumbnail("cfa")), tmp_path / "a.NEF"):
        with pytest.raises(el.InputError, match="raw file"):
            el.read_image(raw)


def test_further_pages_get_a_note(notes):
    volume = np.stack([portrait(1, take) for take in range(7, 12)])
    first, *rest = map(Image.fromarray, volume)
    files = [_tiff(volume), _tiff(volume, imagej=True, truncate=True)]
    files.append(_tiff(volume, volumetric=True, tile=(16, 16, 16)))
    for format in ("TIFF", "GIF", "PNG"):
        first.save(file := io.BytesIO(), format, save_all=True, append_images=rest)
        files.append(file.getvalue())
    assert all(np.array_equal(_read(file), FACE) for file in files)
    assert notes.text.count("holds 5 pictures; read the first") == len(files)


def _exif(*entries):
    tags = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    return b"Exif\0\0II*\0\x08\0\0\0" + struct.pack("<H", len(entries)) + tags + bytes(4)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.filterwarnings("ignore:.*EXIF")
def test_only_the_orientation_of_exif_matters(format):
    turned, plain = (274, 3, 1, b"\6"), Image.fromarray(FACE)
    for picture, exif in (
        *((_turned(6)[0], _exif(turned, (282, 2, len(x), x))) for x in (b"72\0", b"7\0", b"\0")),
        (_turned(6)[0], _exif(turned, (34665, 4, 1, b"\xff\xff"))),
        (plain, b"Exif\0\0not a TIFF header"),
        (plain, _exif(turned)[:20]),
        (plain, _exif((274, 3, 1, b"\x63"))),
    ):
        picture.save(file := io.BytesIO(), format, exif=exif, quality=95)
        assert np.abs(_read(file.getvalue()) - FACE.astype(int)).mean() < 2.5
        assert decode_picture(Image.open(file)).size == FACE.shape
        assert read_colour(file).size == (46, 56)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 2}])
@pytest.mark.parametrize(
    "trailer", [b"", b"\0\0Panorama SEFT", b"SEFH\xff\xc0\0\1\xff\xd8", b"\xff"]
)
def test_a_jpeg_needs_all_its_pixels_but_no_end_marker(options, trailer):
    colour = np.dstack([portrait(person, 0, (96, 128)) for person in range(3)])
    Image.fromarray(colour).save(file := io.BytesIO(), "JPEG", quality=90, **options)
    whole = file.getvalue()
    assert np.array_equal(_read(whole[:-2] + trailer), _read(whole))
    # A trailer can pass for the data of a last block or two.
    for cut in [*range(700, len(whole) - 300, 29), len(whole) - (300 if trailer else 60)]:
        with pytest.raises(el.InputError, match="cut short"):
            _read(whole[:cut] + trailer)


def test_a_cut_jpeg_is_refused_even_with_an_end_marker():
    whole = _encoded("JPEG")
    Image.fromarray(photo([])).save(scans := io.BytesIO(), "JPEG", progressive=True)
    cuts = [scans.getvalue()[:n] + b"\xff\xd9" for n in (5000, 12000, 20000)]
    for cut in (whole[:-100] + b"\xff\xd9", whole[:-200] + bytes(2000), *cuts):
        with pytest.raises(el.InputError, match="cut short"):
            _read(cut)
    assert np.array_equal(_read(whole + bytes(500)), _read(whole[:-2] + bytes(500)))
    Image.new("RGB", (40, 40), (128, 128, 128)).save(file := io.BytesIO(), "JPEG")
    assert (_read(file.getvalue()) == 128).all()


@pytest.mark.filterwarnings("error")
def test_pillows_own_size_limit_has_no_say(tmp_path):
    for name, mode in (("a.jpg", "L"), ("a.png", "L"), ("a.tif", "P")):
        Image.fromarray(FACE).convert(mode).save(tmp_path / name)
        with patch.object(Image, "MAX_IMAGE_PIXELS", FACE.size - 1):
            assert el.read_image(tmp_path / name).shape == FACE.shape
            assert FACE.size - 1 == Image.MAX_IMAGE_PIXELS


@pytest.mark.filterwarnings("error")
def test_a_200_megapixel_jpeg_is_read_smaller_with_boxes_in_its_own_pixels(tmp_path):
    small = photo([(300, 200, 300)], (1020, 765))
    Image.fromarray(small).resize((16320, 12240), Image.Resampling.NEAREST).save(tmp_path / "a.jpg")
    assert el.read_image(tmp_path / "a.jpg").shape == (6120, 8160)
    expected = 16 * np.array(el.find_faces(small)[0].box)
    for command in (["detect"], ["predict", "builtin:gender"]):
        (row,) = cli_json(*command, tmp_path / "a.jpg", "--min-face", 1500)
        assert np.abs(row["box"] - expected).max() < 0.1 * expected[2]
