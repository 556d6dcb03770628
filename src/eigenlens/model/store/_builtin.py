"""The models that ship trained, which go by a name in place of a path."""

import os

from eigenlens._errors import InputError
from eigenlens._files import PathLike
from eigenlens._weights import weights_file

_PREFIX = "builtin:"
_FILES = {"gender": "gender-2"}


def is_builtin(model: PathLike) -> bool:
    return os.fspath(model).startswith(_PREFIX)


def model_file(model: PathLike) -> PathLike:
    """Where a model is read from."""
    if not is_builtin(model):
        return model
    if (name := os.fspath(model).removeprefix(_PREFIX)) not in _FILES:
        known = ", ".join(_PREFIX + key for key in _FILES)
        raise InputError(f"{model}: there is no such built-in model. Choose from: {known}.")
    return weights_file(_FILES[name])


def refuse_builtin(model: PathLike) -> None:
    if is_builtin(model):
        raise InputError(f"{model}: a built-in model cannot be changed. Train one of your own.")
