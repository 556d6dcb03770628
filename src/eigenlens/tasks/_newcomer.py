"""Which face of each photo `add` enrols."""

import numpy as np

from eigenlens._errors import InputError
from eigenlens._progress import counted, note
from eigenlens._settings import check_whole
from eigenlens.faces._region import Region
from eigenlens.io._pictures import Pictures
from eigenlens.model._answer import Answer
from eigenlens.model._intake import crops_in
from eigenlens.model._model import Model
from eigenlens.model._subjects import find_subjects, numbered_faces, read_subjects
from eigenlens.tasks._doubts import LIKELY, copies_elsewhere


def _most_like(label: object, answers: list[Answer]) -> int | None:
    """The face that is most like the label's enrolled photos, if any is like them at all."""
    scores = {
        index: best.score
        for index, answer in enumerate(answers)
        if (best := answer.candidates[0]).label == label
        and (answer.threshold is None or best.score >= LIKELY * answer.threshold)
    }
    return max(scores, key=scores.__getitem__, default=None)


def _refuse_to_guess(model: Model, label: object, name: str, faces: list[Region]) -> None:
    """The label may correct the name of an enrolled face, or mean someone else in the photo."""
    assert model.gallery
    features = model.describe(crops_in(faces))
    if len(held := np.flatnonzero(copies_elsewhere(model.gallery, label, features).any(1))):
        raise InputError(
            f"{name}: has {len(faces)} faces, and another label has face {held[0] + 1}. "
            f"Choose the face of {label} with --face."
        )


def _by_likeness(
    model: Model, label: object, pictures: Pictures, regions: list[Region], move: bool
) -> dict[int, int]:
    intake, labels = model.intake(), np.full(len(pictures), label, object)
    is_known = label in model.head.classes_.tolist()
    numbered = numbered_faces(pictures, regions)
    subjects = numbered if is_known else find_subjects(intake, pictures, labels, regions)
    for index in (i for i, r in enumerate(regions) if r.n_faces > 1 and i not in numbered):
        answers = model.answer([faces := intake.regions(pictures.see(index))], 1)
        face = _most_like(label, answers) if is_known else None
        if move and (face is None or not model.knows_strangers):  # then any bystander may match
            _refuse_to_guess(model, label, pictures.names[index], faces)
        if face is not None:
            subjects[index] = face
        elif (taken := answers[subjects.get(index, 0)].label) is not None:
            free = [face for face, answer in enumerate(answers) if answer.label is None]
            if free:
                subjects[index] = free[0]
                note(
                    f"{pictures.names[index]}: passed over {taken}, and took face {free[0] + 1}. "
                    "--face chooses."
                )
    return subjects


def faces_to_enrol(
    model: Model, label: object, pictures: Pictures, face: int | None, move: bool
) -> list[Region]:
    regions = (intake := model.intake()).main_regions(pictures)
    if face is None:
        subjects = _by_likeness(model, label, pictures, regions, move)
    else:
        check_whole("face", face, 1)
        for name, region in zip(pictures.names, regions, strict=True):
            if region.crop is not None and face > (count := max(region.n_faces, 1)):
                raise InputError(f"{name}: has {counted(count, 'face')}, so it has no face {face}.")
        subjects = {i: face - 1 for i, region in enumerate(regions) if region.n_faces}
    read_subjects(intake, pictures, regions, subjects)
    return regions
