"""Saves and loads a model as one safetensors file."""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import safetensors.numpy
from safetensors import SafetensorError, safe_open
from sklearn.pipeline import Pipeline

from eigenlens._files import (
    PathLike,
    check_writable,
    file_error,
    lock_for,
    unfinished_files,
    write_atomically,
)
from eigenlens._messages import InputError, MissingFileError, ModelFileError
from eigenlens._settings import check_whole
from eigenlens._types import Array
from eigenlens._weights import WEIGHTS, fingerprint, weights_file
from eigenlens.model._intake import JUNK, SMALLEST_SIDE
from eigenlens.model._model import Model
from eigenlens.model._structure import own_steps
from eigenlens.store._fields import Arrays
from eigenlens.store._migrations import MIGRATIONS
from eigenlens.store._steps import describe_step, plan_step

_PREFIX = "builtin:"
_FILES = {"gender": "gender-2"}
FORMAT_VERSION = 3
_KEY = "eigenlens"
_COUNTS = {"smallest_side_": SMALLEST_SIDE, "n_train_": 2**31}  # of a `Model`, with their limits
_SIGNS_OF_DAMAGE = ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RuntimeError


def is_builtin(model: PathLike) -> bool:
    return os.fspath(model).startswith(_PREFIX)


def model_file(model: PathLike) -> PathLike:
    """Where a model is read from."""
    if not is_builtin(model):
        return model
    if (name := os.fspath(model).removeprefix(_PREFIX)) not in _FILES:
        known = ", ".join(_PREFIX + key for key in _FILES)
        raise MissingFileError(f"{model}: there is no such built-in model. Choose from: {known}.")
    return weights_file(_FILES[name])


def refuse_builtin(model: PathLike) -> None:
    if is_builtin(model):
        raise InputError(f"{model}: a built-in model cannot be changed. Train one of your own.")


def _weights_of(model: Any) -> dict[str, str]:
    steps = own_steps(model)
    return {name: fingerprint(name) for _, step in steps for name in step.shipped_weights}


def _check_weights(needed: dict[str, str]) -> None:
    shipped = {file.stem for file in WEIGHTS.glob("*.safetensors")}
    for name, digest in needed.items():
        if name not in shipped:
            raise ModelFileError(
                f"needs the weights {name!r}, which this eigenlens lacks. Upgrade eigenlens."
            )
        if fingerprint(name) != digest:
            raise ModelFileError(
                f"was trained with other weights than this installation's {name!r}. "
                "Install eigenlens again, or train the model again."
            )


def checksum(content: dict[str, Any], arrays: dict[str, Array]) -> int:
    layout = {name: [array.dtype.name, array.shape] for name, array in arrays.items()}
    value = zlib.crc32(json.dumps([content, layout], sort_keys=True).encode())
    for name in sorted(arrays):
        value = zlib.crc32(arrays[name].data, value)
    return value


def stored_bytes(model: Any) -> int | None:
    """Very nearly the size of the model's file, or None if no file can hold it."""
    arrays = Arrays()
    try:
        description = json.dumps(describe_step(model, "model", arrays))
    except InputError:
        return None
    return len(description) + sum(array.nbytes + 100 for array in arrays.by_name.values())


def _begins_as_model(path: PathLike) -> bool:
    try:
        with Path(path).open("rb") as file:
            return f'"{_KEY}":'.encode() in file.read(4096)[8:]
    except OSError as error:
        raise file_error(path, error) from None


def check_model_target(path: PathLike) -> None:
    """Refuse a path that cannot be written, or that holds something other than a model."""
    refuse_builtin(path)
    check_writable(path)
    if Path(path).exists() and Path(path).stat().st_size and not _begins_as_model(path):
        raise InputError(
            f"{path}: exists and is not a model, so it was left alone. Choose another name."
        )


