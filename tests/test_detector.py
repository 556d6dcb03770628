"""The networks against plain references, and finding faces through each interface."""

import csv
import io

import naive
import numpy as np
import pytest
import safetensors.numpy
from photos import HEADS, photo
from PIL import Image
from skimage import data
from support import cli, cli_json, real_data, write_image

import eigenlens as el
from benchmarks import detection
from eigenlens._weights import WEIGHTS
from eigenlens.faces._detector import TWINS, Network, as_input, network
from eigenlens.ops.pixels._views import Pyramid

pytestmark = pytest.mark.slow

HEAD = HEADS["astronaut"]


def centre(face):
    x, y, width, height = face.box
    return x + width / 2, y + height / 2


@pytest.mark.parametrize(("name", "size"), [("scan", 23), ("check", 45), ("landmarks", 65)])
def test_each_network_equals_the_reference(name, size):
    views = as_input(np.stack([head[:83, :94] for head in HEADS.values()]).astype("f4"), True)
    expected = naive.network(views, safetensors.numpy.load_file(WEIGHTS / f"{name}-1.safetensors"))
    assert network(name).size == size
    assert np.allclose(network(name)(views), expected, atol=1e-4) and expected.std() > 0.1


@pytest.mark.parametrize("seed", range(8))
def test_any_layers_equal_the_reference(seed):
    rng = np.random.default_rng(seed)
    arrays, channels = (
        {"strides": rng.integers(1, 3, 2)},
        [1, 16 * rng.integers(1, 3), rng.integers(1, 40)],
    )
    for index, width in enumerate(rng.integers(1, 5, 2)):
        arrays[f"filters.{index}"] = rng.normal(
            size=(width, width, *channels[index : index + 2])
        ).astype("f2")
        arrays[f"biases.{index}"] = rng.normal(size=channels[index + 1]).astype("f4")
    net = Network(arrays)
    views = rng.normal(size=rng.integers([1, net.size, net.size], [4, 14, 14])).astype("f4")
    assert np.allclose(net(views), naive.network(views, arrays), atol=1e-3)


@pytest.mark.parametrize("shrink", [0.8, 1.6, 7])
def test_views_of_a_pyramid_lie_where_they_should(shrink):
    rows, columns = np.mgrid[:503, :701] + 0.5
    ramp = np.rint(0.2 * columns + 0.2 * rows).astype(np.uint8)
    steps = np.array([0.5, 1.7j, 3 + 2j, -11])
    views = Pyramid(ramp, shrink, 10).views(np.full(4, 400 + 250j), steps, 9)
    places = 400 + 250j + steps[:, None, None] * (np.arange(-4, 5) + 1j * np.arange(-4, 5)[:, None])
    assert np.abs(views - 0.2 * (places.real + places.imag)).max() < 1.5


def test_the_weights_are_small():
    assert 0 < sum(file.stat().st_size for file in WEIGHTS.iterdir()) < 16e6


@pytest.mark.parametrize("degrees", [-35, 15, 90, 180, 260])
def test_landmarks_turn_with_the_face(degrees):
    turned = Image.fromarray(HEAD).rotate(-degrees, Image.Resampling.BICUBIC)
    (upright,), (face,) = el.find_faces(HEAD), el.find_faces(turned)
    expected = ((upright.landmarks - 100) @ [1, 1j]) * np.exp(1j * np.radians(degrees))
    assert np.abs((face.landmarks - 100) @ [1, 1j] - expected).mean() < 2


def test_landmarks_are_on_the_eyes_and_mirror_as_documented():
    (face,), (mirrored,) = el.find_faces(HEAD), el.find_faces(HEAD[:, ::-1])
    eyes = face.landmarks[3:7].mean(0), face.landmarks[20:24].mean(0)
    assert np.allclose(eyes, [[79, 81], [122, 84]], atol=3)
    assert np.abs(mirrored.landmarks[TWINS] * [-1, 1] + [200, 0] - face.landmarks).mean() < 1


@pytest.mark.parametrize("turns", range(4))
def test_several_faces_in_twelve_megapixels(turns):
    image = photo([(50, 100, 130), (1800, 1200, 900)], (4000, 3000))
    expected = np.array([2250 + 1650j, 115 + 165j]) - (2000 + 1500j)
    turned = np.rot90(image, -turns)
    found = [
        complex(*centre(face)) - complex(*turned.shape[::-1]) / 2 for face in el.find_faces(turned)
    ]
    assert np.allclose(found, expected * 1j**turns, atol=30)


