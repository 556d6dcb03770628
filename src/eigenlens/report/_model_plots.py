"""Figures of what a model learned and how it sees."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.pipeline import Pipeline

from eigenlens._types import Array, Images
from eigenlens.model._model import Model
from eigenlens.model._structure import own_steps
from eigenlens.ops._arrays import as_images
from eigenlens.ops.pixels._resize import fit_within, resize
from eigenlens.report._canvas import ACCENT, CONTRAST, chart, picture_grid, plain
from eigenlens.report._outcome_plots import NotApplicableError
from eigenlens.steps.subspace._kernel_pca import KernelPCA
from eigenlens.steps.subspace._lda import LDA
from eigenlens.steps.subspace._pca import PCA
from eigenlens.steps.subspace._twodpca import TwoDPCA
from eigenlens.tasks._evidence import evidence_colours, evidence_map


def components(model: Any, count: int = 7) -> Figure:
    """The mean image, and the leading eigenfaces, Fisherfaces or 2DPCA parts of the mean.

    Examples
    --------
    >>> from eigenlens import plots
    >>> plots.components(sample_result.model).axes[0].get_title()
    'Mean'
    """
    for _, step in own_steps(model, PCA | LDA | TwoDPCA):
        if step.image_shape_:
            mean, axes = step.mean_.reshape(step.image_shape_), step.components_[:count]
            is_2d = isinstance(step, TwoDPCA)
            shown = [np.outer(mean @ a, a) if is_2d else a.reshape(mean.shape) for a in axes]
            noun = "Axis" if is_2d else "Component"
            return picture_grid(
                [("Mean", mean), *((f"{noun} {i}", a) for i, a in enumerate(shown, 1))]
            )[0]
    raise NotApplicableError("This model has no projection of pixels.")


def variance(model: Any) -> Figure:
    """The share of the variance that the first components hold, for each projection.

    Examples
    --------
    >>> from eigenlens import plots
    >>> len(plots.variance(sample_result.model).axes[0].lines)
    1
    """
    if not (steps := own_steps(model, PCA | TwoDPCA | KernelPCA | LDA)):
        raise NotApplicableError("This model has no projection.")
    figure, axes = chart("Components", "Share of the variance")
    axes.set_prop_cycle(color=[ACCENT, CONTRAST])
    for name, step in steps:
        shares = np.cumsum([0, *step.explained_variance_ratio_])
        axes.plot(shares, label=f"{plain(name)}: {len(shares) - 1:,} keep {shares[-1]:.0%}")
    axes.set(xlim=(0, None), ylim=(0, 1.02))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=False, loc="lower right")
    return figure


def reconstructions(training: Images, image: Array) -> Figure:
    """An image rebuilt from more and more components of PCA and of 2DPCA, fitted on ``training``.

    Examples
    --------
    >>> import numpy as np
    >>> from eigenlens import plots
    >>> images = np.random.default_rng(0).random((20, 16, 16))
    >>> len(plots.reconstructions(images[1:], images[0]).axes)
    8
    """
    stack, pictures = np.asarray(as_images(training)), []
    for name, kind, most in (
        ("PCA", PCA, min(len(stack) - 1, image.size)),
        ("2DPCA", TwoDPCA, image.shape[1] // 3),
    ):
        pictures.append(("Original", image))
        for count in np.ceil(max(most, 1) * np.array([0.05, 0.25, 1])).astype(int).tolist():
            step = kind(count).fit(stack)
            pictures.append(
                (f"{name}, {count}", step.inverse_transform(step.transform(image[None]))[0])
            )
    return picture_grid(pictures)[0]


def codes(model: Pipeline, crop: Array) -> Figure:
    """The code images that a model's descriptor counts, for a picture that it classified.

    Examples
    --------
    >>> import numpy as np, eigenlens as el
    >>> len(el.plots.codes(el.recipe("lbph"), np.eye(32)).axes)
    2
    """
    for _, step in own_steps(model):
        if hasattr(step, "code_images"):
            image = resize(crop, fit_within(crop.shape, 512))
            return picture_grid([("Input", image), *step.code_images(image)][:8])[0]
    raise NotApplicableError("This model counts no local patterns.")


def evidence(model: Pipeline, crops: Sequence[Array]) -> Figure:
    """Pictures beside their `evidence_map`: red speaks for the answer, blue for the runner-up.

    Examples
    --------
    >>> import eigenlens as el
    >>> model = el.train(sample_folder / "train", "lbph")
    >>> answer, = el.identify(model, el.read_image(sample_folder / "test/grass/0.png"))
    >>> len(el.plots.evidence(model, [answer.crop]).axes)
    2
    """
    if not len(crops):
        raise NotApplicableError("There are no pictures to explain.")
    model = Model.of(model)
    guesses = model.head.predict(model.describe(crops))
    pairs = zip(guesses, crops, strict=True)
    pictures = [(text, crop) for guess, crop in pairs for text in (plain(guess), "Evidence")]
    figure, panels = picture_grid(pictures)
    for panel, crop in zip(panels[1::2], crops, strict=True):
        panel.imshow(evidence_colours(evidence_map(model, crop)))
    return figure
