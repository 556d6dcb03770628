"""What can be opened, the kind of each failure, and Pillow's settings, which stay as they are."""

import io
import struct

import numpy as np
import pillow_heif
import pytest
from PIL import Image
from support import portrait, run_python

import eigenlens as el
from eigenlens._messages import DamagedFileError, MissingFileError
from eigenlens.io._open import open_picture
from eigenlens.io._video import sample_frames

FACE = portrait(1, 7)


def encoded(format, mode="L", **options):
    Image.fromarray(FACE).convert(mode).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("format", "mode", "options"),
    [
        *((format, "L", {}) for format in ("JPEG", "PNG", "BMP", "PPM", "WEBP", "JPEG2000")),
        ("JPEG", "RGB", {"progressive": True}),
        ("GIF", "L", {"disposal": 2}),
        ("TIFF", "CMYK", {}),
        ("TIFF", "1", {"compression": "group4"}),
    ],
)
@pytest.mark.filterwarnings("error")
def test_pillows_limit_is_neither_obeyed_nor_changed_meanwhile(format, mode, options, monkeypatch):
    class Watched(io.BytesIO):
        def read(self, *size):
            limits.add(Image.MAX_IMAGE_PIXELS)
            return super().read(*size)

    content, limits = encoded(format, mode, **options), set()
    expected = el.read_image(content)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert np.array_equal(el.read_image(Watched(content)), expected)
    assert limits == {10}
    with pytest.raises(Image.DecompressionBombError):
        Image.open(io.BytesIO(content))


@pytest.mark.filterwarnings("error")
def test_a_scan_of_100_megapixels_is_read_without_a_warning():
    Image.new("1", (10_000, 10_000)).save(file := io.BytesIO(), "TIFF", compression="group4")
    assert el.read_image(file).shape == (10_000, 10_000)


def test_a_gif_whose_frame_is_too_large_is_refused_before_it_is_filled():
    content = encoded("GIF", disposal=2)
    size = b",\0\0\0\0" + struct.pack("<HH", *FACE.shape[::-1])
    with pytest.raises(el.InputError, match="175,000,000 pixels"):
        el.read_image(content.replace(size, size[:5] + b"\xff" * 4))


def test_reading_heic_registers_nothing_with_pillow(tmp_path):
    pillow_heif.from_pillow(Image.fromarray(FACE).convert("RGB")).save(tmp_path / "a.heic")
    code = f"""
from PIL import Image
import eigenlens as el
Image.init()
before = dict(Image.OPEN), dict(Image.EXTENSION)
print(el.read_image({str(tmp_path / "a.heic")!r}).shape, before == (Image.OPEN, Image.EXTENSION))
"""
    assert run_python(code) == f"{FACE.shape} True"


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF"])
def test_the_bytes_of_a_file_are_an_image(kind, format):
    content = encoded(format)
    with open_picture(kind(content)) as opened:
        assert opened.name == "The image"
    assert np.array_equal(el.read_image(kind(content)), el.read_image(io.BytesIO(content)))
    assert len(el.read_images(kind(content), 8)) == 1


def play(path):
    return list(sample_frames(str(path), 1))


@pytest.mark.parametrize("name", ["gone", "gone.csv", "gone/a.png", "file/a.mp4"])
@pytest.mark.parametrize("read", [el.read_image, el.read_dataset, play])
def test_a_missing_path_has_its_own_error(read, name, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(MissingFileError, match=name):
        read(tmp_path / name)


@pytest.mark.parametrize("option", [{"label": "age"}, {"label_pattern": ".+"}])
def test_a_missing_folder_is_missing_whatever_the_options(option, tmp_path):
    with pytest.raises(MissingFileError):
        el.read_dataset(tmp_path / "gone", **option)


@pytest.mark.parametrize("content", [b"", b"P", b"some text", encoded("PNG")[:200]])
@pytest.mark.parametrize("read", [el.read_image, play])
def test_a_damaged_file_has_its_own_error(read, content, tmp_path):
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(DamagedFileError, match=r"a\.mp4"):
        read(tmp_path / "a.mp4")
