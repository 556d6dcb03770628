"""Writes a file whole or not at all, and names files without giving away where they were."""

import hashlib
import os
import secrets
import shutil
import signal
import threading
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from itertools import count
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Any, BinaryIO

from eigenlens._messages import InputError, MissingFileError, distinct_names, note

if TYPE_CHECKING:
    from filelock import BaseFileLock

type PathLike = str | os.PathLike[str]

_LONGEST_NAME = 255  # bytes
_KEPT_PARTS = 3  # the set, the label and the file


def as_several(given: Any) -> list[Any]:
    """Make a list. One path, name or file's content becomes one item, not its characters."""
    is_one = isinstance(given, str | os.PathLike | bytes | bytearray | memoryview)
    return [given] if is_one else list(given)


def file_error(path: object, error: OSError) -> InputError:
    is_missing = isinstance(error, FileNotFoundError | NotADirectoryError)
    kind = MissingFileError if is_missing else InputError
    return kind(f"{path}: {error.strerror or error}.")


def _cut(name: str, n_bytes: int) -> str:
    """Shorten a name to this many bytes, by whole characters."""
    while len(os.fsencode(name)) > n_bytes:
        name = name[:-1]
    return name


def _fitted(stem: str, ending: str) -> str:
    """Join the two into a name that is not too long. The stem is cut first, down to 32 bytes."""
    room = max(_LONGEST_NAME - len(os.fsencode(ending)), 32)
    return _cut(_cut(stem, room) + ending, _LONGEST_NAME)


def unused_path(folder: Path, stem: str, ending: str = "") -> Path:
    """The stem gets a counter if its name is taken, and is shortened if that is too long."""
    names = (_fitted(stem, f"-{number}" * (number > 1) + ending) for number in count(1))
    return next(folder / name for name in names if not os.path.lexists(folder / name))


def _hidden_beside(target: Path, ending: str) -> Path:
    """Where the name must be shortened, a checksum keeps it apart from those that begin alike."""
    if len(os.fsencode(f".{target.name}{ending}")) > _LONGEST_NAME:
        ending = f"~{zlib.crc32(os.fsencode(target.name)):08x}{ending}"
    return target.with_name(_fitted(f".{target.name}", ending))


def check_writable(path: PathLike) -> None:
    """Fail now, rather than after a long job, if ``path`` cannot be written."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"{path}: is a folder or a device. Give the name of a file.")
    if not target.parent.is_dir():
        raise MissingFileError(f"{path}: its folder does not exist.")
    if not os.access(target.parent, os.W_OK):
        raise InputError(f"{path}: its folder is not writable.")
    # The superuser may write anywhere, but a file that nobody may write is meant to stay.
    if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise InputError(f"{path}: is read-only, so it was left alone.")


def lock_for(path: PathLike) -> BaseFileLock:
    """The lock on replacing a file: an empty hidden one beside it. A thread may take it twice."""
    from filelock import FileLock

    lock = _hidden_beside(Path(path).resolve(), ".lock")
    # Whoever may write the file must be able to open the lock, no matter who made that.
    return FileLock(lock, mode=0o666, is_singleton=True)


def _copy_access(source: Path, target: Path) -> None:
    old = source.stat()
    for owner in (old.st_uid, -1) if hasattr(os, "chown") else ():
        with suppress(OSError):  # only the superuser can give a file away, or to any group
            os.chown(target, owner, old.st_gid)
    shutil.copystat(source, target)
    new = target.stat()
    if new.st_gid != old.st_gid:
        target.chmod(old.st_mode & 0o707)  # what one group might do, another may not
    if new.st_uid != old.st_uid or (new.st_gid != old.st_gid and old.st_mode & 0o070):
        note(f"{source} could not keep its owner or its group. Check who may read it now.")


def _partial_file(target: Path) -> Path:
    return _hidden_beside(target, f".{secrets.token_hex(4)}.partial")


def unfinished_files(path: PathLike) -> list[Path]:
    """What killed writes to ``path`` left behind."""
    target = Path(path).resolve()
    own, siblings = _partial_file(target), target.parent.glob(".*.partial")
    return [other for other in siblings if Path(other.stem).stem == Path(own.stem).stem]


@contextmanager
def _interrupt_raises() -> Iterator[None]:
    """The command line lets Ctrl-C kill at once. While a file is open, it must raise instead."""
    on_main = threading.current_thread() is threading.main_thread()
    with ExitStack() as undo:
        if on_main and signal.getsignal(signal.SIGINT) == signal.SIG_DFL:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            undo.callback(signal.signal, signal.SIGINT, signal.SIG_DFL)
        yield


@contextmanager
def write_atomically(path: PathLike, *, keep_access: bool = False) -> Iterator[BinaryIO]:
    """Open a file that replaces ``path`` when the block ends well.

    Only the owner can read it, since all that eigenlens writes may show or describe a face.
    On Windows, which has no such mode, it gets its folder's permissions.
    With ``keep_access``, it has the owner and the permissions of the file that it replaces.
    """
    check_writable(path)
    target = Path(path).resolve()
    partial = _partial_file(target)
    with _interrupt_raises():
        try:
            with open(
                partial, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)
            ) as file:
                if keep_access:
                    _copy_access(target, partial)
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        except OSError as error:
            raise file_error(path, error) from None
        finally:
            partial.unlink(missing_ok=True)


class Shortened(str):
    """The end of an absolute path. ``place`` still tells its file from others that end alike."""

    place: str

    @classmethod
    def of(cls, name: str, place: str) -> Shortened:
        shortened = cls(name)
        shortened.place = place
        return shortened


def place_of(path: str) -> str:
    """A digest of where a file is, however its path is written."""
    whole = path if "\0" in path else os.path.realpath(path)
    return hashlib.sha256(whole.encode(errors="surrogatepass")).hexdigest()[:12]


@cache
def _home() -> tuple[str, ...]:
    return PureWindowsPath(os.path.expanduser("~")).parts  # noqa: PTH111  (Path.home can raise)


def is_absolute(name: str) -> bool:
    """Whether the path is absolute on any system, since a model may come from another."""
    return name.startswith(("/", "\\")) or name[1:3] in (":\\", ":/")


def _ends(path: str) -> list[str]:
    """Ever longer endings of the path, up to all that follows the home folder or the root."""
    parts, home = PureWindowsPath(path).parts, _home()
    parts = parts[len(home) if parts[: len(home)] == home else 1 :]
    return ["/".join(parts[start:]) for start in range(max(len(parts) - _KEPT_PARTS, 0), -1, -1)]


def without_roots(names: Sequence[str]) -> list[str]:
    """Cut each absolute path to its last three parts, or more where two would become one."""
    taken, short = {name for name in names if not is_absolute(name)}, {}
    for path in filter(is_absolute, dict.fromkeys(names)):
        free = next((end for end in _ends(path) if end not in taken), None)
        name = free or distinct_names(_ends(path)[-1:], list(taken))[0]
        short[path] = Shortened.of(name, place_of(path))
        taken.add(name)
    return [short.get(name, name) for name in names]
