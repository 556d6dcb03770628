"""How workflows tell their caller what they are doing."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from logging import getLogger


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
