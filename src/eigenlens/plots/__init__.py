"""The report's figures. Each function returns a Matplotlib figure, which a notebook shows."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.pipeline import Pipeline

from eigenlens._files import Shortened, place_of
from eigenlens._settings import is_number, is_whole
from eigenlens._types import Array, Images
from eigenlens.evaluation import _tables as tables
from eigenlens.evaluation._components import accuracies_by_components, component_counts
from eigenlens.evaluation._result import Evaluation
from eigenlens.io._find import natural_order
from eigenlens.io._pictures import Pictures
from eigenlens.model._model import Model
from eigenlens.model._structure import own_steps
from eigenlens.ops._arrays import as_images, spread_sample
from eigenlens.ops.pixels._picture import luma
from eigenlens.ops.pixels._resize import fit_within, resize
from eigenlens.plots._canvas import (
    ACCENT,
    CONTRAST,
    WIDTH,
    Canvas,
    NotApplicableError,
    chart,
    picture_grid,
    plain,
)
from eigenlens.plots._maps import defect_maps, defect_scores, overlays
from eigenlens.steps.subspace._kernel_pca import KernelPCA
from eigenlens.steps.subspace._lda import LDA
from eigenlens.steps.subspace._pca import PCA
from eigenlens.steps.subspace._twodpca import TwoDPCA
from eigenlens.tasks._evidence import evidence_colours, evidence_map

__all__ = [
    "accuracy_by_components",
    "codes",
    "components",
    "confusion",
    "defect_maps",
    "defect_scores",
    "evidence",
    "mistakes",
    "overlays",
    "reconstructions",
    "sweep",
    "trade_off",
    "unnamed",
    "variance",
]
_MOST_LABELS, _MOST_COLUMNS = 16, 20


def crops_of(result: Evaluation, images: Array, *, tested: bool = True) -> list[Array]:
    intake = result.model.intake(answering=tested)
    return list(intake.crops(Pictures.of_dataset(result.data.take(images))))


def held_out(result: Evaluation, most: int) -> Array:
    """Up to ``most`` test images that the result's model was not fitted on."""
    has_face = [guess is not None for guess in result.trials["guess"]]
    images = np.setdiff1d(result.trials["image"][has_face], result.trained)
    return np.asarray(images[spread_sample(len(images), most)])


def fitted_on(result: Evaluation, most: int) -> Array:
    return np.asarray(result.trained[spread_sample(len(result.trained), most)])


def _shown_labels(pairs: Counter[Any], totals: Counter[str]) -> tuple[list[str], list[str], str]:
    """The rows, the columns and a title. Columns add what the rows were most often taken for."""
    rows, title = sorted(totals, key=natural_order), ""
    if len(rows) > _MOST_LABELS:
        missed = [label for label in rows if pairs[label, label] < totals[label]]
        missed.sort(key=lambda label: (pairs[label, label] / totals[label], -totals[label]))
        rows = sorted((missed or rows)[:_MOST_LABELS], key=natural_order)
        which = "The {} most confused" if missed else "None is confused: the first {}"
        title = f"{which.format(len(rows))} of {len(totals):,} labels"
    guesses = (guess for (truth, guess), _ in pairs.most_common() if truth in rows and guess)
    return rows, list(dict.fromkeys([*rows, *guesses]))[:_MOST_COLUMNS], title


def confusion(result: Evaluation) -> Figure:
    """The confusion matrix. Of more than 16 labels, it shows those most often missed.

    Examples
    --------
    >>> from eigenlens import plots
    >>> plots.confusion(sample_result).axes[0].get_ylabel()
    'True label'
    """
    truth = list(map(str, result.truth))
    answers = [None if guess is None else str(guess) for guess in result.trials["guess"]]
    pairs, totals = Counter(zip(truth, answers, strict=True)), Counter(truth)
    labels, guesses, title = _shown_labels(pairs, totals)
    counts = np.array([[pairs[label, guess] for guess in guesses] for label in labels])
    across, no_face = [plain(guess) for guess in guesses], [pairs[label, None] for label in labels]
    others = np.array([totals[label] for label in labels]) - counts.sum(1) - no_face
    for name, column in ("(others)", others), (tables.NO_FACE, no_face):
        if any(column):
            counts, across = np.column_stack([counts, column]), [*across, name]
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    figure = Canvas((WIDTH, min(WIDTH, 2.3 + 0.3 * len(labels))), layout="constrained")
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    axes.set_yticks(range(len(labels)), [plain(label) for label in labels], fontsize=9)
    slant, end = (45, "right") if len(across) > 3 else (0, "center")
    ticks = range(len(across))
    axes.set_xticks(ticks, across, fontsize=9, rotation=slant, ha=end, rotation_mode="anchor")
    axes.set(xlabel="Taken for", ylabel="True label")
    axes.set_title(title, fontsize=10)
    for row, place in zip(*np.nonzero(counts), strict=True):
        ink = "white" if shares[row, place] > 0.55 else "black"
        text = f"{counts[row, place]:,}"
        axes.text(place, row, text, ha="center", va="center", color=ink, fontsize=9)
    return figure


