import csv
import io
import re
import sys
import tracemalloc
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest
from photos import photo, photo_of
from support import cli, cli_json, write_image

import eigenlens as el
from eigenlens.cli._rows import Appearances
from eigenlens.io._video import sample_frames

EMPTY = photo([], (640, 480))


def write_video(path, scenes, turns=0, sound=0, squeeze=1, codec="mpeg4", rate=10):
    """Each scene lasts a second. The frames are stored turned, as phones store them."""
    options = {"movflags": "faststart"} if path.suffix == ".mp4" else {}
    frames = [np.rot90(scene, -turns)[:, ::squeeze].copy() for scene in scenes]
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate, bit_rate=3_000_000)
        stream.codec_context.height, stream.codec_context.width = frames[0].shape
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
        rows = list(csv.DictReader(lines))
        assert [row["time"] for row in rows] == ["0.0", "2.0"]
    assert [row["track"] for row in rows] == ["1", "2"]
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
def test_times_go_on_evenly(name, codec, rate, copies, tmp_path, notes):
    clip = write_video(tmp_path / name, [EMPTY[::4, ::4]] * 3, codec=codec, rate=rate)
    clip.write_bytes(copies * clip.read_bytes())
    times = [time for time, _ in sample_frames(str(clip), 0.01)]
    assert np.allclose(times, np.arange(3 * copies * rate) / rate, atol=0.05)
    assert not notes.text


def test_a_title_in_another_encoding_does_not_matter(tmp_path):
    clip = write_video(tmp_path / "clip.avi", [EMPTY])
    clip.write_bytes(clip.read_bytes().replace(b"Lavf", b"\xe9t\xe9 ", 1))
    assert b"\xe9t\xe9 " in clip.read_bytes() and len(list(sample_frames(str(clip), 0.5))) == 2


def write_timed(path, frames, codec="h264", *, sound=0, matrix=None, restamp=None, **opening):
    """Frames by the tenth of a second at which they appear. ``restamp`` may change each packet."""
    with av.open(str(path) if isinstance(path, Path) else path, "w", **opening) as container:
        options = {"g": "10", "bf": "2", "x264-params": "b-adapt=0"} if codec == "h264" else {}
        options |= {"x265-params": "log-level=none"} if codec == "hevc" else {}
        height, width = next(iter(frames.values())).shape
        stream = container.add_stream(codec, 10, options, width=width, height=height)
        if matrix:
            stream.set_display_matrix(matrix)
        packets = []
        if sound:
            audio = container.add_stream(
                "mp3" if path.suffix == ".flv" else "mp2", 48000, layout="mono"
            )
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 48000 * sound), "i2"), "s16", "mono")
            silence.sample_rate, silence.pts = 48000, 0
            packets += [*audio.encode(silence), *audio.encode()]
        for tenth, pixels in frames.items():
            frame = av.VideoFrame.from_ndarray(pixels, "gray")
            frame.pts, frame.time_base = tenth, Fraction(1, 10)
            packets += stream.encode(frame)
        packets += stream.encode()
        for index, packet in enumerate(packets if restamp else ()):
            restamp(index, packet)
        container.mux(sorted(packets, key=lambda packet: (packet.dts or 0) * packet.time_base))
    return path


def moving(first=0, count=60):
    noise = np.random.default_rng(0).integers(0, 256, (12, 16), np.uint8)
    scene = np.kron(noise, np.ones((4, 4), np.uint8))
    return {first + index: np.roll(scene, index, 1) for index in range(count)}


def times_of(clip, every=0.5):
    return [time for time, _ in sample_frames(str(clip), every)]


def spoil(clip, index, before=0):
    """Overwrite the start of one frame, and some bytes before it."""
    with av.open(str(clip)) as container:
        packet = list(container.demux(video=0))[index]
    content = clip.read_bytes()
    start = content.index(bytes(packet), packet.pos)
    clip.write_bytes(content[: start - before] + b"\xff" * (before + 8) + content[start + 8 :])


SIX_SECONDS = [tick / 2 for tick in range(12)]


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "h264"), ("a.mkv", "h264"), ("a.mp4", "hevc"), ("a.avi", "mpeg4")]
)
def test_a_bad_frame_is_passed_over(name, codec, tmp_path):
    clip = write_timed(tmp_path / name, moving(), codec)
    assert "damage" not in cli("detect", clip).stderr
    spoil(clip, 13)
    assert np.allclose(times_of(clip), SIX_SECONDS, atol=0.11)
    assert f"{clip}: passed over damage near " in cli("detect", clip).stderr


