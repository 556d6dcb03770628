"""Groups the faces in a pile of photos by person."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from eigenlens._errors import InputError
from eigenlens._files import PathLike
from eigenlens._types import Array
from eigenlens.faces._likeness import pair_terms, pair_threshold
from eigenlens.faces._region import Box
from eigenlens.model._model import Model
from eigenlens.ops.linalg._linkage import average_linkage
from eigenlens.tasks._pile import describe_pile, face_describer

# The more faces, the more pairs of strangers look alike by chance. But a large pile is mostly of
# the same people again, so the share that may pass stops falling.
_CHANCE_MATCHES, _RATES = 2.0, (2e-4, 2e-3)


@dataclass(frozen=True)
class SortedFace:
    """A face that `sort_faces` found, or a photo that has none.

    Attributes
    ----------
    path : str
    box : (x, y, width, height) or None
    group : str or None
        A name that the model knows, or "person-1" and so on, the largest group first. None for a
        face that is alone.
    reason : {"no face", "error"} or None
    error : str or None
    embedding : array or None
    min_face : int or None
        As it was given.

    Examples
    --------
    >>> import eigenlens as el
    >>> el.SortedFace("wall.jpg", reason="no face").to_json()
    {'path': 'wall.jpg', 'group': None, 'reason': 'no face'}
    """

    path: str
    box: Box | None = None
    group: str | None = None
    reason: str | None = None
    error: str | None = None
    embedding: Array | None = field(default=None, repr=False, compare=False)
    min_face: int | None = field(default=None, repr=False)

    def to_json(self) -> dict[str, Any]:
        """The object that ``sort --json`` prints."""
        box = {"box": list(self.box)} if self.box else {}
        failure = {key: text for key in ("reason", "error") if (text := getattr(self, key))}
        return {"path": self.path} | box | {"group": self.group} | failure


def group_embeddings(embeddings: Array) -> Array:
    """A group's number for each face."""
    rate = np.clip(_CHANCE_MATCHES / len(embeddings), *_RATES)
    return average_linkage(*pair_terms(embeddings), pair_threshold(rate))


def _group_names(embeddings: list[Any], taken: set[str]) -> list[str | None]:
    groups = group_embeddings(np.array(embeddings)) if embeddings else np.empty(0, int)
    sizes = np.bincount(groups)
    free = (name for number in count(1) if (name := f"person-{number}") not in taken)
    names = {group: next(free) for group in np.argsort(-sizes, kind="stable") if sizes[group] > 1}
    return [names.get(group) for group in groups]


def sort_faces(
    inputs: PathLike | Iterable[PathLike],
    model: Pipeline | None = None,
    *,
    min_face: int | None = None,
) -> list[SortedFace]:
    """Group every face in image files and folders by person. Nothing is written.

    Parameters
    ----------
    inputs : path or list of paths
    model : Pipeline, optional
        Of the recipe "faces". The faces that it names get those names, and the rest are grouped.
    min_face : int, optional
        As for `find_faces`.

    Returns
    -------
    list of SortedFace
        In the order of the files, and within one as `find_faces` gives them.

    Examples
    --------
    >>> import eigenlens as el
    >>> {face.reason for face in el.sort_faces(sample_folder / "test/brick")}
    {'no face'}
    """
    namer = None if model is None else Model.of(model)
    if namer and not namer.knows_strangers:
        raise InputError(
            f"A model of the recipe {namer.name} would give every stranger a name. "
            "Sort with a model of the recipe faces, or with none."
        )
    pile = list(describe_pile(inputs, face_describer(min_face), namer))
    known = {str(label).casefold() for label in namer.head.classes_} if namer else set()
    unnamed = [seen.row for seen in pile if seen.row is not None and seen.label is None]
    names, faces = iter(_group_names(unnamed, known)), []
    for path, region, row, label in pile:
        if row is None:
            faces.append(SortedFace(path, reason=region.fault, error=region.remark))
        else:
            group = next(names) if label is None else str(label)
            faces.append(SortedFace(path, region.box, group, embedding=row, min_face=min_face))
    return faces