def _look_alike(result: Evaluation, path: str, crop: Array, guess: Any) -> str | None:
    """The closest training photo of the guessed label, or else any example of it."""
    model = result.model
    (answer,) = model.head.answer(model.describe([crop]), len(model.head.classes_))
    photo = {str(c.label): c.photo for c in answer.candidates}.get(str(guess))
    examples = [other for other in result.data.paths[result.data.labels == guess] if other != path]
    if isinstance(photo, Shortened):  # no path, but it can tell which of these it is
        photo = next((other for other in examples if place_of(other) == photo.place), None)
    if photo and photo != path and Path(photo).is_file():
        return photo
    return next(iter(examples), None)


def mistakes(result: Evaluation, count: int = 6) -> Figure:
    """The surest wrong answers, each beside a picture of the label that it was taken for.

    Examples
    --------
    >>> from eigenlens import plots
    >>> len(plots.mistakes(sample_result, 2).axes)
    4
    """
    wrong = [(image, guess) for image, guess in tables.surest_mistakes(result) if guess is not None]
    if not wrong:
        raise NotApplicableError("There are no wrong answers to show.")
    pictures, refused = [], tables.refused_images(result)
    for number, (image, guess) in enumerate(wrong[:count], 1):
        (crop,) = crops_of(result, np.array([image]))
        other = _look_alike(result, result.data.paths[image], crop, guess)
        # A saved model's training photos may be gone.
        rows = np.flatnonzero((result.data.paths == other) & (result.data.labels == guess))[:1]
        source = (
            Pictures.of_dataset(result.data.take(rows)) if len(rows) else Pictures.of([other or ""])
        )
        partner = result.model.intake().main_regions(source)[0].crop
        partner = np.zeros_like(crop) if partner is None else partner
        pictures.append((f"{number}. This is\n{plain(result.data.labels[image])}", crop))
        fate = "Unknown; closest:" if image in refused else "Taken for"
        pictures.append((f"{fate}\n{plain(guess)}", partner))
    figure = picture_grid(pictures)
    for panel in figure.axes[1::2]:
        panel.title.set_color(CONTRAST)
    return figure


def unnamed(result: Evaluation, count: int = 12) -> Figure:
    """Test images whose best candidate was right, but which the threshold left without a label.

    Examples
    --------
    >>> import eigenlens as el
    >>> strict = {"classify.false_reject_rate": 0.5}
    >>> result, = el.evaluate(sample_folder / "train", "texture", settings=strict)
    >>> el.plots.unnamed(result).axes[0].get_title()
    '1. brick'
    """
    if not len(images := tables.left_unnamed(result)[:count]):
        raise NotApplicableError("Every right answer passed the threshold.")
    titles = (f"{n}. {plain(label)}" for n, label in enumerate(result.data.labels[images], 1))
    return picture_grid(list(zip(titles, crops_of(result, images), strict=True)))


def trade_off(result: Evaluation) -> Figure:
    """Known people missed against strangers accepted, over all thresholds.

    Examples
    --------
    >>> from eigenlens import plots
    >>> plots.trade_off(sample_result).axes[0].get_xlabel()
    'New labels accepted'
    """
    if result.open_set is None:
        raise NotApplicableError("This evaluation had no strangers.")
    _, known, others, _ = tables.words([result])
    figure, axes = chart(f"{others.capitalize()} accepted", f"{known.capitalize()} missed")
    axes.step(*result.open_set.curve(), where="post", color=ACCENT, linewidth=2.5)
    if point := result.open_set.to_json().get("at_threshold"):
        axes.plot(*point.values(), "o", color=CONTRAST)
        axes.legend(axes.lines[-1:], ["The model's own threshold"], edgecolor="grey")
    # A good model's curve runs along 0, so small shares get room, and the axes stand back.
    for name, axis in ("x", axes.xaxis), ("y", axes.yaxis):
        getattr(axes, f"set_{name}scale")("symlog", linthresh=0.01, linscale=0.5)
        axis.set_ticks([0, 0.01, 0.03, 0.1, 0.3, 1], ["0", "1%", "3%", "10%", "30%", "100%"])
    axes.set(xlim=(-0.003, 1.2), ylim=(-0.003, 1.2))
    return figure


