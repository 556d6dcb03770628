"""What a model says about a photo: for each face, a name or "unknown"."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline

from eigenlens._errors import InputError
from eigenlens._files import PathLike
from eigenlens._parallel import count_jobs, map_parallel, spans
from eigenlens._progress import progress
from eigenlens._settings import check_whole
from eigenlens._types import Array
from eigenlens.faces._crop import Box, Face, FaceCrop
from eigenlens.faces._quality import fault_of
from eigenlens.io._dataset import text_array
from eigenlens.io._find import find_images
from eigenlens.io._runner import active_runner
from eigenlens.model.streams._files import Files, decoding_size
from eigenlens.model.streams._fit import is_active
from eigenlens.model.streams._reading import intake_steps
from eigenlens.model.streams._stream import apply_all
from eigenlens.ops._arrays import as_image
from eigenlens.steps.classify._base import Classifier, Gallery
from eigenlens.steps.preprocess._resize import Resize


class Candidate(NamedTuple):
    label: Any
    score: float  # higher is better; the classifier's `score_kind` says what it is
    photo: str | None = None  # the closest training photo of this label


@dataclass(frozen=True)
class Answer:
    """The answer for one face, or for one image.

    Attributes
    ----------
    label : str or None
        None for a stranger, for no face and for an error; ``reason`` then says which.
    candidates : list of (label, score, photo)
        Distinct labels, best first, each with its closest training photo if the model has any.
    box : (x, y, width, height) or None
        The face in the upright photo, if it was detected.
    reason : {"stranger", "no face", "too small", "blank", "noise", "error"} or None
    error, path : str or None
    crop : array or None
        The picture that was classified.

    Examples
    --------
    >>> import eigenlens as el
    >>> el.Answer(reason="no face").to_json()
    {'path': None, 'label': None, 'candidates': [], 'reason': 'no face'}
    """

    label: Any = None
    candidates: list[Candidate] = field(default_factory=list)
    box: Box | None = None
    reason: str | None = None
    error: str | None = None
    path: str | None = None
    crop: Array | None = field(default=None, repr=False, compare=False)

    def to_json(self) -> dict[str, Any]:
        """The object that ``predict --json`` prints."""
        candidates = [
            {k: v for k, v in c._asdict().items() if v is not None} for c in self.candidates
        ]
        optional = {"box": self.box and list(self.box), "reason": self.reason, "error": self.error}
        always = {"path": self.path, "label": self.label, "candidates": candidates}
        return always | {key: value for key, value in optional.items() if value}


def classifier_of(model: Any) -> Classifier:
    if not (isinstance(model, Pipeline) and isinstance(model.steps[-1][1], Classifier)):
        raise InputError(
            "Expected a model that ends in one of eigenlens's classifiers, as recipes do."
        )
    classifier: Classifier = model.steps[-1][1]
    return classifier


def describe_crops(model: Pipeline, crops: Sequence[Array]) -> Any:
    """Run the steps between the intake and the classifier."""
    steps = model.steps[len(intake_steps(model)) : -1]
    return apply_all([step.transform for _, step in steps if is_active(step)], list(crops))


def _resized(model: Pipeline, image: Array) -> Array:
    for step in intake_steps(model):
        image = step.resize_image(image) if isinstance(step, Resize) else image
    return image


def _best_crop(model: Pipeline, face: Face, search: bool) -> Array:
    """The framing that best matches some enrolled photo, by a step each way on each axis."""
    if not (search and face.recut):
        return _resized(model, face.crop)
    place = np.zeros(3)
    for step in np.diag([0.06, 0.06, 0.08]):
        places = place + np.outer([0, -1, 1], step)
        crops = [_resized(model, face.recut(*candidate)) for candidate in places]
        best = int(classifier_of(model).raw_scores(describe_crops(model, crops)).max(1).argmax())
        place = places[best]
    return crops[best]


def find_subjects(
    model: Pipeline, image: Array, main_only: bool = False
) -> list[tuple[Face, str | None]]:
    """What is to be classified, after the intake steps, each with any reason not to name it.

    ``main_only`` is for enrolling, where the crop must not depend on who else is enrolled.
    """
    faces, intake = [Face(image)], intake_steps(model)
    if intake and isinstance(intake[0], FaceCrop):
        faces = intake[0].find(image, main_only=main_only)
    careful = classifier_of(model).knows_strangers
    faults = [fault_of(face.crop) if careful else None for face in faces]
    search = not main_only and isinstance(classifier_of(model), Gallery)
    faces = [face._replace(crop=_best_crop(model, face, search), recut=None) for face in faces]
    return list(zip(faces, faults, strict=True))


def _classify(
    model: Pipeline, subjects: Sequence[tuple[Face, str | None]], top: int
) -> list[Answer]:
    if not subjects:
        return []
    classifier = classifier_of(model)
    features = describe_crops(model, [face.crop for face, _ in subjects])
    scores = classifier.class_scores(features)
    ranking = np.argsort(-scores, 1, kind="stable")[:, :top]
    named = classifier.accepts(features, scores)
    photos = (
        classifier.closest_photos(features, ranking) if isinstance(classifier, Gallery) else None
    )
    answers = []
    for row, (face, fault) in enumerate(subjects):
        labels, values = (
            classifier.classes_[ranking[row]].tolist(),
            scores[row, ranking[row]].tolist(),
        )
        sources = photos[row] if photos else [""] * len(labels)
        candidates = list(map(Candidate, labels, values, (source or None for source in sources)))
        reason = fault or (None if named[row] else "stranger")
        answers.append(
            Answer(None if reason else labels[0], candidates, face.box, reason, crop=face.crop)
        )
    return answers


def identify(model: Pipeline, image: Any, *, top: int = 1) -> list[Answer]:
    """Answer for each face in a grey image, the main face first.

    Unlike ``model.predict``, which always gives the best label for the main face, this answers
    None for strangers. A model that does not look for faces gives one answer.

    Parameters
    ----------
    model : Pipeline
    image : array, shape (height, width)
    top : int, default 1
        How many candidates to list.

    Returns
    -------
    list of Answer
        Never empty: a photo without a face gives one answer that says so.

    Examples
    --------
    >>> import eigenlens as el
    >>> model = el.train(sample_folder / "train", "texture")
    >>> el.identify(model, el.read_image(sample_folder / "test/brick/0.png"))[0].label
    'brick'
    """
    check_whole("top", top, 1)
    return _classify(model, find_subjects(model, as_image(image)), top) or [
        Answer(reason="no face")
    ]


def warm_up(model: Pipeline) -> None:
    """Load or compile every kernel that an answer needs, so that the first one is quick."""
    image = np.random.default_rng(0).integers(0, 256, (160, 160), np.uint8)
    identify(model, image)
    _classify(model, [(Face(_resized(model, image)), None)], 1)


def _read_subjects(model: Pipeline, files: Files, path: str) -> Any:
    try:
        image = files.decode(path, decoding_size(model.steps[0][1]))
    except InputError as error:
        return Answer(reason="error", error=str(error))
    return find_subjects(model, image) or Answer(reason="no face")


def _answer_files(shared: tuple[Pipeline, int], files: Files) -> list[Answer]:
    model, top = shared
    paths = files.paths.tolist()
    found = map_parallel(partial(_read_subjects, model, files), paths)
    answers = iter(_classify(model, [s for f in found if isinstance(f, list) for s in f], top))
    return [
        replace(answer, path=path, crop=None)
        for path, subjects in zip(paths, found, strict=True)
        for answer in (
            [subjects] if isinstance(subjects, Answer) else [next(answers) for _ in subjects]
        )
    ]


def predict_files(model: Pipeline, inputs: Iterable[PathLike], *, top: int = 1) -> Iterator[Answer]:
    """`identify` for image files and folders, in batches. A bad file gives an error answer.

    Examples
    --------
    >>> import eigenlens as el
    >>> model = el.train(sample_folder / "train", "texture")
    >>> {answer.label for answer in el.predict_files(model, [sample_folder / "test/grass"])}
    {'grass'}
    """
    check_whole("top", top, 1)
    classifier_of(model)
    files, runner = Files(text_array(find_images(inputs))), active_runner.get()
    runner.check_paths(files.paths.tolist())
    shrunk = any(isinstance(step, Resize) for step in intake_steps(model))
    parts = spans(len(files), (32 if shrunk else 4) * count_jobs())
    batches = runner.run(_answer_files, (model, top), [files[part] for part in parts])
    for part, answers in zip(parts, batches, strict=True):
        progress("Predicting", part.stop, len(files))
        yield from answers