@pytest.mark.parametrize("threads", [1, 16])
def test_a_bad_frame_near_the_end_is_told_of(threads, tmp_path, notes, monkeypatch):
    monkeypatch.setattr("eigenlens.io._video.count_jobs", lambda: threads)
    spoil(clip := write_timed(tmp_path / "a.mp4", moving()), 53)
    assert times_of(clip)[-1] >= 5 and "passed over damage" in notes.text


def test_a_lost_stretch_is_not_taken_for_a_held_frame(tmp_path, notes):
    clip = write_timed(tmp_path / "a.mkv", moving(), options={"cluster_time_limit": "9000"})
    spoil(clip, 12, before=8)
    times = times_of(clip)
    assert times[:3] == [0, 0.5, 1] and 2 not in times and times[-1] == 5.5
    assert "passed over damage near 1 s" in notes.text
    assert av.logging.get_level() is None


def lose(clip, first, last, filler=bytes):
    """Replace the bytes between two frames. Gives the seconds, since frames may share a packet."""
    with av.open(str(clip)) as container:
        starts = [packet.pos for packet in container.demux(video=0)]
    start, end = (next(filter(None, starts[index:])) for index in (first, last))
    content = clip.read_bytes()
    clip.write_bytes(content[:start] + filler(end - start) + content[end:])
    return starts.index(start) / 10, starts.index(end) / 10


def brightening(tenths):
    """Each frame's mean is its time in tenths of a second, plus 20."""
    random = np.random.default_rng(0)
    return {tenth: random.integers(0, 41, (96, 128), np.uint8) + tenth for tenth in tenths}


@pytest.mark.parametrize(
    ("name", "codec", "filler"),
    [
        *((f"a.{suffix}", "h264", bytes) for suffix in ("mp4", "mkv", "ts", "flv", "avi", "nut")),
        ("a.avi", "mpeg4", bytes),
        ("a.mpg", "mpeg2video", bytes),
        ("a.wmv", "wmv2", bytes),
        ("a.ts", "h264", lambda size: bytes(188 * 2000)),
        ("a.ts", "h264", lambda size: b""),
    ],
)
def test_nothing_is_shown_for_lost_time(name, codec, filler, tmp_path, notes):
    clip = write_timed(tmp_path / name, brightening(range(120)), codec)
    first, last = lose(clip, 25, 83, filler)
    samples = list(sample_frames(str(clip), 0.1))
    assert all(abs(picture.mean() - 20 - 10 * time) < 8 for time, picture in samples)
    start, end = map(float, re.search(r"no frames from (.*) s to (.*) s\.", notes.text).groups())
    assert abs(start - first) < 0.4 and last - 0.2 < end < last + 1.3 and samples[-1][0] > 11.5
    assert not [time for time, _ in samples if start + 0.05 < time < end - 0.05]


def test_a_long_loss_is_not_taken_for_a_seam(tmp_path, notes):
    clip = write_timed(tmp_path / "a.ts", moving(count=1020))
    lose(clip, 20, 1000)
    assert times_of(clip)[-1] == 101.5 and "s to 100.0 s" in notes.text


def test_the_summary_ends_where_frames_are_lost(tmp_path):
    clip = write_timed(tmp_path / "a.flv", dict.fromkeys(range(50), photo_of("admiral", 1)))
    lose(clip, 10, 40)
    assert cli("detect", clip).stdout.endswith("1 face: 0:00.0 to 0:00.5, 0:04.0 to 0:04.5\n")


@pytest.mark.parametrize(
    ("every", "looks", "spans"),
    [(0.1, [0, 1, 2, 3], 1), (5, [0, 5, 10], 1), (0.1, [0, 0.1, 1.1], 2), (5, [0, 5, 17], 2)],
)
def test_only_a_late_look_ends_an_appearance(every, looks, spans):
    appearances = Appearances(every)
    for time in looks:
        appearances.add(time, ["ann"])
    assert appearances.lines("clip")[1].count(", ") + 1 == spans