def accuracy_by_components(result: Evaluation) -> Figure:
    """Test accuracy when the classifier is fitted on only the leading components.

    Every round is run again, so the curve ends at the result's accuracy. Choosing a count from it
    would make the reported accuracy too high.

    Examples
    --------
    >>> from eigenlens import plots
    >>> plots.accuracy_by_components(sample_result).axes[0].get_xlabel()
    'Components'
    """
    counts = component_counts(result.model)
    if min(counts) < 1 or sum(counts) < 2 or len(result.trained) < 2 or result.n_test < 10:
        needs = "a projection before the classifier, and 10 test images"
        raise NotApplicableError(f"This needs {needs}.")
    accuracies = accuracies_by_components(result)
    figure, axes = chart("Components", "Accuracy")
    axes.plot(list(accuracies), list(accuracies.values()), "o-", color=ACCENT, markersize=4)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    return figure


def sweep(results: Sequence[Evaluation]) -> Figure:
    """Accuracy against what a sweep varied: the parameter, or else the split.

    Examples
    --------
    >>> import eigenlens as el
    >>> values = {"pca.n_components": [1, 2, 4]}
    >>> results = el.evaluate(sample_folder / "train", "eigenfaces", sweep=values)
    >>> el.plots.sweep(results).axes[0].get_xlabel()
    'pca.n_components'
    """
    if not (every := tables.lines(results)):
        raise NotApplicableError("Nothing varies in these results.")
    along = next((key for _, key, _ in every if "." in key), every[0][1])
    every = [line for line in every if line[1] == along]
    level = [result for result in results if along not in result.varied]
    values = [result.varied[along] for _, _, own in every for result in own]
    numeric = all(map(is_number, values))
    figure, axes = chart("Training images a label" if along == "first" else along, "Accuracy", 3.8)
    for title, _, own in every:
        points = [(result.varied[along], result.accuracy.value) for result in own]
        points = sorted(points) if numeric else [(plain(x), y) for x, y in points]
        axes.plot(*zip(*points, strict=True), "o-", markersize=4, label=title)
    for index, result in enumerate(level):  # a recipe without the parameter
        axes.axhline(result.accuracy.value, color=f"C{index}", ls=":", label=tables.title(result))
    if all(map(is_whole, values)):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1, 1))
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=8)
    return figure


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
            numbered = [(f"{noun} {number}", image) for number, image in enumerate(shown, 1)]
            return picture_grid([("Mean", mean), *numbered])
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
    limits = {"PCA": min(len(stack) - 1, image.size), "2DPCA": image.shape[1] // 3}
    for name, kind in ("PCA", PCA), ("2DPCA", TwoDPCA):
        pictures.append(("Original", image))
        for count in np.ceil(max(limits[name], 1) * np.array([0.05, 0.25, 1])).astype(int).tolist():
            step = kind(count).fit(stack)
            rebuilt = step.inverse_transform(step.transform(image[None]))[0]
            pictures.append((f"{name}, {count}", rebuilt))
    return picture_grid(pictures)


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
            image = resize(luma(crop), fit_within(crop.shape, 512))
            return picture_grid([("Input", image), *step.code_images(image)][:8])
    raise NotApplicableError("This model counts no local patterns.")


def evidence(model: Pipeline, crops: Sequence[Array]) -> Figure:
    """Pictures beside their `evidence_map`: green speaks for the best label, and purple against.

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
    pictures = []
    for answer, crop in zip(model.head.answer(model.describe(crops), 1), crops, strict=True):
        best = plain(answer.candidates[0].label)
        pictures += [("unknown" if answer.label is None else best, crop), (f"For {best}?", crop)]
    figure = picture_grid(pictures)
    for panel, crop in zip(figure.axes[1::2], crops, strict=True):
        panel.imshow(evidence_colours(evidence_map(model, crop)))
    return figure
