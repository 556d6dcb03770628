"""Samples the frames of a video file, as and when a player shows them."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from eigenlens._files import file_error
from eigenlens._machine import SharedSetting, count_jobs
from eigenlens._messages import DamagedFileError, InputError, first_few, note
from eigenlens._types import Array
from eigenlens.io._file_names import has_image_suffix
from eigenlens.io._open import MAX_PIXELS, begins_as_image

_SUFFIXES = re.compile(
    r"\.(mp4|m[124]v|mov|qt|3g[p2]|mkv|webm|avi|divx|mj?pe?g|m2ts?|vob|vro|tod|wmv|asf|f[l4]v|og[vm]"
    r"|mxf|dv|rm(vb)?|wtv|ivf|dav|y4m|h?26[456]|hevc|vvc|obu|vc1)$",
    re.I,
)
_SHARED_SUFFIXES = re.compile(r"\.(m?ts|mod|nut|ogg)$", re.I)  # source code or sound has these too
_ANY_SUFFIX = re.compile(r"\.[a-z]\w*$", re.I)
# FFmpeg picks among these. It would also play pictures and text, and follow playlists.
_FORMATS = (
    "mov,matroska,avi,mpeg,mpegts,asf,flv,ogg,mxf,dv,rm,wtv,nut,ivf,dhav,yuv4mpegpipe,"
    "h264,hevc,vvc,obu,vc1,m4v,mpegvideo,mjpeg,jpeg_pipe"
)
_LOGGING_FORMATS = ("matroska,webm", "ogg", "flv", "asf", "nut")
_MPEG_PACKETS = re.compile(rb"\0\0\x01|G(.{187}G){3}|G(.{191}G){3}", re.S)
_SLACK = 0.5  # seconds that may be missing from a whole file, between frames or at its end

NEEDS_EXTRA = "reading video needs the extra 'video': pip install av"


def can_read_video() -> bool:
    return find_spec("av") is not None


def has_video_suffix(name: str) -> bool:
    return bool(_SUFFIXES.search(name))


def may_be_video(name: str) -> bool:
    """Whether a video could have this name. Asking FFmpeg about every sidecar file is slow."""
    has_none = not _ANY_SUFFIX.search(name)
    return has_none or has_video_suffix(name) or bool(_SHARED_SUFFIXES.search(name))


@contextmanager
def _open(path: str, **options: str) -> Iterator[Any]:
    import av

    # PyAV would make up the times that are missing, and gets them wrong for B-frames.
    options |= {"format_whitelist": _FORMATS, "protocol_whitelist": "none", "fflags": "-genpts"}
    with Path(path).open("rb") as file, av.open(file, "r", container_options=options) as container:
        yield container


def _shown_stream(container: Any) -> Any:
    """The video stream that a player would show, if any. An album's cover is no video."""
    from av.stream import Disposition

    stream = container.streams.best("video")
    return None if stream is None or stream.disposition & Disposition.attached_pic else stream


def _demux(container: Any) -> Iterator[Any]:
    while True:
        with suppress(BlockingIOError):  # FFmpeg says "try again" for each 64 kB of damage in a TS
            yield from container.demux()
            return


def is_video(path: str) -> bool:
    """Whether the name or the content says so. A damaged video counts, and so gets reported."""
    if has_image_suffix(path) or has_video_suffix(path) or not Path(path).is_file():
        return has_video_suffix(path)
    if begins_as_image(path):
        return False
    if not can_read_video():
        return bool(_SHARED_SUFFIXES.search(path))
    import av

    briefly = _open(path, formatprobesize="16384")  # a folder may hold thousands of other files
    with suppress(av.FFmpegError, OSError), briefly as container:
        stream = _shown_stream(container)
        # Some cameras' raw photos are films of one frame.
        return bool(stream and stream.codec_context and stream.width and stream.frames != 1)
    return False


def is_only_sound(path: str) -> bool:
    import av

    with suppress(av.FFmpegError, OSError), _open(path) as container:  # playing will report it
        return bool(container.streams.audio) and not _shown_stream(container)
    return False


