"""The route: an intake finds regions, the steps after it describe them, and a head answers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if

from eigenlens._answer import Answer, Candidate
from eigenlens._machine import map_parallel
from eigenlens._messages import InputError, first_few, note
from eigenlens._types import Array
from eigenlens.faces._crop import FaceCrop
from eigenlens.faces._gallery import EmbeddingGallery
from eigenlens.faces._subjects import find_subjects, read_subjects
from eigenlens.io._pictures import Pictures, needs_decoding
from eigenlens.io._read import as_grey
from eigenlens.model._intake import (
    SMALLEST_SIDE,
    Intake,
    Region,
    crops_in,
    report,
    smallest_side_for,
)
from eigenlens.model._structure import Steps, chain, own_steps, without
from eigenlens.ops._arrays import has_bands, stacked
from eigenlens.steps._base import ImageStep, Step
from eigenlens.steps._preprocess import Resize
from eigenlens.steps._validation import check_labels
from eigenlens.steps.heads._base import Borrowed, Classifier, Gallery

_NO_ANSWER = {"predict": None, "predict_proba": np.nan}
_SAMPLE_SIDE = 2048  # bounds the memory that a sample of large photos takes
_LARGEST_PATTERN = 128  # pixels; a larger picture without a face is taken for a scene
_ALIGNED_FACE = 0.58  # the share of an aligned crop's width that is face alone
_MOST_GRIDS = 3000  # the time to learn them grows with the cube


def _for_faces_only(model: Any, name: str, X: Any) -> Array:
    pictures, intake = Pictures.of_samples(X), model.intake()
    regions = intake.main_regions(pictures)
    report(pictures.names, regions, skip_bad=False)
    shape = (len(regions), len(model.classes_)) if name == "predict_proba" else len(regions)
    answers = np.full(shape, _NO_ANSWER[name])
    if crops := crops_in(regions):
        answers[[r.crop is not None for r in regions]] = getattr(model.head, name)(
            model.describe(crops)
        )
    return answers


def routed(name: str) -> Any:
    """Pipeline's method for any kind of picture, framed as `Model.answer` would frame it."""

    def method(self: Any, X: Any, *arguments: Any, **options: Any) -> Any:
        if self.takes_images and isinstance(self.chain[0][1], ImageStep):
            X = [X] if has_bands(getattr(X, "shape", ())) else X
        if name in _NO_ANSWER and "without a face" in self.facts:
            return _for_faces_only(self, name, X)
        if not (self.tries_framings or (self.takes_images and needs_decoding(X))):
            return getattr(Pipeline, name)(self, X, *arguments, **options)
        intake = self.intake(answering=True)
        crops = stacked(intake.crops_or_whole(Pictures.of_samples(X)))
        rest = Pipeline(without(self, intake.steps).steps)
        return getattr(rest, name)(crops, *arguments, **options)

    method.__name__, method.__doc__ = name, getattr(Pipeline, name).__doc__
    return available_if(lambda self: hasattr(self.steps[-1][1], name))(method)


def require_usable(labels: Array, usable: Array) -> None:
    if not usable.any():
        raise InputError("None of the training images can be used.")
    if lost := sorted(set(labels) - set(labels[usable])):
        note(f"No usable image is left of: {first_few(lost)}")


