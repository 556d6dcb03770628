"""The three small networks that ship in `weights`. The scripts in ``training`` make them."""

from functools import cache

import numpy as np

from eigenlens._types import Array
from eigenlens._weights import load_weights
from eigenlens.kernels._convolve import LANES, convolve

DETECTOR_WEIGHTS = "scan-1", "check-1", "landmarks-1"
FACE_PIXELS = {"scan": 18, "check": 28, "landmarks": 48}
"""The side of a face in each network's view."""
_DARK = 8  # added before the logarithm, which would magnify the noise in black


def as_input(views: Array, standardised: bool) -> Array:
    """Logarithms of grey values from 0 to 255, so that a change of light only shifts them."""
    logs = np.log(views + np.float32(_DARK)) - np.float32(4.5)
    if standardised:
        logs -= logs.mean((1, 2), keepdims=True)
        logs /= logs.std((1, 2), keepdims=True) + np.float32(0.02)
    return np.asarray(logs)


class Network:
    """Unpadded convolutions with a ReLU between them.

    The outputs are a score's log odds; the shift to the face as x and y, in sides; the logarithm
    of its size; its turn; and any landmarks, as x and y.
    """

    def __init__(self, arrays: dict[str, Array]) -> None:
        self._layers = []
        self.size, self.stride = 1, 1  # of the window that one output sees
        for index, stride in enumerate(arrays["strides"].tolist()):
            filters, biases = arrays[f"filters.{index}"], arrays[f"biases.{index}"]
            width, self.n_outputs, spare = len(filters), len(biases), (0, -len(biases) % LANES)
            blocks = np.pad(filters, [(0, 0)] * 3 + [spare]).reshape(
                width, width * filters.shape[2], -1, LANES
            )
            blocks = np.ascontiguousarray(blocks.transpose(2, 0, 1, 3), np.float32)
            self._layers.append((blocks, np.pad(biases, spare).reshape(-1, LANES), stride))
            self.size, self.stride = self.size + (width - 1) * self.stride, self.stride * stride

    def __call__(self, inputs: Array) -> Array:
        """From float32 (n, height, width) to (n, rows, columns, n_outputs)."""
        values = inputs[..., None]
        for number, (filters, biases, stride) in enumerate(self._layers, 1):
            rows, columns = ((n - filters.shape[1]) // stride + 1 for n in values.shape[1:3])
            out = np.empty((len(values), rows, columns, biases.size), np.float32)
            floor = 0.0 if number < len(self._layers) else -np.inf
            convolve(np.ascontiguousarray(values, np.float32), filters, biases, stride, floor, out)
            values = out
        return values[..., : self.n_outputs]


@cache
def network(name: str) -> Network:
    return Network(load_weights(f"{name}-1"))
