"""Samples the frames of a video file, as and when a player shows them."""

import math
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from eigenlens._errors import InputError
from eigenlens._files import file_error
from eigenlens._parallel import SharedSetting, count_jobs
from eigenlens._progress import first_few, note
from eigenlens._types import Array
from eigenlens.io._file_names import has_image_suffix
from eigenlens.io._limits import MAX_PIXELS
from eigenlens.io._open import NotAnImageError, open_picture

_SUFFIXES = re.compile(
    r"\.(mp4|m4v|mov|3gp|mkv|webm|avi|mj?pe?g|m2ts|vob|wmv|flv|ogv|h26[45])$", re.I
)
_SHARED_SUFFIXES = re.compile(r"\.(m?ts|mod)$", re.I)  # source code has these too
# FFmpeg picks among these. It would also play pictures and text, and follow playlists.
_FORMATS = (
    "mov,matroska,avi,mpeg,mpegts,asf,flv,ogg,mxf,dv,rm,wtv,nut,ivf,dhav,yuv4mpegpipe,"
    "h264,hevc,vvc,obu,vc1,m4v,mpegvideo,mjpeg,jpeg_pipe"
)
_SLACK = 0.5  # seconds by which a whole file may end before its header says

NEEDS_EXTRA = "reading video needs the extra 'video': pip install av"


def can_read_video() -> bool:
    return find_spec("av") is not None


def has_video_suffix(name: str) -> bool:
    return bool(_SUFFIXES.search(name))


@contextmanager
def _open(path: str, **options: str) -> Iterator[tuple[Any, Any]]:
    """The container, and the stream that a player would show."""
    import av

    # PyAV would make up the times that are missing, and gets them wrong for B-frames.
    options |= {"format_whitelist": _FORMATS, "protocol_whitelist": "none", "fflags": "-genpts"}
    with Path(path).open("rb") as file, av.open(file, "r", container_options=options) as container:
        stream = container.streams.best("video")
        if stream is None or stream.disposition & av.stream.Disposition.attached_pic:
            raise InputError(f"{path}: has no pictures, only sound or data.")
        if stream.codec_context is None:
            raise InputError(f"{path}: its video is in a codec that cannot be read.")
        yield container, stream


def _is_picture(path: str) -> bool:
    try:
        with open_picture(path):
            return True
    except InputError as error:
        return not isinstance(error, NotAnImageError)


def is_video(path: str) -> bool:
    """Whether the name or the content says so. A damaged video counts, and so gets reported."""
    if has_image_suffix(path) or has_video_suffix(path) or not Path(path).is_file():
        return has_video_suffix(path)
    if _is_picture(path):
        return False
    if not can_read_video():
        return bool(_SHARED_SUFFIXES.search(path))
    import av

    briefly = _open(path, formatprobesize="16384")  # a folder may hold thousands of other files
    with suppress(av.FFmpegError, InputError, OSError), briefly as (_, stream):
        # Some cameras' raw photos are films of one frame.
        return bool(stream.codec_context.width and stream.frames != 1)
    return False