def test_pictures_without_a_face():
    sizes = (300, 300), (1, 1), (2, 5000), (5000, 17), (16, 16)
    for empty in (
        *(np.zeros(size, np.uint8) for size in sizes),
        data.brick(),
        data.coffee(),
        data.rocket(),
    ):
        assert el.find_faces(empty) == []


def test_the_smallest_face():
    def count(side, size, **options):
        return len(el.find_faces(photo([(40, 40, 2 * side)], size), **options))

    assert [count(side, (300, 200)) for side in (15, 24)] == [0, 1]
    assert [count(side, (4000, 3200)) for side in (32, 50)] == [0, 1]
    assert [count(32, (4000, 3200), min_face=32), count(15, (300, 200), min_face=14)] == [1, 1]
    assert count(60, (300, 200), min_face=100) == 0
    with pytest.raises(el.SettingError, match="min_face"):
        el.find_faces(HEAD, min_face=3)


def test_a_photo_in_any_form_and_on_any_number_of_threads(tmp_path):
    grey, exif = photo([(300, 100, 300), (20, 20, 120)]), Image.Exif()
    exif[0x0112] = 6
    file = write_image(tmp_path / "sideways.png", np.rot90(grey), exif=exif)
    with el.use_jobs(1):
        expected = el.find_faces(grey)
    assert len(expected) == 2
    colour, palette = np.dstack([grey] * 3), Image.fromarray(grey).convert("P")
    forms = grey / 255, grey.astype("u2") * 257, grey[..., None], colour, colour / 255
    for form in (
        *forms,
        np.dstack([colour, 0 * grey + 255]),
        palette,
        file,
        str(file),
        Image.open(file),
    ):
        assert el.find_faces(form) == expected


def test_the_detect_command(tmp_path):
    write_image(tmp_path / "in/=pair.png", photo([(300, 100, 300), (20, 20, 120)]))
    write_image(tmp_path / "in/wall.png", data.brick())
    (tmp_path / "in/x.jpg").touch()
    main, small, wall, bad = cli_json(
        "detect", tmp_path / "in", "--annotate", tmp_path / "out", status=1
    )
    assert [main, small] == [
        {"path": main["path"]} | f.to_json() for f in el.find_faces(main["path"])
    ]
    assert (wall["reason"], "box" in wall, "x.jpg: is empty" in bad["error"]) == (
        "no face",
        False,
        True,
    )
    assert len(cli_json("detect", main["path"], "--min-face", 100)) == 1
    rows = list(
        csv.DictReader(io.StringIO(cli("detect", main["path"], wall["path"], "--csv").stdout))
    )
    assert [row["y_40"] for row in rows] == [str(f["landmarks"][40][1]) for f in (main, small)] + [
        ""
    ]
    assert "wall.png: no face found" in cli("detect", wall["path"]).stdout
    x, y = map(int, main["landmarks"][36])
    red, _, blue = np.asarray(Image.open(tmp_path / "out/=pair.jpg"))[y, x].astype(int)
    assert red > blue + 60  # a yellow dot on the tip of the nose


def test_real_photos():
    real_data("fddb")
    found, false = detection.fddb_rates(detection.ours)
    assert found >= 0.85 and false <= 0.05
    assert min(detection.found_by_race(detection.ours, 2).values()) >= 0.95
    assert max(detection.things_given_a_face(detection.ours, times) for times in (1, 3)) <= 0.02
    assert min(detection.found_in_group(detection.ours, name) for name in detection.GROUPS) >= 23
    assert np.median(detection.landmark_errors(10)) <= 0.04


@pytest.mark.parametrize("shape", [(1, 8, 8), (2, 9, 15), (7, 12, 10)])
def test_winograds_tiles_equal_the_reference(shape):
    rng, arrays = np.random.default_rng(0), {"strides": np.array([1, 1])}
    for index, channels in enumerate([(1, 32), (32, 21)]):
        arrays[f"filters.{index}"] = rng.normal(0, 0.1, (3, 3, *channels)).astype("f4")
        arrays[f"biases.{index}"] = rng.normal(size=channels[1]).astype("f4")
    views = rng.normal(size=shape).astype("f4")
    assert np.allclose(Network(arrays)(views), naive.network(views, arrays), atol=1e-4)
