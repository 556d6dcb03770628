"""Names for photos that do not give away where they were."""

from collections.abc import Sequence
from functools import cache
from os.path import expanduser
from pathlib import PureWindowsPath

from eigenlens._progress import distinct_names

_KEPT_PARTS = 3  # the set, the label and the file


@cache
def _home() -> tuple[str, ...]:
    return PureWindowsPath(expanduser("~")).parts  # noqa: PTH111  (Path.home can raise)


def _below_root(name: str) -> tuple[str, ...]:
    """Of an absolute path, of any system, the parts after the home folder or the root."""
    if not (name.startswith(("/", "\\")) or name[1:3] in (":\\", ":/")):
        return ()
    parts, home = PureWindowsPath(name).parts, _home()
    return parts[len(home) if parts[: len(home)] == home else 1 :]


def path_ends(path: str) -> list[str]:
    """The names that `without_roots` may give a path, the shortest first."""
    parts = _below_root(path)
    starts = range(max(len(parts) - _KEPT_PARTS, 0), -1, -1)
    return ["/".join(parts[start:]) for start in starts] if parts else [path]


def without_roots(names: Sequence[str]) -> list[str]:
    """Cut each absolute path to its last three parts, or more where two would become one."""
    choices = {name: path_ends(name) for name in names}
    short = {name: name for name, ends in choices.items() if ends == [name]}
    taken = set(short)
    for name, ends in choices.items():
        if name not in short:
            free = next((end for end in ends if end not in taken), None)
            short[name] = free or distinct_names(ends[-1:], list(taken))[0]
            taken.add(short[name])
    return [short[name] for name in names]
