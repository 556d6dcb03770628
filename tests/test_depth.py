"""The same picture gets the same answer in any type, at any depth, and with a stuck pixel."""

import numpy as np
import pytest
import tifffile
from photos import HEADS, photo_of
from support import people, portrait, real_data

import eigenlens as el

pytestmark = pytest.mark.slow


def scaled(bits, dtype, stuck=None):
    def convert(image):
        values = image * ((2**bits - 1) / 255)
        values = (values if dtype[0] == "f" else np.rint(values)).astype(dtype)
        if stuck is not None:
            values[len(values) // 2, values.shape[1] // 2] = stuck
        return values

    return convert


FORMS = {
    "8 bits": scaled(8, "u1"),
    "8 in 16": scaled(8, "u2"),
    "10 with a hot pixel": scaled(10, "u2", 65535),
    "12": scaled(12, "u2"),
    "12 as int16": scaled(12, "i2"),
    "12 with a dead pixel": scaled(12, "i2", -32768),
    "14": scaled(14, "u2"),
    "16": scaled(16, "u2"),
    "32": scaled(32, "u4"),
    "0 to 1 with a hot pixel": scaled(1, "f4", 1e6),
}


@pytest.mark.parametrize("trained", FORMS)
def test_resize_brings_every_form_to_the_scale_of_any(trained):
    images = people(range(4), [0])[0]
    step = el.Resize().fit([FORMS[trained](image) for image in images])
    for name, form in FORMS.items():
        errors = np.abs(step.transform([form(images[0])])[0] * (255 / step.white_) - images[0])
        assert np.sort(errors, None)[-2] < 0.6 and errors.max() <= 255, name


@pytest.mark.parametrize("recipe", ["2dpca", "eigenfaces", "faces", "texture"])
def test_files_of_any_depth_get_the_same_labels(recipe, tmp_path):
    images, labels = people()
    model = el.recipe(recipe, detect=False).fit([FORMS["12"](i) for i in images], labels)
    probes = people(takes=[9])[0]
    expected = model.predict(probes).tolist()
    assert len(set(expected)) == 6
    for name, form in FORMS.items():
        for index, probe in enumerate(probes):
            tifffile.imwrite(tmp_path / f"{index}.tif", form(probe))
        assert [answer.label for answer in el.predict_files(model, tmp_path)] == expected, name
        assert model.predict([form(probe) for probe in probes]).tolist() == expected, name


def test_faces_are_found_and_named_in_every_form():
    model = el.recipe("faces").fit([photo_of(person, 0) for person in HEADS], list(HEADS))
    photo = photo_of("admiral", 1)
    (expected,) = el.identify(model, photo)
    for name, form in FORMS.items():
        for picture in form(photo), np.dstack([form(photo)] * 3):
            (answer,) = el.identify(model, picture)
            assert answer.label == "admiral" and np.allclose(answer.box, expected.box, atol=1), name
            assert answer.candidates[0].score == pytest.approx(
                expected.candidates[0].score, abs=0.03
            )


def test_a_dark_picture_from_the_same_camera_stays_dark(tmp_path):
    bright, dark = FORMS["14"](portrait(0)), FORMS["14"](portrait(1)) // 30
    model = el.recipe("eigenfaces").fit([bright, dark], ["day", "night"])
    el.save(model, tmp_path / "m")
    assert np.array_equal(
        el.load(tmp_path / "m")["resize"].transform([dark, bright]), [dark, bright]
    )


def test_a_few_bright_pixels_on_black_are_the_picture():
    stars = np.zeros((64, 64), np.uint16)
    stars[5, 5], stars[9, 9] = 65535, 100 * 257
    step = el.Resize().fit([np.zeros((64, 64), np.uint8)])
    assert np.array_equal(step.transform([stars])[0], stars // 257)


@pytest.mark.parametrize(
    ("dtype", "gain"), [("i2", 1.15), ("f4", 1.15), ("f4", 0.008), ("f8", 1e-9)]
)
def test_the_files_of_one_camera_share_a_scale(dtype, gain, tmp_path):
    images = [(portrait(0) * gain * light).astype(dtype) for light in (0.7, 1, 1.5)]
    paths = [tmp_path / f"{index}.tif" for index in range(3)]
    for path, image in zip(paths, images, strict=True):
        tifffile.imwrite(path, image)
    assert np.array_equal(el.recipe("2dpca")[:2].fit_transform(paths), images)


def test_one_deeper_file_does_not_set_the_scale():
    images = [FORMS["12"](image) for image in people()[0]]
    step = el.Resize().fit([*images, deep := FORMS["16"](portrait(0))])
    assert step.white_ == 4095 and np.abs(step.transform([deep])[0] - 1.0 * images[0]).max() <= 1


@pytest.mark.parametrize("recipe", ["eigenfaces", "faces", "texture"])
def test_an_array_with_bands_is_one_picture(recipe):
    model, probe = el.recipe(recipe, detect=False).fit(*people()), portrait(2, 9)
    opaque = np.full_like(probe, 255)
    for bands in [probe], [probe, opaque], [probe] * 3, [probe] * 3 + [opaque]:
        assert model.predict(np.dstack(bands)).tolist() == ["p2"]
    with pytest.raises(el.InputError, match="grey images"):
        el.lbp(probe[..., None])


@pytest.mark.parametrize("bits", range(8, 17))
@pytest.mark.parametrize("trained", [8, 11, 12])
def test_every_depth_gives_the_same_answers(bits, trained):
    images, labels = people()
    model = el.recipe("eigenfaces").fit(
        scaled(trained, "u2" if trained > 8 else "u1")(images), labels
    )
    rng, probes = np.random.default_rng(0), people(takes=[9])[0]
    expected = [el.identify(model, probe)[0].crop for probe in probes]
    for probe, crop in zip(probes, expected, strict=True):
        fine = probe + rng.uniform(-0.5, 0.5, probe.shape)  # as a camera of that depth would see it
        for deep in scaled(bits, "u2")(fine.clip(0, 255)), probe.astype("u2") << (bits - 8):
            assert np.abs(el.identify(model, deep)[0].crop - 1.0 * crop).max() <= 2 ** (trained - 7)


@pytest.mark.parametrize("bits", range(9, 17))
def test_a_dark_picture_that_was_widened_stays_dark(bits):
    dark, step = portrait(0) // 4, el.Resize().fit(people()[0])
    for picture in dark, np.dstack([dark, dark // 2, dark]):
        wide, narrow = step.transform([scaled(bits, "u2")(picture), picture]).astype(int)
        assert np.abs(wide - narrow).max() <= 1


@pytest.mark.parametrize(("gain", "offset"), [(1e-3, 0), (0.03, 0), (1.5, 0), (9, 0), (1, -128)])
@pytest.mark.parametrize("trained_on_floats", [False, True])
def test_a_float_file_and_its_read_image_get_one_answer(gain, offset, trained_on_floats, tmp_path):
    rng, (images, labels) = np.random.default_rng(0), people()
    floats = ((images + rng.random(images.shape)) * gain + offset).astype("f4")
    model = el.recipe("eigenfaces").fit(floats if trained_on_floats else images, labels)
    for light in (0.3, 1):
        tifffile.imwrite(path := tmp_path / "probe.tif", floats[9] * light)
        image, expected = el.read_image(path), model.decision_function([path])
        assert np.array_equal(image, floats[9] * light)
        for given in [image], np.stack([image]), el.read_images([path], image.shape):
            assert np.array_equal(model.decision_function(given), expected)


def as_camera(images, bits):
    """With noise in the bits that the pictures lack."""
    fine = images + np.random.default_rng(bits).random(np.shape(images))
    return images if bits == 8 else (fine * 2 ** (bits - 8)).astype("u2")


def share_alike(name, trained, bits):
    """Of pictures with highlights over 30%, those that come out as their 8 bits are."""
    data = el.read_dataset(real_data(name))
    images = el.read_images(data.paths[:: -(-len(data) // 400)], (64, 64))
    step = el.Resize().fit(as_camera(images[::2], trained))
    probes = images[1::2][np.quantile(images[1::2], 0.99, (1, 2)) > 0.3 * 255]
    converted = step.transform(as_camera(probes, bits)) * (255 / step.white_)
    return np.mean(np.abs(converted - probes).mean((1, 2)) < 2)


@pytest.mark.parametrize("trained", [8, 11, 12, 16])
def test_well_lit_pictures_are_converted_from_every_depth(trained):
    assert min(share_alike("orl/train", trained, bits) for bits in range(8, 17)) >= 0.97


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_a_model_of_dark_pictures_does_not_brighten_deeper_ones(bits):
    assert share_alike("eurosat/train", 8, bits) >= 0.9  # a tenth of them count as too dark