@pytest.mark.parametrize(
    ("name", "options"), [("a.ts", {}), ("a.ts", {"muxrate": "900000"}), ("a.flv", {})]
)
def test_sound_and_padding_between_frames_are_no_loss(name, options, tmp_path, notes):
    frames = moving(count=10) | moving(50, 10)
    clip = write_timed(tmp_path / name, frames, sound=6, options=options)
    assert np.allclose(times_of(clip), SIX_SECONDS, atol=0.04) and not notes.text


def test_an_avi_that_was_written_to_a_pipe_is_whole(tmp_path):
    with (tmp_path / "a.avi").open("wb") as file:
        write_timed(SimpleNamespace(write=file.write), moving(), "mpeg4", format="avi")
    assert times_of(tmp_path / "a.avi") == SIX_SECONDS


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_a_held_frame_lasts(suffix, model, tmp_path, monkeypatch):
    """The empty frame begins between two looks, and is held for 28 seconds."""
    grace = photo_of("admiral", 1)
    frames = dict.fromkeys([0, 1, 2, 41, 42, 322, 323, 350], grace) | {42: EMPTY}
    clip = write_timed(tmp_path / f"a.{suffix}", frames)
    assert cli("predict", model, clip).stdout.splitlines() == [
        f"{clip}, up to 0:35.0:",
        "  grace: 0:00.0 to 0:04.0, 0:32.5 to 0:35.0",
    ]
    looks = []
    monkeypatch.setattr(
        "eigenlens.tasks._detect.find_faces", lambda *_, **__: looks.append(1) or []
    )
    assert len(cli_json("detect", clip)) == 71 and len(looks) <= len(frames)


@pytest.mark.parametrize(
    ("every", "away", "spans"), [(0.1, 5, 1), (0.5, 5, 1), (0.5, 10, 2), (3, 30, 2)]
)
def test_an_absence_is_measured_in_seconds(every, away, spans, tmp_path):
    face = photo_of("admiral", 1)
    frames = {0: face, 30: EMPTY, 30 + away: face, 31 + away: face}
    summary = cli("detect", write_timed(tmp_path / "a.mkv", frames), "--every", every).stdout
    assert summary.splitlines()[1].count(", ") + 1 == spans


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_frames_that_are_stamped_in_decoding_order(suffix, tmp_path):
    def restamp(index, packet):
        packet.pts = packet.dts = index

    clip = write_timed(tmp_path / f"a.{suffix}", moving(), restamp=restamp)
    assert np.allclose(times_of(clip), SIX_SECONDS, atol=0.11)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_time_starts_with_whatever_plays_first(suffix, tmp_path):
    late = write_timed(tmp_path / f"late.{suffix}", moving(30), sound=9)
    assert np.allclose(times_of(late), np.add(SIX_SECONDS, 3), atol=0.03)
    assert times_of(write_timed(tmp_path / f"offset.{suffix}", moving(1000))) == SIX_SECONDS


def test_recordings_with_different_clocks_are_joined(tmp_path):
    parts = [write_timed(tmp_path / "a.ts", moving(first, 30)).read_bytes() for first in (9, 9000)]
    (tmp_path / "a.ts").write_bytes(b"".join(parts))
    assert times_of(tmp_path / "a.ts") == SIX_SECONDS


@pytest.mark.parametrize(
    ("a", "b", "c", "d", "shown"),
    [
        (1, 0, 0, 1, lambda stored: stored),
        (-1, 0, 0, 1, np.fliplr),
        (1, 0, 0, -1, np.flipud),
        (-1, 0, 0, -1, lambda stored: np.rot90(stored, 2)),
        (0, 1, -1, 0, lambda stored: np.rot90(stored, -1)),
        (0, -1, 1, 0, np.rot90),
        (0, 1, 1, 0, np.transpose),
        (0, -1, -1, 0, lambda stored: np.rot90(stored, 2).T),
    ],
)
def test_every_display_matrix(a, b, c, d, shown, tmp_path):
    matrix = [a << 16, b << 16, 0, c << 16, d << 16, 0, 0, 0, 1 << 30]
    clip = write_timed(tmp_path / "a.mp4", frames := moving(count=1), matrix=matrix)
    ((_, picture),) = sample_frames(str(clip), 1)
    assert np.abs(picture - shown(frames[0]).astype(int)).mean() < 8


