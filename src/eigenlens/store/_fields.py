"""Fitted attributes and parameters as JSON and arrays, and the checks on reading them back.

A field is described by its kind and the names of its dimensions, such as ``"float k d"``:

``float``, ``values``
    An array of finite floats, or of any real type. With ``?``, it may be None.
``index:c``
    An array of whole numbers that uses every value below the dimension ``c``.
``labels``, ``text``, ``paths``
    An array of distinct labels; a list of strings; the same, saved without absolute paths.
``count``, ``shape``
    A whole number; an image's sides or None. The number, or the sides' product, is the dimension.
``number``, ``flag``, ``dtype``
    A finite number; true or false; the name of a pixel type.
"""

import json
import math
from typing import Any

import numpy as np

from eigenlens._files import Shortened, without_roots
from eigenlens._machine import spans
from eigenlens._messages import InputError
from eigenlens._settings import check_choice, check_flag, check_whole, is_number
from eigenlens._types import Array

_LABEL_TYPES = {"str": str, "object": object, "int": np.int64, "float": float, "bool": bool}
_MAX_LABEL_LENGTH = 1000


class Arrays:
    """The arrays of one file. JSON refers to each as ``{"array": name}``."""

    def __init__(self, by_name: dict[str, Array] | None = None) -> None:
        self.by_name = by_name or {}

    def encode(self, value: Any, name: str) -> Any:
        if isinstance(value, np.ndarray) and value.dtype.kind in "buif":
            are_counts = value.dtype.kind == "u" and value.ndim == 2
            if are_counts and 2 * np.count_nonzero(value) < value.size:
                present = value != 0  # most bins of a gallery of histograms are empty
                parts = {"present": np.packbits(present, 1), "values": value[present]}
                return {"columns": value.shape[1]} | {
                    k: self.encode(v.ravel(), f"{name}.{k}") for k, v in parts.items()
                }
            self.by_name[name] = np.ascontiguousarray(value)  # safetensors scrambles other layouts
            return {"array": name}
        if isinstance(value, tuple | range):
            return {"tuple": self.encode(list(value), name)}
        if isinstance(value, list):
            return [self.encode(item, f"{name}.{index}") for index, item in enumerate(value)]
        if value is None or isinstance(value, bool | int | float | str | np.number | np.bool_):
            return value.item() if isinstance(value, np.generic) else value
        raise InputError(f"A model file cannot hold {name}, which is a {type(value).__name__}.")

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        if "columns" in value:
            bits = self.decode(value["present"]).reshape(-1, -(-value["columns"] // 8))
            present = np.unpackbits(bits, 1, value["columns"]).view(bool)
            values = self.decode(value["values"])
            dense = np.zeros(present.shape, values.dtype)
            for part in spans(len(dense), 16):
                places = np.flatnonzero(present[part])
                dense[part].reshape(-1)[places] = values[: len(places)]
                values = values[len(places) :]
            return dense
        if "tuple" in value:
            return tuple(self.decode(value["tuple"]))
        return self.by_name[value["array"]]


def encode_field(spec: str, value: Any, name: str, arrays: Arrays) -> Any:
    kind = spec.split()[0]
    if kind == "labels":
        types = {"U": "str", "O": "object", "i": "int", "u": "int", "f": "float", "b": "bool"}
        if value.dtype.kind not in types or max(len(str(v)) for v in value) > _MAX_LABEL_LENGTH:
            raise InputError(
                "A model file holds labels that are numbers or up to 1,000 characters."
            )
        return {"type": types[value.dtype.kind], "values": arrays.encode(value.tolist(), name)}
    if kind in ("text", "paths"):  # kept out of the header, which safetensors limits to 100 MB
        if kind == "paths":  # those of format 1 may still be absolute
            value = [[n, n.place] if isinstance(n, Shortened) else n for n in without_roots(value)]
        value = np.frombuffer(json.dumps(value).encode(), np.uint8)
    return arrays.encode(value, name)


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise InputError(fault)


def _decode_field(kind: str, stored: Any, name: str, arrays: Arrays) -> tuple[Any, Any]:
    """The value, and its dimensions if it has any."""
    if kind == "labels":
        values = stored["values"]
        plain = all(
            isinstance(v, str | int | float) and len(str(v)) <= _MAX_LABEL_LENGTH for v in values
        )
        _require(plain and len(set(values)) == len(values), f"{name} are not distinct labels")
        return np.array(values, _LABEL_TYPES[stored["type"]]), (len(values),)
    value = arrays.decode(stored)
    if value is None and (kind.endswith("?") or kind == "shape"):
        return None, None
    kind = kind.removesuffix("?")
    match kind:
        case "text" | "paths":
            texts = json.loads(value.tobytes())
            if kind == "paths" and isinstance(texts, list):
                texts = [Shortened.of(*map(str, t)) if isinstance(t, list) else t for t in texts]
            is_text = isinstance(texts, list) and all(isinstance(t, str) for t in texts)
            _require(is_text, f"{name} is not text")
            return texts, (len(texts),)
        case "count":
            check_whole(name, value, 1, 2**31)
            return value, (value,)
        case "shape":
            _require(len(value) in (2, 3), f"{name} is not a shape")
            for side in value:
                check_whole(name, side, 1, 2**31)
            return tuple(value), (math.prod(value),)
        case "number":
            _require(is_number(value), f"{name} is not a number")
        case "flag":
            check_flag(name, value)
        case "dtype":
            check_choice(name, value, ("uint8", "uint16", "float32", "float64"))
        case _:
            allowed = "i" if kind.startswith("index") else "uif" if kind == "values" else "f"
            is_array = isinstance(value, np.ndarray) and value.dtype.kind in allowed
            _require(is_array, f"{name} has the wrong type")
            _require(value.dtype.kind != "f" or np.isfinite(value).all(), f"{name} is not finite")
            return value, value.shape
    return value, None


def decode_fields(specs: dict[str, str], stored: dict[str, Any], arrays: Arrays) -> dict[str, Any]:
    """A step's fitted attributes, checked against ``specs`` and against each other."""
    _require(stored.keys() == specs.keys(), f"expected the attributes {', '.join(specs)}")
    fields: dict[str, Any] = {}
    lengths: dict[str, int] = {}
    for name, spec in specs.items():
        kind, *letters = spec.split()
        fields[name], shape = _decode_field(kind, stored[name], name, arrays)
        if letters and shape is not None:
            expected = tuple(lengths.setdefault(k, n) for k, n in zip(letters, shape, strict=False))
            fits = len(shape) == len(letters) and shape == expected and 0 not in shape
            _require(fits, f"{name} has the wrong shape, {shape}")
        if kind.startswith("index"):
            every = np.arange(lengths[kind.removeprefix("index:")])
            _require(np.array_equal(np.unique(fields[name]), every), f"{name} is out of range")
    return fields
