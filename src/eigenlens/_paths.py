"""Names for photos that do not give away where they were."""

import hashlib
import os
from collections.abc import Sequence
from functools import cache
from pathlib import PureWindowsPath

from eigenlens._messages import distinct_names

_KEPT_PARTS = 3  # the set, the label and the file


class Shortened(str):
    """The end of an absolute path. ``place`` still tells its file from others that end alike."""

    place: str

    @classmethod
    def of(cls, name: str, place: str) -> "Shortened":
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