def _upright(frame: Any, stream: Any) -> Array:
    width = max(round(frame.width * (stream.sample_aspect_ratio or 1)), 1)
    if width * frame.height > MAX_PIXELS:
        raise ValueError(f"a frame has more than {MAX_PIXELS:,} pixels")
    grey = frame.to_ndarray(format="gray", width=width, height=frame.height)
    if matrix := frame.side_data.get("DISPLAYMATRIX"):
        # It takes the pixel (x, y) to (a x + c y, b x + d y).
        a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist()
        grey, across, down = (grey.T, c, b) if abs(b) > abs(a) else (grey, a, d)
        grey = grey[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
    return np.ascontiguousarray(grey)


@contextmanager
def _logging_errors() -> Iterator[None]:
    from av import logging

    with ExitStack() as undo:
        undo.callback(logging.set_level, logging.get_level())
        undo.callback(logging.set_skip_repeated, logging.get_skip_repeated())
        logging.set_level(logging.ERROR)
        logging.set_skip_repeated(False)
        yield


_error_log = SharedSetting(_logging_errors)


class _Playback:
    """Decodes all that can be decoded, and keeps what went wrong until the end."""

    def __init__(self, container: Any, stream: Any) -> None:
        self.container, self.stream = container, stream
        self.period = float(1 / (stream.guessed_rate or 25))
        self.origin = (container.start_time or 0) / 1e6
        if container.format.name == "avi" or container.start_time is None:
            self.origin += stream.video_delay * self.period  # these store only when to decode
        # MPEG streams can be joined end to end, whatever the clock of each part says.
        self.longest_hold = 60 if container.format.name.startswith("mpeg") else 3600
        self.time = 0.0
        self.damaged: set[int] = set()  # in whole seconds
        self.failure = ""

    def _packets(self) -> Iterator[Any]:
        """Demuxers mostly take a cut for the end, so compare that with the header."""
        end, whole = 0, True
        for packet in self.container.demux():
            if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                # The sound may well go on after the last frame.
                end = max(end, (stamp + (packet.duration or 0)) * packet.time_base)
            if packet.size:
                whole = not packet.is_corrupt
            if packet.size and packet.stream is self.stream:
                if not whole:
                    self.damaged.add(int(self.time))
                yield packet
        stated = self.container.duration_estimation_method == "stream"
        promised = (self.container.duration or 0) / 1e6 if stated else 0
        if self.container.format.name == "avi":  # its duration is guessed from the size left
            promised = self.stream.frames * self.stream.time_base
        if not whole or end < promised - _SLACK - self.period:
            self.failure = "it ends early"

    def _joined(self, packets: Iterator[Any]) -> Iterator[Any]:
        """Where the file's clock jumps, as between two recordings, the time goes on."""
        shift, last = 0, None
        for packet in packets:
            if packet.dts is not None:
                if last and not 0 <= (packet.dts - last[0]) * packet.time_base <= self.longest_hold:
                    shift += sum(last) - packet.dts
                last = packet.dts, packet.duration or round(self.period / packet.time_base)
                packet.dts += shift
            if packet.pts is not None:
                packet.pts += shift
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
        latest = 0.0
        try:
            for packet in self._joined(self._packets()):
                if packet.pts is not None and not packet.is_discard:
                    latest = float(packet.pts * packet.time_base) - self.origin
                yield from self._decode(packet)
        except av.FFmpegError as error:
            self.failure = str(error.strerror)
        yield from self._decode(None)
        if self.time < latest - 2 * self.period:  # PyAV ends that last call at a bad frame
            self.damaged.add(int(self.time))

    def __iter__(self) -> Iterator[tuple[float, Any]]:
        """Each frame with the time at which it appears, and then the end with None."""
        end = 0.0
        for frame in self._frames():
            stamp, tick = frame.best_effort_timestamp, float(self.stream.time_base)
            self.time = end if stamp is None else max(stamp * tick - self.origin, self.time)
            end = self.time + min(frame.duration * tick or self.period, self.longest_hold)
            if frame.is_corrupt or frame.decode_error_flags:
                self.damaged.add(int(self.time))
            yield self.time, frame
        yield end, None

    def check_structure(self, path: str) -> None:
        """Some demuxers skip damage or stop at a cut, and say so only in FFmpeg's log.

        This is a pass of its own, because a decoder's threads can hang while Python takes the log.
        """
        import av

        time, unread = 0.0, _open(path, probesize="32")  # or it reads ahead before the log is on
        with unread as (container, _), _error_log, av.logging.Capture() as log:
            for packet in container.demux():
                if log and not packet.size:
                    self.failure = "it ends early"
                elif log:
                    self.damaged.add(max(int(time), 0))
                log.clear()
                if packet.pts is not None:
                    time = float(packet.pts * packet.time_base) - self.origin


def _sample(playback: _Playback, every: float) -> Iterator[tuple[float, Array]]:
    # A small `every` asks for each frame, not for the same one many times.
    least, due = playback.period if 0.1 < playback.period <= 1 else 0.1, 0.0
    for (start, frame), (end, _) in pairwise(playback):
        if not playback.damaged.isdisjoint(range(int(start) - 1, int(start) + 2)):
            end = start  # what follows was lost, so this frame does not stand for it
        time, picture = max(start, due), None
        while time < start + 1e-6 or time + least < end + 1e-6:
            picture = _upright(frame, playback.stream) if picture is None else picture
            yield round(time, 3), picture
            due = (math.floor((time + 1e-6) / every) + 1) * every
            time = max(due, time + least)


def sample_frames(path: str, every: float) -> Iterator[tuple[float, Array]]:
    """A grey frame for every ``every`` seconds, with its time. A held one is the same array."""
    if not can_read_video():
        raise InputError(f"{path}: {NEEDS_EXTRA}")
    import av

    time = None
    try:
        with _open(path) as (container, stream):
            playback = _Playback(container, stream)
            if container.format.name in ("matroska,webm", "ogg") and Path(path).is_file():
                with suppress(av.FFmpegError):  # playing will meet it again
                    playback.check_structure(path)
            for time, picture in _sample(playback, every):
                yield time, picture
        if time is None:
            raise EOFError("it has no whole frame")
        if seconds := [f"{second} s" for second in sorted(playback.damaged)]:
            note(f"{path}: passed over damage near {first_few(seconds)}.")
        if playback.failure:
            raise EOFError(playback.failure)
    except InputError:
        raise
    except (av.FFmpegError, EOFError, ValueError, OSError) as error:
        if isinstance(error, OSError) and error.filename and not isinstance(error, av.FFmpegError):
            raise file_error(path, error) from None
        cause = getattr(error, "strerror", None) or error
        where = ", or is not a video" if time is None else f" after {time:.1f} s"
        raise InputError(f"{path}: the video is cut short or damaged{where} ({cause}).") from None
