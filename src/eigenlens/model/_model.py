"""The route: a finder turns a picture into regions, steps describe them, and a head answers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if

from eigenlens._answer import Answer
from eigenlens._machine import count_jobs, map_parallel
from eigenlens._messages import InputError, SettingError
from eigenlens._types import Array
from eigenlens.io._pictures import Pictures, holds_pictures, listed
from eigenlens.io._read import decode_picture
from eigenlens.model._finder import Finder
from eigenlens.model._fit import fit_steps, params_by_step, read_all
from eigenlens.model._intake import (
    SMALLEST_SIDE,
    Intake,
    Region,
    apply_steps,
    caching_searches,
    crops_in,
    report,
)
from eigenlens.model._mapper import Mapper
from eigenlens.model._stream import Stream
from eigenlens.model._structure import Steps, chain, is_image_step, learns, own_steps, uses_colour
from eigenlens.ops._arrays import as_images, has_bands, stacked
from eigenlens.ops.pixels._picture import Picture
from eigenlens.steps._base import ImageStep, PictureStep
from eigenlens.steps._preprocess import Resize
from eigenlens.steps._validation import check_labels
from eigenlens.steps.heads._base import Borrowed, Classifier
from eigenlens.steps.heads._calibrated import balanced_sample
from eigenlens.steps.heads._gallery import Gallery

_SAMPLE = 12
_SAMPLE_SIDE = 2048  # bounds the memory that a sample of large photos takes
_CROP_SIDE, _MOST_SHOWN = 256, 256  # of the sample for the describers
_NO_ANSWER = {"predict": None, "predict_proba": np.nan}


def _routed(name: str) -> Any:
    """A method of `Pipeline` for any kind of picture, each of which counts by its main region."""

    def method(self: Model, X: Any, *arguments: Any, **options: Any) -> Any:
        if not holds_pictures(X := listed(X)) or not self.chain:
            return getattr(Pipeline, name)(self, X, *arguments, **options)
        crops, found = self.main_crops(X, may_skip=name in _NO_ANSWER)
        if not found.all():
            shape = (len(found), len(self.classes_)) if name == "predict_proba" else len(found)
            answers = np.full(shape, _NO_ANSWER[name])
            if found.any():
                answers[found] = getattr(self.chain[-1][1], name)(self.describe(crops))
            return answers
        if name == "predict" and self.has_head and not (arguments or options):
            return self.chain[-1][1].predict(self.describe(crops))  # spares a pipeline's checks
        rest = self.chain[self.n_intake :]
        return getattr(Pipeline(rest), name)(crops, *arguments, **options) if rest else crops

    method.__name__, method.__doc__ = name, getattr(Pipeline, name).__doc__
    return available_if(lambda self: hasattr(self.steps[-1][1], name))(method)


class Model(Pipeline):
    """A scikit-learn pipeline that knows its recipe, and what each of its steps is for."""

    steps: Any
    smallest_side_: int | None = None  # that may be named, if the training pictures are all tiny
    usual_faults_: tuple[str, ...] = ()  # such as "blank", if that is how one of the labels looks
    n_train_: int | None = None  # a gallery counts its own, through edits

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
        self.facts: dict[str, str] = {}  # sentences to show, which no code reads

    @staticmethod
    def of(model: Any) -> Model:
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
    def finder(self) -> Finder | None:
        return next((step for _, step in self.chain if isinstance(step, Finder)), None)

    @property
    def n_intake(self) -> int:
        """How many of `chain` run on each picture alone: to the finder, and any resizing after."""
        steps, finder = [step for _, step in self.chain], self.finder
        count = steps.index(finder) + 1 if finder else 0
        return count + len(list(takewhile(lambda s: isinstance(s, PictureStep), steps[count:])))

    @property
    def describers(self) -> Steps:
        return self.chain[self.n_intake : -1 if self.has_head else None]

    @property
    def fixed_describers(self) -> Steps:
        """The leading describers that learn from no label, so their output serves every fit."""
        return list(takewhile(lambda link: is_image_step(link[1]), self.describers))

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
    def mapper(self) -> Mapper | None:
        return last if self.chain and isinstance(last := self.chain[-1][1], Mapper) else None

    @property
    def task(self) -> str | None:
        """That of a model which answers with maps."""
        return self.mapper and self.mapper.task

    @property
    def answers_unknown(self) -> bool:
        return self.has_head and self.head.answers_unknown

    @property
    def is_open_gallery(self) -> bool:
        """Whether it says who someone is, and so must not name a stranger."""
        return self.answers_unknown and bool(self.gallery)

    @property
    def has_small_crops(self) -> bool:
        resizes = any(isinstance(step, Resize) for _, step in self.chain[: self.n_intake])
        return (resizes and not self.mapper) or bool(self.finder and self.finder.has_small_crops)

    @property
    def batch_length(self) -> int:
        """How many pictures' crops to hold at once."""
        return (32 if self.has_small_crops else 4) * count_jobs()

    @property
    def crops_depend_on_head(self) -> bool:
        return bool(self.gallery and self.finder and self.finder.uses_scores)

    @property
    def learned_bases(self) -> list[str]:
        """The steps learned from the first training photos, and that edits leave alone."""
        head = self.head if self.has_head else None
        return [name for name, step in own_steps(self) if step.keeps and step is not head]

    def _intake_of(self, count: int, score: bool = False) -> Intake:
        """The first ``count`` steps as an intake. With ``score``, the head helps to frame crops."""
        steps, finder = tuple(step for _, step in self.chain[:count]), self.finder
        if finder not in steps or finder is None:
            return Intake(steps, colour=uses_colour(self.chain))
        before, after = steps[: steps.index(finder)], steps[steps.index(finder) + 1 :]
        scorer = partial(self._best_scores, after) if score else None
        find = partial(finder.regions, open_set=self.is_open_gallery, score=scorer)
        return Intake(before, find, after, uses_colour(self.chain))

    def _best_scores(self, steps: Sequence[Any], crops: list[Picture]) -> Array:
        features = self.describe([apply_steps(steps, crop).pixels for crop in crops])
        return np.asarray(self.head.raw_scores(features).max(1))

    def intake(self, *, answering: bool = False) -> Intake:
        """The steps that run on each picture alone.

        When ``answering``, a crop may be framed to suit the gallery. One that is learned never is.
        """
        intake = self._intake_of(self.n_intake, answering and self.crops_depend_on_head)
        intake = replace(intake, takes_regions=bool(self.finder and self.finder.takes_regions))
        if not self.answers_unknown:
            return intake
        intake = replace(intake, smallest_side=self.smallest_side_ or SMALLEST_SIDE)
        usual = self.usual_faults_ if answering else ()
        return replace(intake, may_be_grain=not self.gallery, usual_faults=usual)

    def describe(self, crops: Any) -> Any:
        """What the head is given."""
        samples: Any = stacked(crops)
        for _, step in self.describers:
            samples = step.transform(samples)
        return samples

    def answer(
        self, found: Sequence[Sequence[Region]], top: int = 1, *, with_features: bool = False
    ) -> list[Answer]:
        """For the regions of each picture, end to end. Without a head, each has its features."""
        regions = [region for own in found for region in own]
        if not (crops := crops_in(regions)):
            return [region.place(Answer()) for region in regions]
        features = self.describe(crops)
        if self.has_head:
            pictures = np.repeat(np.arange(len(found)), [len(crops_in(own)) for own in found])
            given = self.head.answer(features, top, pictures)
            answers = (
                replace(own, features=features[i]) if with_features else own
                for i, own in enumerate(given)
            )
        else:
            answers = (Answer(features=row) for row in features)
        return [region.place(next(answers) if region.picture else Answer()) for region in regions]

    def pictures_of(self, X: Any) -> Pictures:
        """An array with a few channels last is one picture, and not a stack of slivers."""
        if not holds_pictures(X):
            as_images(X)  # says what it is instead
        is_one = isinstance(self.chain[0][1], ImageStep | Mapper) and has_bands(
            getattr(X, "shape", ())
        )
        return Pictures.of([X] if is_one else X)

    def main_crops(self, X: Any, may_skip: bool = False) -> tuple[Any, Array]:
        """The crops, and which pictures have one. By default all do, as scikit-learn expects."""
        pictures, finder = self.pictures_of(X), self.finder
        intake = replace(self.intake(answering=True), smallest_side=None)
        if intake.takes_at_once(pictures):
            return intake.crops(pictures), np.ones(len(pictures), bool)
        regions = intake.main_regions(pictures)
        if error := next((region.error for region in regions if region.error), None):
            raise error
        missing = [index for index, region in enumerate(regions) if not region.picture]
        if finder and finder.required and may_skip:
            report(pictures.names[missing], [regions[index] for index in missing], False)
        elif finder:
            finder.note_used_whole(missing)
            for index in missing:
                regions[index] = Region(intake.whole(pictures.decode(index, intake.colour)))
        return stacked(crops_in(regions)), np.array([bool(region.picture) for region in regions])

    def sample(self, pictures: Pictures, intake: Intake, size: int) -> list[Picture]:
        if sample := intake.sample(pictures, size):
            return sample
        assert self.finder
        raise self.finder.none_found(pictures.names.tolist())

    def fit_sample(self, pictures: Pictures, labels: Array) -> None:
        """The first half of fitting: the leading image steps, on a sample and without labels."""
        self.smallest_side_, self.usual_faults_ = None, ()
        for _, step in own_steps(self):  # an earlier fit must not decide what the steps are shown
            step.forget_colour()
        if self.answers_unknown:
            sides = [min(p.size) for p in Intake(longest=1).sample(pictures, _SAMPLE)]
            if (typical := int(np.median(sides))) < SMALLEST_SIDE:  # as in some textbooks' sets
                self.smallest_side_ = max(2 * typical // 3, 1)
        for index, (_, step) in enumerate(self.chain[: self.n_intake]):
            if learns(step):
                # Shrinking would hide small regions from the finder.
                longest = None if step is self.finder else _SAMPLE_SIDE
                intake = replace(self._intake_of(index), longest=longest)
                sample = self.sample(pictures, intake, getattr(step, "sample_size", 32))
                step.fit(sample if isinstance(step, PictureStep) else [p.pixels for p in sample])
            if isinstance(step, Finder):
                step.check_fit(pictures.names.tolist(), self.is_open_gallery)
        if any(learns(step) for _, step in self.fixed_describers):
            intake = replace(self._intake_of(self.n_intake), longest=_CROP_SIDE)
            # Where every picture counts whole, a small label may be the only one in colour.
            shown = pictures if self.finder else pictures[balanced_sample(labels, _SAMPLE)]
            size = _SAMPLE if self.finder else min(len(shown), _MOST_SHOWN)
            crops = [crop.pixels for crop in self.sample(shown, intake, size)]
            fit_steps(self.fixed_describers, Stream(stacked(crops)), np.zeros(len(pictures)))

    def fit_rest(
        self, pictures: Pictures, labels: Array, skip_bad: bool, params: Any = None
    ) -> None:
        """The second half: every picture is read, and all later steps are fitted."""
        if self.mapper:
            if self.describers or self.finder:
                raise SettingError(f"Only steps that resize can come before that of {self.task!r}.")
            self.n_train_ = self.mapper.fit_pictures(self.intake(), pictures, labels, skip_bad)
            return
        every = np.arange(len(pictures))
        reading = read_all(self, pictures, labels, skip_bad, self.chain, len(pictures), every)
        reading.fit(self.chain, every, params)
        self.n_train_ = None if self.gallery else len(reading.usable(every))

    @caching_searches
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """As `Pipeline.fit`, and just as `train` fits: faulty pictures are left out with a note."""
        self.facts = {}
        if not (holds_pictures(X := listed(X)) and self.has_head):
            return super().fit(self._decoded(X), y, **params)  # type: ignore[no-any-return]
        check = self.mapper.check_targets if self.mapper else check_labels
        labels = check(y, len(pictures := self.pictures_of(X)))
        routed = params_by_step(self, params, self.chain[self.n_intake :])
        self.fit_sample(pictures, labels)
        self.fit_rest(pictures, labels, False, routed)
        return self

    @available_if(lambda self: hasattr(self.steps[-1][1], "transform"))  # type: ignore[untyped-decorator]
    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Any:
        """As `Pipeline.fit_transform`, for any kind of picture."""
        return super().fit_transform(self._decoded(X), y, **params)

    @available_if(lambda self: hasattr(self.steps[-1][1], "fit_predict"))  # type: ignore[untyped-decorator]
    def fit_predict(self, X: Any, y: Any = None, **params: Any) -> Any:
        """As `Pipeline.fit_predict`, for any kind of picture."""
        return super().fit_predict(self._decoded(X), y, **params)

    def _decoded(self, X: Any) -> Any:
        if not holds_pictures(X := listed(X)) or getattr(X, "ndim", 0) == 3:
            return X
        decode = partial(decode_picture, colour=uses_colour(self.chain))
        return stacked([picture.pixels for picture in map_parallel(decode, list(X))])

    predict, score = _routed("predict"), _routed("score")
    decision_function, predict_proba = _routed("decision_function"), _routed("predict_proba")
    predict_log_proba, transform = _routed("predict_log_proba"), _routed("transform")
