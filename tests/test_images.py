import contextlib
import io
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image
from support import portrait, real_data, write_image

import eigenlens as el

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
        assert np.abs(image * (255 / np.iinfo(image.dtype).max) - FACE).mean() < 2.5, file
    assert [answer.label for answer in el.predict_files(el.load(model_file), [folder])] == [
        "p1"
    ] * (len(forms) + 1)


def test_depth_is_kept_and_nothing_is_clipped(tmp_path):
    deep = np.array([[0, 1, 300, 65535]], np.uint16)
    assert np.array_equal(el.read_image(write_image(tmp_path / "a.png", deep)), deep)
    wide = el.read_image(write_image(tmp_path / "a.tif", np.array([[-1e6, 0, 1e6, 2e6]], "f4")))
    assert wide.tolist() == [[0, 21845, 43690, 65535]]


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


def test_a_folder_with_strays(tmp_path, notes):
    for name in ("007/2.png", "007/10.png", "007/trip/1.png", "Zoe\u0308/a.png", "loose.png"):
        write_image(tmp_path / name, FACE)
    for name in (".DS_Store", "007/Thumbs.db", "007/._2.png", "007/README", "007/notes.docx"):
        (tmp_path / name).write_bytes(b"\0\5\x16\7")
    (tmp_path / "empty").mkdir()
    (tmp_path / "007/loop").symlink_to(tmp_path)
    data = el.read_dataset(tmp_path)
    assert data.labels.tolist() == ["007"] * 3 + ["Zo\u00eb"]
    assert [path[-6:] for path in data.paths[:2]] == ["/2.png", "10.png"]
    assert all(
        part in notes.text for part in ("6 stray files", "loose.png", "1 folder without images")
    )


def test_the_parent_of_a_split_is_not_taken_for_labels(folders):
    with pytest.raises(el.InputError, match="part of a split"):
        el.read_dataset(folders)


CLEAN = "path,label,age\na/1.png,007,3\nb/2 x.png,é b,\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t").replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").replace("é b", "e\u0301\xa0b "),
        "\ufeff" + CLEAN.replace("/", "\\"),
        "My photos, 2024\n\n" + CLEAN.replace("\n", ",,\n,,,,\n"),
        "sep=;\n" + CLEAN.replace(",", " ; "),
        'AGE,Label,File Name\n3,"007", "a/1.png"\n,é b,b/2 x.png',
    ],
)
def test_label_files_as_spreadsheets_save_them(text, tmp_path):
    (tmp_path / "labels.csv").write_bytes(text.encode())
    data = el.read_dataset(tmp_path / "labels.csv")
    assert data.paths.tolist() == [str(tmp_path / "a/1.png"), str(tmp_path / "b/2 x.png")]
    assert (data.labels.tolist(), data.column("Age").tolist()) == (["007", "é b"], ["3", ""])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a.png,x\n", "no header"),
        (b"path,label\n", "no images"),
        (b"path,label\na.png,\n", "line 2: the label is empty"),
        (b"path,label\na.png,Doe, Jo\n", "line 2: has more cells"),
        (b'path,label\na.png,"x\nb.png,y\n', "quote"),
        (b'path,label,note\na.png,x,"open\nb.png,y,\n', "quote"),
        (b"path,label\na.png,x\na.png,y\n", "both 'x' and 'y'"),
        (b"file,image,label\na,b,c\n", "could be the path column"),
        (CLEAN.encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_ambiguous_label_files(content, message, tmp_path):
    (tmp_path / "labels.csv").write_bytes(content)
    with pytest.raises(el.InputError, match=rf"labels\.csv.*{message}"):
        el.read_dataset(tmp_path / "labels.csv")


def test_mutated_label_files_give_a_result_or_a_clear_error(tmp_path):
    rng, file, read = np.random.default_rng(0), tmp_path / "labels.csv", 0
    for _ in range(1500):
        data = bytearray(CLEAN.encode())
        for at in rng.integers(0, len(data), rng.integers(1, 4)):
            data[at : at + rng.integers(3)] = bytes(
                rng.choice(list(b',;\t"\n\r\0\\ \xffa'), rng.integers(3)).tolist()
            )
        file.write_bytes(data)
        with contextlib.suppress(el.InputError):
            assert all(el.read_dataset(file).labels)
            read += 1
    assert 100 < read < 1400