def save(model: Any, path: PathLike) -> None:
    """Write a fitted model to a file of arrays and JSON, readable by its owner only.

    The file is replaced in one step, so a failed save leaves the old model whole. A file that is
    not a model is never replaced. One that is keeps its owner and mode, and any `edit` of it ends
    first. Windows has no such modes: there the file gets its folder's permissions.

    Parameters
    ----------
    model : Pipeline or estimator
        Made of eigenlens's steps, ``Pipeline`` and ``FeatureUnion``.
    path : path

    Examples
    --------
    >>> import tempfile, eigenlens as el
    >>> model = el.NearestNeighbor().fit([[0], [9]], ["dark", "light"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     el.save(model, f"{folder}/tones.eigenlens")
    ...     el.load(f"{folder}/tones.eigenlens").predict([[8]]).tolist()
    ['light']
    """
    check_model_target(path)
    arrays = Arrays()
    content = {"about": getattr(model, "about", {}), "model": describe_step(model, "model", arrays)}
    content["weights"] = _weights_of(model)
    content["fitted"] = {name: n for name in _COUNTS if (n := getattr(model, name, None))}
    if usual := getattr(model, "usual_faults_", ()):
        content["fitted"]["usual_faults_"] = list(usual)
    header = {"format_version": FORMAT_VERSION, "checksum": checksum(content, arrays.by_name)}
    data = safetensors.numpy.save(arrays.by_name, {_KEY: json.dumps(header | content)})
    replacing = Path(path).exists() and Path(path).stat().st_size > 0
    with lock_for(path) if replacing else nullcontext():
        # They may hold a removed person.
        for leftover in unfinished_files(path) if replacing else ():
            leftover.unlink(missing_ok=True)
        with write_atomically(path, keep_access=replacing) as file:
            file.write(data)


def _read(path: PathLike) -> Any:
    with safe_open(Path(path), "numpy") as file:
        content = json.loads(file.metadata()[_KEY])
        version = content.pop("format_version")
        if version > FORMAT_VERSION:
            raise ModelFileError(
                f"was saved by a newer eigenlens, in format {version}; this one reads up to "
                f"{FORMAT_VERSION}. Upgrade eigenlens."
            )
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    if version < 1 or content.pop("checksum") != checksum(content, arrays):
        raise InputError("its checksum does not match")
    for migrate in MIGRATIONS[version - 1 :]:
        migrate(content)
    _check_weights(content["weights"])
    model = plan_step(content["model"], Arrays(arrays))()
    if not (isinstance(model, Pipeline) and (content["about"] or content["fitted"])):
        return model  # a plain pipeline stays one
    facts = {key: str(text) for key, text in content["about"].items()}
    model = Model(model.steps, recipe=facts.pop("recipe", None))
    model.facts = facts
    usual = content["fitted"].pop("usual_faults_", ())
    model.usual_faults_ = tuple(kind for kind in JUNK if kind in usual)
    for name, count in content["fitted"].items():
        check_whole(name, count, 1, _COUNTS[name])
        setattr(model, name, count)
    return model


def load(path: PathLike) -> Any:
    """Read a model that `save` wrote. It answers exactly as the saved one did.

    The name "builtin:gender" gives the model that ships trained.
    No code in the file is run, and nothing that it names is imported.

    Raises
    ------
    MissingFileError
    ModelFileError
        If the file is cut short, damaged, not a model or from a newer eigenlens, or if the weights
        that it was trained with are not those installed.

    Examples
    --------
    >>> import eigenlens as el
    >>> el.load("missing.eigenlens")
    Traceback (most recent call last):
    eigenlens._messages.MissingFileError: missing.eigenlens: No such file or directory.
    """
    if not _begins_as_model(path := model_file(path)):
        cause = "is not an eigenlens model" if Path(path).stat().st_size else "is empty"
        raise ModelFileError(f"{path}: {cause}. 'eigenlens train' makes a model.")
    try:
        return _read(path)
    except ModelFileError as error:  # a sound file that this installation cannot answer from
        raise ModelFileError(f"{path}: {error}") from None
    except SafetensorError as error:
        raise ModelFileError(f"{path}: the model is cut short or damaged ({error}).") from None
    except _SIGNS_OF_DAMAGE as error:
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise ModelFileError(f"{path}: the model is damaged ({cause.rstrip('.')}).") from None


@contextmanager
def edit(path: PathLike) -> Iterator[Pipeline]:
    """Load a model under a lock, and save it when the ``with`` block ends without an error.

    Edits from several processes take turns, so none is lost. The lock is an empty hidden file
    beside the model.

    Examples
    --------
    >>> import eigenlens as el
    >>> file = sample_folder / "surfaces.eigenlens"
    >>> el.save(el.train(sample_folder / "train", "lbph"), file)
    >>> with el.edit(file) as model:
    ...     _ = el.remove(model, "grass")
    >>> el.load(file).classes_.tolist()
    ['brick', 'gravel']
    """
    refuse_builtin(path)
    if not _begins_as_model(path):
        load(path)  # says what it is instead
    check_writable(path)
    if (lock := lock_for(path)).is_locked:
        raise InputError(
            f"{path}: is open for editing already, and one of the edits would be lost."
        )
    with lock:
        model = load(path)
        yield model
        save(model, path)
