"""Gives a label of a model another name, or merges two."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from eigenlens._messages import InputError, counted, distinct_names, note, option
from eigenlens.model._model import Model
from eigenlens.model._structure import own_steps
from eigenlens.tasks._names import editable_gallery, known_label, label_to_give, note_alike_name


class WouldMergeError(InputError):
    def __init__(self, question: str) -> None:
        super().__init__(f"{question} Nothing was renamed. {option('merge', True)} says yes.")
        self.question = question


def rename(model: Pipeline, old: Any, new: Any, *, merge: bool = False) -> int:
    """Give a label another name, in place. Its photos are not needed.

    Parameters
    ----------
    model : Pipeline
        Of an identification recipe, as for `add`.
    old, new : str
    merge : bool, default False
        If the model has the new name already, make the two one label. That cannot be undone, so
        by default it is an `InputError`.

    Returns
    -------
    int
        The number of photos that the old name had.

    Examples
    --------
    >>> import eigenlens as el
    >>> model = el.train(sample_folder / "train", "lbph")
    >>> el.rename(model, "brick", "wall"), model.classes_.tolist()
    (8, ['grass', 'gravel', 'wall'])
    """
    gallery = editable_gallery(model := Model.of(model))
    new = label_to_give(new, gallery, old := known_label(old, gallery))
    moving, theirs = np.flatnonzero(gallery.rows_of(old)), gallery.sources_of(new)
    if old == new:
        return len(moving)
    if theirs and not merge:
        counts = (counted(len(own), "photo") for own in (moving, theirs))
        raise WouldMergeError(
            f"The model has {new} already. Merge {old} ({next(counts)}) into {new} "
            f"({next(counts)})? This cannot be undone."
        )
    note_alike_name(new, [label for label in gallery.classes_.tolist() if label != old])
    names = distinct_names([gallery.sources_[row] for row in moving], theirs)
    if repeats := gallery.relabel(moving, new, names):
        note(f"Passed over {counted(repeats, 'photo')} that {new} already has.")
    for _, step in own_steps(model):  # LDA lists the labels that it was fitted on
        known = getattr(step, "classes_", np.empty(0)).tolist()
        if old in known and new not in known:
            step.classes_ = np.array([new if label == old else label for label in known])
    return len(moving)
