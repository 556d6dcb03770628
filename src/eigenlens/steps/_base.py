"""Base classes of the estimators."""

import math
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, clone

from eigenlens._device import may_use_gpu
from eigenlens._machine import map_parallel
from eigenlens._messages import InputError
from eigenlens._types import Array, Images
from eigenlens.ops._arrays import as_images, spread_sample, stacked
from eigenlens.ops.pixels._picture import Picture, as_pictures


def float_bytes(n_samples: int, example: Array) -> int:
    return n_samples * example.size * max(example.itemsize, 4)


class Step(BaseEstimator):
    """An estimator that a model file can hold.

    ``stored`` names each fitted attribute with its kind and its dimensions, as `store._fields`
    reads them. A letter is one length wherever it appears in a step.
    """

    stored: ClassVar[dict[str, str]] = {}
    learns: ClassVar[bool] = True
    """Whether `fit` looks at the data. If not, the step is never fitted, whatever it stores."""
    takes_rows: ClassVar[bool] = True
    """Whether it takes rows and images of any channels. If not, it takes only grey images."""
    keeps: ClassVar[str] = ""
    """What of the training images stays in the step, if more than their size and framing."""
    fixed_by_fit: ClassVar[tuple[str, ...]] = ()
    """The parameters that answers read, and that the fitted attributes hold only for."""
    sample_size = 32
    """How many samples of a stream to give an `ImageStep`'s fit, or `Mergeable.prepare`."""

    @property
    def shipped_weights(self) -> tuple[str, ...]:
        """The names of the package's weight files that this fitted step's answers depend on."""
        return ()

    @property
    def uses_colour(self) -> bool:
        """Whether colour can change its output. If not, pictures are decoded straight to grey."""
        shape = getattr(self, "image_shape_", None)
        return self.takes_rows and (shape is None or len(shape) == 3)

    def forget_colour(self) -> None:
        for name in ("colour_", "image_shape_"):
            self.__dict__.pop(name, None)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = self.learns
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = self.takes_rows, True
        distance = getattr(self, "metric", getattr(self, "kernel", None))
        tags.input_tags.positive_only = distance == "chi2"
        return tags

    def __sklearn_clone__(self) -> Any:
        twin = super().__sklearn_clone__()
        if not self.learns:  # what it stores came with it
            vars(twin).update({key: vars(self)[key] for key in self.stored if key in vars(self)})
        return twin

    def choose_sample(self, labels: Array) -> Array:
        """Which samples of a stream, `sample_size` at most, the step is shown first."""
        return spread_sample(len(labels), self.sample_size)

    def fit_bytes(self, n_samples: int, example: Array) -> float:
        """Roughly the memory that `fit` takes, its input included."""
        return 2 * float_bytes(n_samples, example)

    def least_output(self, n_samples: int, example: Array) -> Array:
        """The smallest that a sample can come out after `fit`, to check later steps' memory."""
        return np.zeros(1, np.float32)

    def check_settings(self) -> None:
        """Raise `SettingError` if a parameter makes no sense."""

    def restore(self) -> None:
        """Finish loading: check what ``stored`` cannot say, and rebuild what derives from it."""


class ImageStep(TransformerMixin, Step):
    """A transformer of single images. Most learn nothing, and none learns from labels."""

    learns = takes_rows = False

    def __init_subclass__(cls) -> None:
        """Only a step that names its columns can give a table."""
        has_columns = cls.get_feature_names_out is not ImageStep.get_feature_names_out
        super().__init_subclass__(auto_wrap_output_keys=("transform",) if has_columns else None)

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        """Our own code needs arrays, so scikit-learn's global choice of output must not apply."""
        step: Self = super().__new__(cls)
        return step.set_output(transform="default")

    def __init__(self) -> None:
        """A step without parameters refuses any, which `__new__` alone would not."""

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Images have no columns, so None. A pipeline asks each of its steps."""
        return None

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose the kind of table for rows, as in scikit-learn. Images stay arrays."""
        if hasattr(super(), "set_output"):
            super().set_output(transform=transform)
        return self

    def fit(self, X: Images, y: Any = None) -> Self:
        """Check the settings. There is nothing to learn."""
        self.check_settings()
        return self

    def fit_sample(self, sample: Any, n_images: int) -> None:
        """`fit` for a set of ``n_images``, of which only a sample has been read."""
        self.fit(sample)

    @may_use_gpu
    def transform(self, X: Images) -> Any:
        """Apply the step to a stack ``(n_images, height, width)`` or a list of grey images."""
        self.check_settings()
        return self._apply(as_images(X, keep_on_gpu=hasattr(self, "device")))

    def least_output(self, n_samples: int, example: Array) -> Array:
        try:
            fitted = clone(self).fit([example]) if self.learns else self
            return np.asarray(fitted.transform([example])).squeeze(0)
        except InputError:  # the example is itself only a least size
            return super().least_output(n_samples, example)

    def _apply(self, images: Images) -> Any:
        raise NotImplementedError


class PictureStep(ImageStep):
    """A step that a model runs on each picture as soon as it is decoded, in grey or in colour."""

    def apply(self, picture: Picture) -> Picture:
        raise NotImplementedError

    def transform(self, X: Any) -> Any:
        """Apply the step to a stack or a list of images, with or without channels."""
        self.check_settings()
        return stacked([picture.pixels for picture in map_parallel(self.apply, as_pictures(X))])


class Mergeable(Step):
    """A step that can be fitted batch by batch: `prepare`, add up `summarise`, then `solve`."""

    def summary_bytes(self, n_samples: int, shape: tuple[int, ...]) -> float:
        """The size of a summary: by default, a float32 scatter matrix of the flattened samples."""
        return 4 * math.prod(shape) ** 2

    def prepare(self, X: Any, y: Any, classes: Array | None) -> None:
        """Note shapes and classes, and learn what must be fixed first, from a sample.

        ``classes`` has every class: for a stream, it is the labels of all its samples.
        """
        raise NotImplementedError

    def summarise(self, X: Any, y: Any) -> Any:
        """Statistics of one batch. Those of two batches merge with ``+``."""
        raise NotImplementedError

    def solve(self, summary: Any) -> None:
        """Set the fitted attributes from the statistics of all batches."""
        raise NotImplementedError


class Incremental(Mergeable):
    """A mergeable step whose result does not depend on how the batches were cut."""

    _summary: Any = None

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None) -> Self:
        """Learn from one more batch. The result equals `fit` on all batches so far.

        Every call solves again, so batches should be large. A step that learns from labels needs
        ``classes`` on the first call, unless that batch holds them all.
        """
        if self._summary is not None:
            self._summary += self.summarise(X, y)
        elif hasattr(self, "n_features_in_"):
            self.summarise(X, y)  # a batch of the wrong shape is the likelier mistake
            raise InputError(
                "partial_fit cannot continue a step that was trained by fit or loaded from a "
                "file, since neither keeps the statistics. Start from a clone."
            )
        else:
            self.prepare(X, y, classes)
            self._summary = self.summarise(X, y)
        self.solve(self._summary)
        return self

    def _forget_batches(self) -> None:
        self.__dict__.pop("_summary", None)
