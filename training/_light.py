"""How a lamp from any side shades the mean face, cast shadows included."""

import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.ndimage import gaussian_filter, map_coordinates

_EYES = [3, 4, 5, 6, 20, 21, 22, 23]


def light_maps(mean_points, side, count, rng):
    """uint8 maps of ``side`` pixels, on the frame that ``mean_points`` (41, 3) are given in."""
    shrink = 2
    rows, columns = np.mgrid[: side // shrink, : side // shrink] + 0.5
    points = mean_points / shrink
    points[_EYES, 2] += 1  # the mesh is flatter here than most heads
    surface = RBFInterpolator(points[:, :2], -points[:, 2], smoothing=1)
    height = surface(np.column_stack([columns.ravel(), rows.ravel()])).reshape(rows.shape)
    height = np.maximum(height, -1.3 * points[:, 2].max())
    down, across = np.gradient(height)
    maps = []
    for _ in range(count):
        turn, lift = np.radians(rng.uniform([-115, -45], [115, 75]))
        x, y, z = np.sin(turn) * np.cos(lift), -np.sin(lift), np.cos(turn) * np.cos(lift)
        lit = np.maximum((z - x * across - y * down) / np.sqrt(1 + across**2 + down**2), 0)
        for far in range(2, 30, 2):
            places = [rows - 0.5 + far * y, columns - 0.5 + far * x]
            lit *= map_coordinates(height, places, order=1, mode="nearest") < height + far * z + 0.3
        lit = gaussian_filter(lit, rng.uniform(0.6, 1.6)) + np.exp(rng.uniform(-4.2, -1.2))
        maps.append(np.kron(255 * lit / max(lit.max(), 0.5), np.ones((shrink,) * 2)).astype("u1"))
    return maps
