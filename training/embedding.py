"""Trains the face embedding, and the statistics of strangers that both galleries use.

python -m training.embedding
"""

import numpy as np
import safetensors.numpy
import scipy.linalg

from eigenlens._machine import map_parallel, spans
from eigenlens._weights import weights_file
from eigenlens.faces._embedding import histograms, patch_components, patches, set_landmarks
from eigenlens.store._retired import FaceDescriptor
from training._cameras import loosely_framed
from training._portraits import portraits
from training._strangers import fit_population

_CELL_AXES, _PATCH_AXES = 80, 128
_DISTILLED, _STEADY = 128, 896  # the embedding's two parts
_DISTILLED_WEIGHT = 1.6
_FOLDS = 5
# The ridge penalties are in mean squared lengths of a row.
_DISTILLING_PENALTY, _STEADY_PENALTY = 1.2, 2.0
_TEACHER_SOFTNESS = 0.3
_VARIED_WEIGHT = 0.5
_CHANGE_WEIGHTS = 1, 2  # in the noise, of what each other camera changes


def principal_axes(centred, count):
    return np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :count]


def in_batches(work, crops, shape):
    parts = [crops[part] for part in spans(len(crops), 4)]
    return map_parallel(lambda p: work(set_landmarks(p, shape)), parts, uses_blas=True)


def fit_cell_axes(crops, shape):
    batches = in_batches(lambda faces: histograms(faces, shape), crops, shape)
    cells = (h - h.mean(0) for h in map(np.concatenate, zip(*batches, strict=True)))
    return np.array([principal_axes(c.reshape(-1, c.shape[-1]), _CELL_AXES).T for c in cells])


def fit_patches(values, people):
    """Each patch's mean and principal axes, and the rows that those give."""
    means, sample = values[people.plain].mean(0), values[: people.varied.stop : 3]
    axes = np.array([principal_axes(sample[:, p] - m, _PATCH_AXES) for p, m in enumerate(means)])
    parts = [patch_components(values[part], means, axes) for part in spans(len(values), 1024)]
    return means, axes, np.concatenate(parts)


def _usual_square(rows):
    return float(np.square(rows).sum(1).mean())


def distil(rows, people, count):
    """Ridge regression to the teacher's softly whitened embeddings.

    Gives the map, and what each row comes to by a map that was fitted without its face.
    """
    known, targets = np.isfinite(people.teacher[:, 0]), people.teacher
    targets = np.nan_to_num(targets - targets[known].mean(0))
    variances, axes = np.linalg.eigh(np.cov(targets[known], rowvar=False))
    targets = targets @ (axes / np.sqrt(variances + _TEACHER_SOFTNESS * variances.mean()))
    targets = targets[:, -count:].astype(np.float32)
    roots = np.sqrt(known, dtype=np.float32)[:, None]
    roots[people.varied] *= np.sqrt(_VARIED_WEIGHT)
    roots[people.things] = np.sqrt(_VARIED_WEIGHT)  # to zero: a thing is nobody
    folds = [people.owners % _FOLDS == fold for fold in range(_FOLDS)]
    scatters = [(x := rows[fold] * roots[fold]).T @ x for fold in folds]
    products = [rows[fold].T @ (targets[fold] * roots[fold] ** 2) for fold in folds]
    scatter, product = sum(scatters), sum(products)
    np.fill_diagonal(scatter, scatter.diagonal() + _DISTILLING_PENALTY * _usual_square(rows))
    unseen = np.empty_like(targets)
    for fold, own_scatter, own_product in zip(folds, scatters, products, strict=True):
        others = scipy.linalg.solve(scatter - own_scatter, product - own_product, assume_a="pos")
        unseen[fold] = rows[fold] @ others
    return scipy.linalg.solve(scatter, product, assume_a="pos"), unseen


def steady_axes(rows, people):
    """Softly whitened axes along which faces differ much, and cameras and things little."""
    faces = rows[people.plain]
    noise = rows[people.things].T @ rows[people.things]
    for weight, varied in zip(_CHANGE_WEIGHTS, np.split(rows[people.varied], 2), strict=True):
        changes = varied - faces
        noise += weight * (changes.T @ changes)
    np.fill_diagonal(noise, noise.diagonal() + _STEADY_PENALTY * _usual_square(faces))
    last = len(noise) - 1
    ratios, axes = scipy.linalg.eigh(
        faces.T @ faces, noise, subset_by_index=(last + 1 - _STEADY, last)
    )
    return axes / np.sqrt(ratios + 1)


def in_8_bits(name, matrix, axis):
    scale = np.abs(matrix).max(axis, keepdims=True) / 127
    return {name: np.rint(matrix / scale).astype(np.int8), f"{name}.scale": scale}


def save(name, arrays):
    arrays = {
        k: np.ascontiguousarray(a, a.dtype if a.dtype == np.int8 else "f4")
        for k, a in arrays.items()
    }
    weights_file(name).write_bytes(safetensors.numpy.save(arrays))
    print(f"{name}: {weights_file(name).stat().st_size / 1e6:.1f} MB")


def train_embedding(people):
    shape = people.mean_shape
    cell_axes = fit_cell_axes(people.crops[: people.varied.stop : 36], shape)
    values = in_batches(lambda faces: patches(faces, shape, cell_axes), people.crops, shape)
    means, patch_axes, rows = fit_patches(np.concatenate(values), people)
    del values
    distilled, unseen = distil(rows, people, _DISTILLED)
    steady = steady_axes(rows, people)
    distilled_scale = _DISTILLED_WEIGHT / _usual_square(unseen[people.plain]) ** 0.5
    steady /= _usual_square(rows[people.plain] @ steady) ** 0.5
    rotation, population = fit_population(
        np.hstack([distilled_scale * unseen, rows @ steady]), people
    )
    final_map = np.hstack([distilled_scale * distilled, steady]) @ rotation
    # With inputs of one spread, rounding a weight costs the same wherever it is.
    spreads = rows[people.plain].std(0)
    arrays = {
        "mean_shape": np.c_[shape.real, shape.imag],
        "cell_axes": cell_axes,
        "patch_means": means,
    }
    arrays |= in_8_bits("patch_axes", patch_axes / spreads.reshape(len(means), 1, -1), 1)
    save("embedding-1", arrays | in_8_bits("final_map", final_map * spreads[:, None], 0))
    save("embedding-strangers-1", population._asdict())


def train_descriptor_check(people, n_blocks=32, count=96):
    """The same distillation from `FaceDescriptor`, whose galleries it keeps strangers out of."""
    crops = map_parallel(
        lambda i: loosely_framed(people.crops[i], np.random.default_rng([1, i])),
        range(len(people.crops)),
    )
    values = FaceDescriptor().transform(np.array(crops))
    means, axes, rows = fit_patches(values.reshape(len(values), n_blocks, -1), people)
    distilled, unseen = distil(rows, people, count)
    rotation, population = fit_population(unseen, people)
    whole = axes @ (distilled @ rotation).reshape(n_blocks, _PATCH_AXES, count)
    save("descriptor-1", {"mean": means.ravel()} | in_8_bits("map", whole.reshape(-1, count), 0))
    save("descriptor-strangers-1", population._asdict())


def main():
    people = portraits()
    train_embedding(people)
    train_descriptor_check(people)


if __name__ == "__main__":
    main()
