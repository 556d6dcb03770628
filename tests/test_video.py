import sys
import tracemalloc
from fractions import Fraction

import av
import numpy as np
import pytest
from photos import photo, photo_of
from support import cli, cli_json

import eigenlens as el
from eigenlens.io._video import sample_frames

EMPTY = photo([], (640, 480))


def write_video(path, scenes, turns=0, sound=0, squeeze=1, codec="mpeg4", rate=10):
    """Each scene lasts a second. The frames are stored turned, as phones store them."""
    options = {"movflags": "faststart"} if path.suffix == ".mp4" else {}
    frames = [np.rot90(scene, -turns)[:, ::squeeze].copy() for scene in scenes]
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate, bit_rate=3_000_000)
        stream.height, stream.width = frames[0].shape
        stream.codec_context.sample_aspect_ratio = Fraction(squeeze)
        if turns:
            stream.set_display_rotation(90 * turns)
        audio = container.add_stream("aac", 8000, layout="mono") if sound else None
        for frame in np.repeat(frames, rate, 0):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray")))
        container.mux(stream.encode())
        if audio:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound), "f4"), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux([*audio.encode(silence), *audio.encode()])
    return path


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    file = tmp_path_factory.mktemp("video") / "model"
    el.save(el.recipe("faces").fit([photo_of("admiral", 0)], ["grace"]), file)
    return file


def test_who_appears_when(model, tmp_path):
    scenes = [photo_of("admiral", 1), EMPTY, photo_of("astronaut", 1), photo_of("admiral", 2)]
    clip = write_video(tmp_path / "clip.mp4", scenes)
    rows = cli_json("predict", model, clip, "--every", 1)
    assert [(row["time"], row["label"], row.get("reason")) for row in rows] == [
        (0, "grace", None),
        (1, None, "no face"),
        (2, None, "stranger"),
        (3, "grace", None),
    ]
    assert cli("predict", model, clip).stdout.splitlines() == [
        f"{clip}, up to 0:03.5:",
        "  grace: 0:00.0 to 0:00.5, 0:03.0 to 0:03.5",
        "  unknown: 0:02.0 to 0:02.5",
    ]
    assert "1 face: 0:00.0 to 0:00.5, 0:02.0 to 0:03.5" in cli("detect", clip).stdout
    for command in (["detect"], ["predict", model]):
        lines = cli(*command, clip, "--every", 2, "--csv").stdout.splitlines()
        assert [line.split(",")[-1] for line in lines] == ['"time"', "0.0", "2.0"]
    assert "above 0" in cli("detect", clip, "--every", 0, status=2).stderr


@pytest.mark.parametrize(("turns", "squeeze"), [(1, 1), (2, 1), (3, 1), (0, 2)])
def test_frames_are_as_a_player_shows_them(turns, squeeze, tmp_path):
    scene = photo_of("admiral", 1)
    clip = write_video(tmp_path / "clip.mov", [scene], turns, squeeze=squeeze)
    (row,) = cli_json("detect", clip, "--every", 5)
    assert np.allclose(row["box"], el.find_faces(scene)[0].box, atol=4)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi"])
def test_a_cut_file_gives_the_rows_so_far(suffix, model, tmp_path):
    clip = write_video(tmp_path / f"clip.{suffix}", [photo_of("admiral", n) for n in range(6)])
    assert len(cli_json("predict", model, clip)) == 12
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size // 2])
    *rows, last = cli_json("predict", model, clip, status=1)
    assert 3 <= len(rows) < 12 and rows[0]["label"] == "grace"
    assert f"{clip}: the video is cut short" in last["error"]
    plain = cli("predict", model, clip, status=1)
    assert "grace: 0:00.0 to" in plain.stdout and "cut short" in plain.stderr


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_sound_may_outlast_the_pictures(suffix, tmp_path):
    assert len(cli_json("detect", write_video(tmp_path / f"clip.{suffix}", [EMPTY], sound=4))) == 2


def test_what_is_no_video_is_named(tmp_path, monkeypatch):
    other = write_video(tmp_path / "other.ts", [EMPTY])
    (tmp_path / "list.mp4").write_text(f"ffconcat version 1.0\nfile {other.name}\n")
    (tmp_path / "empty.mp4").touch()
    for name, cause in (("list", "not a video"), ("empty", "not a video"), ("gone", "No such")):
        (row,) = cli_json("detect", tmp_path / f"{name}.mp4", status=1)
        assert f"{name}.mp4" in row["error"] and cause in row["error"]
    monkeypatch.setitem(sys.modules, "av", None)
    assert "extra 'video'" in cli("detect", other, status=1).stderr


def test_memory_does_not_grow_with_length(tmp_path):
    peaks = []
    for seconds in (1, 12):
        clip = write_video(tmp_path / f"{seconds}.mkv", [EMPTY] * seconds)
        tracemalloc.start()
        assert sum(1 for _ in sample_frames(str(clip), 0.1)) == 10 * seconds
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 3 * EMPTY.size


@pytest.mark.parametrize(
    ("name", "codec", "rate", "copies"),
    [
        ("a.avi", "h264", 10, 1),
        ("a.wmv", "wmv2", 1, 1),
        ("a.mpg", "mpeg2video", 25, 2),
        ("a.ts", "h264", 10, 2),
    ],
)
def test_times_go_on_evenly(name, codec, rate, copies, tmp_path):
    clip = write_video(tmp_path / name, [EMPTY[::4, ::4]] * 3, codec=codec, rate=rate)
    clip.write_bytes(copies * clip.read_bytes())
    times = [time for time, _ in sample_frames(str(clip), 0.01)]
    assert np.allclose(times, np.arange(3 * copies * rate) / rate, atol=0.05)


def test_a_title_in_another_encoding_does_not_matter(tmp_path):
    clip = write_video(tmp_path / "clip.avi", [EMPTY])
    clip.write_bytes(clip.read_bytes().replace(b"Lavf", b"\xe9t\xe9 ", 1))
    assert b"\xe9t\xe9 " in clip.read_bytes() and len(list(sample_frames(str(clip), 0.5))) == 2