class Model(Pipeline):
    """A scikit-learn pipeline that knows its recipe, and what each of its steps is for."""

    def __init__(
        self,
        steps: Any,
        *,
        recipe: str | None = None,
        transform_input: Any = None,
        memory: Any = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(steps, transform_input=transform_input, memory=memory, verbose=verbose)
        self.recipe = recipe
        self.facts: dict[str, str] = {}  # what training found, which a model file keeps

    @staticmethod
    def of(model: Any) -> "Model":
        """The model itself, or one that shares the steps of a user's own pipeline."""
        if not isinstance(model, Pipeline):
            raise InputError(f"Expected a model, as recipes give, got a {type(model).__name__}.")
        return model if isinstance(model, Model) else Model(model.steps)

    @property
    def about(self) -> dict[str, str]:
        return ({"recipe": self.recipe} if self.recipe else {}) | self.facts

    @property
    def name(self) -> str:
        return self.about.get("recipe") or "+".join(name for name, _ in self.steps)

    @property
    def chain(self) -> Steps:
        return chain("", self)

    @property
    def n_intake(self) -> int:
        """How many of `chain` run on each picture alone: up to detection, and resizing after it."""
        steps, cropper = [step for _, step in self.chain], self.cropper
        count = steps.index(cropper) + 1 if cropper else 0
        while count < len(steps) and isinstance(steps[count], Resize):
            count += 1
        return count

    @property
    def cropper(self) -> FaceCrop | None:
        return next((step for _, step in self.chain if isinstance(step, FaceCrop)), None)

    @property
    def takes_images(self) -> bool:
        return bool(self.chain) and isinstance(self.chain[0][1], Step)

    @property
    def resizes(self) -> bool:
        """Whether every crop comes out small."""
        if (cropper := self.cropper) and cropper.aligned and cropper.framing_ is not None:
            return True
        return any(isinstance(step, Resize) for _, step in self.chain[: self.n_intake])

    @property
    def describers(self) -> Steps:
        return self.chain[self.n_intake : -1 if self.has_head else None]

    @property
    def has_head(self) -> bool:
        last = self.chain[-1][1] if self.chain else None
        return isinstance(last, Classifier) or (hasattr(last, "predict") and is_classifier(last))

    @property
    def head(self) -> Classifier:
        if not self.has_head:
            raise InputError("Expected a model that ends in a classifier, as recipes do.")
        last = self.chain[-1][1]
        return last if isinstance(last, Classifier) else Borrowed(last)

    @property
    def gallery(self) -> Gallery | None:
        return head if self.has_head and isinstance(head := self.head, Gallery) else None

    @property
    def knows_strangers(self) -> bool:
        return self.has_head and self.head.knows_strangers

    @property
    def tries_framings(self) -> bool:
        """No one framing matches crops that were cut by other means, so a gallery tries several."""
        return bool(self.gallery and self.cropper and self.cropper.imitates_crops)

    @property
    def saw_no_faces(self) -> bool:
        """Whether pictures are used whole for that reason, and not because the user said so."""
        return self.cropper.saw_no_faces if self.cropper else "detection" in self.facts

    @property
    def names_people(self) -> bool:
        """Whether its labels are known to be people, and not traits or things."""
        of_faces = not self.cropper.saw_no_faces if self.cropper else self.knows_strangers
        return bool(self.gallery) and of_faces

    @property
    def learned_bases(self) -> list[str]:
        """The steps learned from the first training photos, and that edits leave alone."""
        head = self.head if self.has_head else None
        return [name for name, step in own_steps(self) if step.keeps and step is not head]

    def intake(self, *, answering: bool = False) -> Intake:
        """Only an answer may depend on who is enrolled: a crop that is learned must not."""
        smallest = int(self.facts.get("smallest side", SMALLEST_SIDE))
        patterns = self.knows_strangers and self.cropper and self.saw_no_faces
        return Intake(
            tuple(step for _, step in self.chain[: self.n_intake]),
            smallest if self.knows_strangers else None,
            self._best_scores if answering and self.tries_framings else None,
            2 * _LARGEST_PATTERN if patterns else None,
        )

    def _best_scores(self, crops: list[Array]) -> Array:
        return np.asarray(self.head.raw_scores(self.describe(crops)).max(1))

    def describe(self, crops: Sequence[Array]) -> Any:
        """What the head is given."""
        samples: Any = stacked(crops)
        for _, step in self.describers:
            samples = step.transform(samples)
        return samples

    def answer(self, found: Sequence[Sequence[Region]], top: int) -> list[Answer]:
        """For the regions of each picture, end to end."""
        regions, answers = [region for own in found for region in own], []
        crops = crops_in(regions)
        pictures = np.repeat(np.arange(len(found)), [len(crops_in(own)) for own in found])
        matches = iter(self.head.match(self.describe(crops), top, pictures) if crops else ())
        for region in regions:
            answer = Answer(
                box=region.box, reason=region.fault, crop=region.crop, landmarks=region.landmarks
            )
            if region.crop is None:
                answers.append(replace(answer, error=region.remark))
                continue
            labels, scores, photos, accepted, threshold = next(matches)
            reason = region.fault or (None if accepted else "stranger")
            label, candidates = (
                None if reason else labels[0],
                map(Candidate, labels, scores, photos),
            )
            answer = replace(answer, threshold=threshold)
            answers.append(replace(answer, label=label, candidates=list(candidates), reason=reason))
        return answers

    def fit_intake(self, pictures: Pictures) -> None:
        """Fit each step of the intake on a sample. No label has a say."""
        steps = self.intake().steps
        if self.knows_strangers and not steps:
            self._set_smallest_side(Intake(longest=_SAMPLE_SIDE).sample(pictures, 12))
        for index, step in enumerate(steps):
            size = getattr(step, "sample_size", Resize.sample_size)
            longest = None if step is self.cropper else _SAMPLE_SIDE  # shrinking would hide faces
            sample = Intake(steps[:index], longest=longest).sample(pictures, size)
            step.fit(sample)
            if self.knows_strangers and not index:
                self._set_smallest_side(sample)
        self._set_grid(len(pictures))
        off = self.cropper if self.saw_no_faces else None
        scenes = off and self.knows_strangers and max(off.crop_size_ or ()) > _LARGEST_PATTERN
        if scenes or (off and off.mixed_):
            raise InputError(
                f"Found too few faces in a sample of {first_few(pictures.names.tolist(), 3)}, and "
                "the background must not decide who someone is. --detect learns the faces there "
                "are, --min-face finds very small ones, and --no-detect learns the pictures whole."
            )

    def _set_smallest_side(self, sample: list[Array]) -> None:
        if side := smallest_side_for(sample):
            self.facts["smallest side"] = str(side)

    def _set_grid(self, n_pictures: int) -> None:
        """Crops may be in any light, since no detector had to find their faces."""
        if len(self.describers) == 1 and hasattr(step := self.describers[0][1], "grid_share_"):
            cropper, share = self.cropper, 1.0
            if cropper and cropper.framing_ is not None:
                share = 0.0 if cropper.detect_ else _ALIGNED_FACE if cropper.aligned else 1.0
            wanted = isinstance(self.chain[-1][1], EmbeddingGallery) and n_pictures <= _MOST_GRIDS
            step.grid_share_ = share * wanted

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """As `Pipeline.fit`. Pictures that `train` would leave out are left out, with a note."""
        self.facts = {}
        on_route = self.has_head and (self.n_intake or isinstance(self.chain[0][1], ImageStep))
        if not (on_route and (self.cropper or self.knows_strangers)):
            return super().fit(self._decoded(X), y, **params)  # type: ignore[no-any-return]
        pictures = Pictures.of_samples(X)
        labels = check_labels(y, len(pictures))
        self.fit_intake(pictures)
        regions = (intake := self.intake()).main_regions(pictures)
        if self.gallery:
            read_subjects(
                intake, pictures, regions, find_subjects(intake, pictures, labels, regions)
            )
        report(pictures.names, regions, skip_bad=False)
        require_usable(labels, usable := np.array([region.fault is None for region in regions]))
        for key, value in params.items():  # such as a weight or a source for each sample
            if np.shape(value)[:1] == usable.shape:
                params[key] = np.asarray(value)[usable]
        crops = crops_in([region for region in regions if region.fault is None])
        rest = Pipeline(without(self, intake.steps).steps, verbose=self.verbose)
        flat = len(self.chain) == len(self.steps)
        rest.set_params(memory=self.memory if flat else None).fit(
            stacked(crops), labels[usable], **params
        )
        if flat:  # with a cache, copies were fitted
            self.steps: Any = [*self.steps[: self.n_intake], *rest.steps[self.n_intake :]]
        return self

    @available_if(lambda self: hasattr(self.steps[-1][1], "transform"))  # type: ignore[untyped-decorator]
    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Any:
        """As `Pipeline.fit_transform`, for any kind of picture."""
        return super().fit_transform(self._decoded(X), y, **params)

    def _decoded(self, X: Any) -> Any:
        held = self.takes_images and needs_decoding(X)
        return stacked(map_parallel(as_grey, list(X))) if held else X

    predict, score = routed("predict"), routed("score")
    decision_function, predict_proba = routed("decision_function"), routed("predict_proba")
    transform = routed("transform")
