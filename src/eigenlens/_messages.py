"""What the library tells its caller: errors that a user can put right, notes and progress."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from logging import getLogger


class InputError(ValueError):
    """An image, folder, label file or model file cannot be used. The message says why.

    Examples
    --------
    >>> import eigenlens as el
    >>> el.Dataset(["1.png"], ["oak", "ash"])
    Traceback (most recent call last):
    eigenlens._messages.InputError: Expected labels for 1 path, got 2.
    """


class MissingFileError(InputError):
    """There is no file or folder at a path.

    Examples
    --------
    >>> import eigenlens as el
    >>> el.read_image("missing.png")
    Traceback (most recent call last):
    eigenlens._messages.MissingFileError: missing.png: No such file or directory.
    """


class DamagedFileError(InputError):
    """An image or a video is empty, cut short, or not what it should be.

    Examples
    --------
    >>> import eigenlens as el
    >>> el.read_image(b"P5 9 9 255 ")  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    eigenlens._messages.DamagedFileError: The image: the image is cut short or damaged...
    """


class NoFaceError(InputError):
    """A job needs a face, and none was found.

    Examples
    --------
    >>> import eigenlens as el, skimage.data
    >>> el.verify(skimage.data.brick(), skimage.data.astronaut())
    Traceback (most recent call last):
    eigenlens._messages.NoFaceError: The first photo: no face was found.
    """


class ModelFileError(InputError):
    """A file is not a model, is damaged, or needs another release of eigenlens.

    Examples
    --------
    >>> import eigenlens as el
    >>> el.load(sample_folder / "train/brick/0.png")  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    eigenlens._messages.ModelFileError: ...0.png: is not an eigenlens model...
    """


class SettingError(InputError):
    """A parameter has a value that makes no sense.

    Examples
    --------
    >>> import eigenlens as el
    >>> el.lbp([[0]], n_points=40)
    Traceback (most recent call last):
    eigenlens._messages.SettingError: n_points must be a whole number from 1 to 32, got 40.
    """


class Listener:
    """Receives progress and notes. Subclass it, and pass an instance to `listen`.

    By default, progress is ignored and notes are logged as warnings of the "eigenlens" logger.

    Examples
    --------
    >>> import eigenlens as el
    >>> class Printer(el.Listener):
    ...     def progress(self, task, done, total):
    ...         print(task, done, total)
    >>> Printer().progress("Reading", 1, 2)
    Reading 1 2
    """

    def progress(self, task: str, done: int, total: int | None) -> None:
        """``done`` of ``total`` units of a task are finished. ``total`` is None if unknown."""

    def note(self, text: str) -> None:
        """Something the user should know, such as a choice made or a file passed over."""
        getLogger("eigenlens").warning("%s", text)

    def option(self, name: str, value: object = None) -> str:
        """How a message writes an argument that it advises. The command line gives its flag."""
        return f"`{name}`" if value is None else f"{name}={value!r}"


_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listen(listener: Listener) -> Iterator[None]:
    """Send progress and notes to a `Listener` inside a ``with`` block.

    Examples
    --------
    >>> import eigenlens as el
    >>> with el.listen(el.Listener()):
    ...     model = el.recipe("2dpca")
    """
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def progress(task: str, done: int = 0, total: int | None = None) -> None:
    (_listener.get() or Listener()).progress(task, done, total)


def note(text: str) -> None:
    (_listener.get() or Listener()).note(text)


def option(name: str, value: object = None) -> str:
    return (_listener.get() or Listener()).option(name, value)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def first_few(names: Sequence[object], most: int = 5) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + rest


def distinct_names(wanted: Sequence[str], taken: Sequence[str] = ()) -> list[str]:
    used, names = set(taken), []
    for name in wanted:
        options = (f"{name} ({number})" if number > 1 else name for number in count(1))
        names.append(name and next(option for option in options if option not in used))
        used.add(names[-1])
    return names
