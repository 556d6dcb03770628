"""Writes a file whole or not at all."""

import os
import secrets
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

from eigenlens._errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]


def file_error(path: object, error: OSError) -> InputError:
    return InputError(f"{path}: {error.strerror or error}.")


def check_writable(path: PathLike) -> None:
    """Fail now, rather than after a long job, if ``path`` cannot be written."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"{path}: is a folder or a device. Give the name of a file.")
    if not target.parent.is_dir():
        raise InputError(f"{path}: its folder does not exist.")
    if not os.access(target.parent, os.W_OK):
        raise InputError(f"{path}: its folder is not writable.")


def unfinished_files(path: PathLike) -> list[Path]:
    """What killed writes to ``path`` left behind."""
    target = Path(path).resolve()
    return [
        sibling
        for sibling in target.parent.glob(".*.partial")
        if sibling.name.rsplit(".", 2)[0] == f".{target.name}"
    ]


@contextmanager
def _interrupt_raises() -> Iterator[None]:
    """The command line lets Ctrl-C kill at once. While a file is open, it must raise instead."""
    on_main = threading.current_thread() is threading.main_thread()
    kills = on_main and signal.getsignal(signal.SIGINT) == signal.SIG_DFL
    if kills:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        if kills:
            signal.signal(signal.SIGINT, signal.SIG_DFL)


@contextmanager
def write_atomically(path: PathLike) -> Iterator[BinaryIO]:
    """Open a file that replaces ``path`` when the block ends well.

    Only the owner can read it, since all that eigenlens writes may show or describe a face.
    """
    check_writable(path)
    target = Path(path).resolve()
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    with _interrupt_raises():
        try:
            with open(
                partial, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)
            ) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        except OSError as error:
            raise file_error(path, error) from None
        finally:
            partial.unlink(missing_ok=True)