def _upright(frame: Any, stream: Any, colour: bool) -> Array:
    width = max(round(frame.width * (stream.sample_aspect_ratio or 1)), 1)
    if width * frame.height > MAX_PIXELS:
        raise ValueError(f"a frame has more than {MAX_PIXELS:,} pixels")
    layout = "rgb24" if colour else "gray"
    pixels = frame.to_ndarray(format=layout, width=width, height=frame.height)
    if matrix := frame.side_data.get("DISPLAYMATRIX"):
        # It takes the pixel (x, y) to (a x + c y, b x + d y).
        a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist()
        pixels, across, down = (pixels.swapaxes(0, 1), c, b) if abs(b) > abs(a) else (pixels, a, d)
        pixels = pixels[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
    return np.ascontiguousarray(pixels)


@contextmanager
def _logging() -> Iterator[None]:
    from av import logging

    level, skips_repeats = logging.get_level(), logging.get_skip_repeated()
    logging.set_level(logging.INFO)
    logging.set_skip_repeated(False)
    yield
    logging.set_level(level)
    logging.set_skip_repeated(skips_repeats)


_ffmpeg_log = SharedSetting(_logging)


def _logged_damage(path: str) -> Iterator[float | None]:
    """The times at which the demuxer skips damage, and None if it stops at a cut.

    It says so only in FFmpeg's log. This is a pass of its own, because a decoder's threads can
    hang while Python takes the log.
    """
    import av

    time, unread = 0.0, _open(path, probesize="32")  # or it reads ahead before the log is on
    with suppress(av.FFmpegError), unread as container, _ffmpeg_log, av.logging.Capture() as log:
        for packet in container.demux():
            name = container.format.name
            mildest = av.logging.INFO if name == "asf" else av.logging.ERROR  # it only remarks
            if any(source == name and level <= mildest for level, source, _ in log):
                yield time if packet.size else None
            log.clear()
            if packet.pts is not None:
                time = float(packet.pts * packet.time_base)


def _is_wiped(path: str, position: int) -> bool:
    """Whether no MPEG packets lie there. FFmpeg steps over damage as silently as over padding."""
    if not Path(path).is_file():  # a pipe can be read only once
        return False
    with Path(path).open("rb") as file:
        file.seek(position)
        return not _MPEG_PACKETS.search(file.read(4096))


class _Playback:
    """Decodes all that can be decoded, and keeps what went wrong until the end."""

    def __init__(self, path: str, container: Any) -> None:
        from av.format import Flags

        if (stream := _shown_stream(container)) is None:
            raise InputError(f"{path}: has no pictures, only sound or data.")
        if stream.codec_context is None:
            raise InputError(f"{path}: its video is in a codec that cannot be read.")
        self.path, self.container, self.stream = path, container, stream
        self.is_avi = container.format.name == "avi"
        self.is_mpeg = container.format.name in ("mpeg", "mpegts")
        self.period = float(1 / (stream.guessed_rate or 25))
        self.origin = (container.start_time or 0) / 1e6
        if self.is_avi or container.format.flags & Flags.no_timestamps.value:
            self.origin += stream.video_delay * self.period  # these store only when to decode
        # MPEG streams can be joined end to end, whatever the clock of each part says.
        self.longest_hold = 60 if self.is_mpeg else 3600
        self.time = self.latest = 0.0  # of the last frame out, and the last packet in
        self.damaged: set[int] = set()  # in whole seconds
        self.broken: set[int] = set()  # where packets are missing, or two recordings meet
        self.lost: list[str] = []
        self.failure = ""
        if container.format.name in _LOGGING_FORMATS and Path(path).is_file():
            for time in _logged_damage(path):
                if time is None:
                    self.failure = "it ends early"
                else:
                    self.damaged.add(max(int(time - self.origin), 0))

    def _packets(self) -> Iterator[Any]:
        # FFmpeg counts an AVI's frames to time them, so only the index shows that some are lost.
        entries = self.stream.index_entries if self.is_avi else ()
        index = {entry.pos + 8: entry.timestamp for entry in entries}
        end, whole, behind = 0, True, 0
        last, hold = None, 0
        for packet in _demux(self.container):
            if own := packet.size and packet.stream is self.stream:
                if packet.pos in index and index[packet.pos] > packet.dts + behind:
                    self.broken.add(int((packet.dts + behind) * packet.time_base - self.origin))
                    behind = index[packet.pos] - packet.dts
                _shift(packet, behind)
                if packet.dts is not None:  # the last frame may be held as long as the one before
                    last, hold = packet.dts, 0 if last is None else packet.dts - last
            if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                # The sound may well go on after the last frame.
                end = max(end, (stamp + (packet.duration or 0)) * packet.time_base)
            if packet.size:
                whole = not packet.is_corrupt
            if own:
                yield packet
        # Demuxers mostly take a cut for the end, so compare that with the header.
        stated = self.container.duration_estimation_method == "stream"
        promised = (self.container.duration or 0) / 1e6 if stated else 0
        if self.is_avi:  # its duration is guessed from the size; in a pipe, 2**30 means unknown
            promised = self.stream.frames * self.stream.time_base * (self.stream.frames < 2**30)
        if not whole or end < promised - _SLACK - max(self.period, hold * self.stream.time_base):
            self.failure = "it ends early"

    def _joined(self) -> Iterator[Any]:
        """Where the file's clock jumps, as between two recordings, the time goes on."""
        shift, last, second, position = 0, None, 0, 0
        for packet in self._packets():
            if packet.is_corrupt:
                self.broken.add(second)
            if packet.dts is not None:
                leap = (packet.dts - last[0]) * packet.time_base if last else 0
                middle = (position + (packet.pos or position)) // 2
                if self.is_mpeg and leap > _SLACK and _is_wiped(self.path, middle):
                    self.broken.add(second)
                elif last and not 0 <= leap <= self.longest_hold:
                    shift += sum(last) - packet.dts
                last = packet.dts, packet.duration or round(self.period / packet.time_base)
                second = int((packet.dts + shift) * packet.time_base - self.origin)
            position = (packet.pos or position) + packet.size
            _shift(packet, shift)
            yield packet

    def _decode(self, packet: Any) -> Any:
        import av

        try:
            return self.stream.decode(packet)
        except av.FFmpegError:
            self.damaged.add(int(self.time))
            return []

    def _frames(self) -> Iterator[Any]:
        import av

        self.stream.codec_context.thread_type = "AUTO"
        self.stream.codec_context.thread_count = count_jobs()
        if self.stream.codec_context.name == "hevc":  # or it skips from damage to a key frame
            self.stream.codec_context.flags |= av.codec.context.Flags.output_corrupt
        try:
            for packet in self._joined():
                if packet.pts is not None and not packet.is_discard:
                    self.latest = float(packet.pts * packet.time_base) - self.origin
                yield from self._decode(packet)
        except av.FFmpegError as error:
            self.failure = str(error.strerror)
        yield from self._decode(None)
        if self.time < self.latest - 2 * self.period:  # PyAV ends that last call at a bad frame
            self.damaged.add(int(self.time))

    def _timed(self) -> Iterator[tuple[float, Any]]:
        """Each frame with the time at which it appears, and then the end with None."""
        end = 0.0
        for frame in self._frames():
            stamp, tick = frame.best_effort_timestamp, float(self.stream.time_base)
            self.time = end if stamp is None else max(stamp * tick - self.origin, self.time)
            end = self.time + min(frame.duration * tick or self.period, self.longest_hold)
            if frame.is_corrupt or frame.decode_error_flags:
                self.damaged.add(int(self.time))
            yield self.time, frame
        yield max(end, self.latest), None

    def __iter__(self) -> Iterator[tuple[float, float, Any]]:
        """Each frame with its start and end. A pause beside damage is a loss, not a held frame."""
        start, shown, waited = 0.0, None, 0
        for time, frame in self._timed():
            end, delay = time, self.stream.video_delay
            near = [*range(int(start - 1 - delay * self.period), int(start) + 2), int(time)]
            paused = time - start > self.period + _SLACK
            if paused and not (self.damaged.isdisjoint(near) and self.broken.isdisjoint(near)):
                self.damaged.add(int(start))
                # Up to a key frame, the picture is drawn over the one from before the loss. And
                # frames that the decoder held back take a later time, if they have none to show.
                stale = frame and frame.pts != frame.best_effort_timestamp and waited < delay
                if frame and (stale or not frame.key_frame):
                    waited += 1
                    continue
                end = start if shown is None else start + self.period
                self.lost.append(f"{end:.1f} s to {time:.1f} s")
            if shown is not None:
                yield start, end, shown
            start, shown, waited = time, frame, 0


def _shift(packet: Any, ticks: int) -> None:
    packet.pts, packet.dts = (t if t is None else t + ticks for t in (packet.pts, packet.dts))


def _sample(playback: _Playback, every: float, colour: bool) -> Iterator[tuple[float, Array]]:
    # A small `every` asks for each frame, not for the same one many times.
    least, due = playback.period if 0.1 < playback.period <= 1 else 0.1, 0.0
    for start, end, frame in playback:
        time, picture = max(start, due), None
        while time < start + 1e-6 or time + min(least, _SLACK) < end + 1e-6:
            picture = _upright(frame, playback.stream, colour) if picture is None else picture
            yield round(time, 3), picture
            due = (math.floor((time + 1e-6) / every) + 1) * every
            time = max(due, time + least)


def sample_frames(path: str, every: float, colour: bool = False) -> Iterator[tuple[float, Array]]:
    """A frame for every ``every`` seconds, with its time. A held one is the same array."""
    if not can_read_video():
        raise InputError(f"{path}: {NEEDS_EXTRA}")
    import av

    time = None
    try:
        with _open(path) as container:
            playback = _Playback(path, container)
            for time, picture in _sample(playback, every, colour):
                yield time, picture
        if time is None:
            raise EOFError("it has no whole frame")
        if seconds := [f"{second} s" for second in sorted(playback.damaged)]:
            lost = f"; no frames from {first_few(playback.lost)}" if playback.lost else ""
            note(f"{path}: passed over damage near {first_few(seconds)}{lost}.")
        if playback.failure:
            raise EOFError(playback.failure)
    except InputError:
        raise
    except (av.FFmpegError, EOFError, ValueError, OSError) as error:
        if isinstance(error, OSError) and error.filename and not isinstance(error, av.FFmpegError):
            raise file_error(path, error) from None
        cause = getattr(error, "strerror", None) or error
        where = ", or is not a video" if time is None else f" after {time:.1f} s"
        message = f"{path}: the video is cut short or damaged{where} ({cause})."
        raise DamagedFileError(message) from None
