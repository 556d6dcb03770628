"""The trained weights that ship with the package. The scripts in ``training`` make them.

A file never changes once it is released: better weights get a new name.
"""

import hashlib
from functools import cache
from pathlib import Path

import numpy as np
import safetensors.numpy

from eigenlens._types import Array

WEIGHTS = Path(__file__).with_name("weights")


def weights_file(name: str) -> Path:
    return WEIGHTS / f"{name}.safetensors"


def load_weights(name: str) -> dict[str, Array]:
    """An int8 array comes with a ``.scale``, and is given as float32."""
    arrays = safetensors.numpy.load_file(weights_file(name))
    for key in [key for key, array in arrays.items() if array.dtype == np.int8]:
        arrays[key] = arrays[key] * arrays.pop(f"{key}.scale")
    return arrays


@cache
def fingerprint(name: str) -> str:
    with weights_file(name).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