@pytest.mark.parametrize("rate_is_stated", [True, False])
def test_a_cut_webm_without_a_duration(rate_is_stated, tmp_path):
    """A browser states no rate, so FFmpeg reads a short file to its end when it opens it."""
    clip = write_timed(tmp_path / "a.webm", moving(), "vp8", options={"live": "1"})
    if not rate_is_stated:  # the element DefaultDuration becomes padding
        clip.write_bytes(clip.read_bytes().replace(b"\x23\xe3\x83\x84", b"\xec\x86\0\0", 1))
    with av.open(io.BytesIO(clip.read_bytes())) as container:
        assert container.duration is None
    assert times_of(clip) == SIX_SECONDS
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size // 2])
    for _ in range(2):  # the log would leave out a message that repeats the last one
        *rows, last = cli_json("detect", clip, status=1)
        assert 3 <= len(rows) < 12 and "cut short" in last["error"]


@pytest.mark.parametrize(
    ("name", "form", "codec"),
    [
        ("a.h264", "h264", "h264"),
        ("a.vob", "vob", "mpeg2video"),
        ("a.MOD", "vob", "mpeg2video"),
        ("recovered", "mp4", "h264"),
    ],
)
def test_a_video_is_known_by_its_content(name, form, codec, tmp_path):
    clip = write_timed(tmp_path / name, moving(), codec, format=form)
    for given in clip, tmp_path:
        assert np.allclose([r["time"] for r in cli_json("detect", given)], SIX_SECONDS, atol=0.01)


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "aac"), ("a.webm", "libopus")])
def test_sound_in_a_folder_is_a_stray(name, codec, tmp_path):
    write_image(tmp_path / "a.png", EMPTY)
    with av.open(str(tmp_path / name), "w") as container:
        audio = container.add_stream(codec, 8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000), "f4"), "fltp", "mono")
        silence.sample_rate, silence.pts = 8000, 0
        container.mux([*audio.encode(silence), *audio.encode()])
    assert f"1 stray file: {tmp_path / name}" in cli("detect", tmp_path).stderr
    assert "only sound" in cli("detect", tmp_path / name, status=1).stderr
    (tmp_path / name).write_bytes(b"damaged")
    assert "damaged" in cli("detect", tmp_path, status=1).stderr


@pytest.mark.parametrize("command", ["detect", "sort"])
def test_sidecars_are_not_shown_to_ffmpeg(command, tmp_path, monkeypatch):
    write_image(tmp_path / "a.png", photo_of("admiral", 1))
    for name in "a.png.xmp", "a.npy", "notes":
        (tmp_path / name).write_text("no picture")
    opened, real = [], av.open
    monkeypatch.setattr(av, "open", lambda f, *a, **k: opened.append(f.name) or real(f, *a, **k))
    assert "3 stray files" in cli(command, tmp_path).stderr
    assert opened == [str(tmp_path / "notes")]


def test_a_video_in_a_folder(model, tmp_path, monkeypatch):
    write_image(tmp_path / "ann/a.png", photo_of("admiral", 1))
    clip = write_timed(tmp_path / "ann/b.mp4", moving(count=10))
    (tmp_path / "ann/c.ts").write_text("export const answer = 42;\n")
    (tmp_path / "ann/._b.mp4").write_bytes(b"\0\5\x16\7")
    for command in (["detect"], ["predict", model]):
        assert [row.get("time") for row in cli_json(*command, tmp_path)] == [None, 0, 0.5]
    remarks = cli("sort", tmp_path).stderr
    assert f"1 video (only 'predict' and 'detect' take video): {clip}\n" in remarks
    assert "2 stray files" in remarks
    assert "is a video" in cli("add", model, "ann", clip, status=1).stderr
    monkeypatch.setitem(sys.modules, "av", None)
    assert "videos (reading video needs the extra" in cli("detect", tmp_path).stderr


@pytest.mark.parametrize(("suffix", "codec"), [("mkv", "h264"), ("mp4", "h264"), ("flv", "flv")])
def test_a_slide_show_is_whole_and_on_time(suffix, codec, tmp_path, notes):
    with av.open(str(path := tmp_path / f"slides.{suffix}"), "w") as container:
        stream = container.add_stream(codec, Fraction(1, 5), width=64, height=48)
        for slide in range(6):
            frame = av.VideoFrame.from_ndarray(np.full((48, 64), 40 * slide, np.uint8), "gray")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    shown = {time: round(picture.mean() / 40) for time, picture in sample_frames(str(path), 5)}
    assert shown == {5 * slide: slide for slide in range(6)} and not notes.text
