"""Samples the frames of a video file, upright and grey."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from eigenlens._errors import InputError
from eigenlens._files import file_error
from eigenlens._parallel import count_jobs
from eigenlens._types import Array
from eigenlens.io._limits import MAX_PIXELS

_SUFFIXES = re.compile(r"\.(mp4|m4v|mov|3gp|mkv|webm|avi|mpe?g|m2?ts|ts|wmv|flv|ogv)$", re.I)
# A fixed list, because playlists and some other formats open further files and addresses.
_FORMATS = "mov,matroska,avi,mpeg,mpegts,asf,flv,ogg"
_SLACK = 0.5  # seconds by which a whole file may end before its header says


def is_video(path: str) -> bool:
    return bool(_SUFFIXES.search(path))


def _upright(frame: Any, stream: Any) -> Array:
    width = max(round(frame.width * (stream.sample_aspect_ratio or 1)), 1)
    if width * frame.height > MAX_PIXELS:
        raise ValueError(f"a frame has more than {MAX_PIXELS:,} pixels")
    grey = frame.to_ndarray(format="gray", width=width, height=frame.height)
    return np.ascontiguousarray(np.rot90(grey, round(frame.rotation / 90)))


def _period(stream: Any) -> float:
    return float(1 / (stream.average_rate or stream.guessed_rate or 25))


def _with_times(frames: Iterator[Any], stream: Any, by_dts: bool) -> Iterator[tuple[float, Any]]:
    """Seconds from the start. They go on where a file's own times begin again, or are missing."""
    time, last = -_period(stream), None
    for frame in frames:
        ticks = frame.dts if by_dts else frame.pts
        stamp: Any = None if ticks is None else float(ticks * stream.time_base)
        known = stamp is not None and last is not None and stamp >= last
        time, last = time + (stamp - last if known else _period(stream)), stamp
        yield time, frame


def _decode(container: Any, stream: Any) -> Iterator[Any]:
    """Every frame. Demuxers mostly take a cut for the end, so compare that with the header."""
    end, n_packets, whole = -math.inf, 0, True
    for packet in container.demux():
        if packet.pts is not None:  # the sound may well go on after the last frame
            end = max(end, (packet.pts + (packet.duration or 0)) * packet.time_base)
        if packet.stream is stream:
            n_packets += bool(packet.size)
            # MPEG streams mark the seam between two joined recordings in the same way.
            whole &= not packet.is_corrupt or container.format.name.startswith("mpeg")
            yield from packet.decode()
    promised = (container.duration or 0) / 1e6
    if container.format.name == "avi":  # its duration is guessed from the size that is left
        promised = stream.frames * stream.time_base
    if not whole or not n_packets or end < promised - _SLACK - _period(stream):
        raise EOFError("it ends early" if whole else "a frame is incomplete")


def sample_frames(path: str, every: float) -> Iterator[tuple[float, Array]]:
    """The first frame of every ``every`` seconds, with its time from the start."""
    try:
        import av
    except ModuleNotFoundError:
        raise InputError(f"{path}: reading video needs the extra 'video': pip install av") from None
    time, due = 0.0, 0
    try:
        options = {"format_whitelist": _FORMATS, "protocol_whitelist": "none"}
        with (
            Path(path).open("rb") as file,
            av.open(file, "r", container_options=options) as container,
        ):
            if (stream := container.streams.best("video")) is None:
                raise InputError(f"{path}: has no pictures, only sound or data.")
            if stream.codec_context is None:
                raise InputError(f"{path}: its video is in a codec that cannot be read.")
            stream.codec_context.thread_type = "AUTO"
            stream.codec_context.thread_count = count_jobs()
            by_dts = container.format.name == "avi"  # which stores no times for showing
            for time, frame in _with_times(_decode(container, stream), stream, by_dts):
                if (slot := math.floor(time / every + 1e-6)) >= due:
                    due = slot + 1
                    yield round(time, 3), _upright(frame, stream)
    except InputError:
        raise
    except (av.FFmpegError, EOFError, ValueError, OSError) as error:
        if isinstance(error, OSError) and error.filename and not isinstance(error, av.FFmpegError):
            raise file_error(path, error) from None
        cause = getattr(error, "strerror", None) or error
        where = f" after {time:.1f} s" if due else ", or is not a video"
        raise InputError(f"{path}: the video is cut short or damaged{where} ({cause}).") from None
