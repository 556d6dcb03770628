"""Figures of how an evaluation came out."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.base import clone

from eigenlens._messages import InputError
from eigenlens._paths import Shortened, place_of
from eigenlens._settings import is_number, is_whole
from eigenlens._types import Array
from eigenlens.evaluation._result import Evaluation
from eigenlens.evaluation._tables import NO_FACE, lines, words
from eigenlens.evaluation._tables import title as tables_title
from eigenlens.io._find import natural_order
from eigenlens.io._pictures import Pictures
from eigenlens.model._structure import chain, members
from eigenlens.ops._arrays import spread_sample
from eigenlens.report._canvas import ACCENT, CONTRAST, WIDTH, Canvas, chart, picture_grid, plain

_MOST_LABELS, _MOST_COLUMNS = 16, 20


def crops_of(result: Evaluation, images: Array, *, tested: bool = True) -> list[Array]:
    return result.model.intake(answering=tested).crops(Pictures.of(result.data.paths[images]))


def answered(result: Evaluation) -> Array:
    """Which trials got a guess: all but those with no face."""
    return np.array([guess is not None for guess in result.trials["guess"]])


def held_out(result: Evaluation, most: int) -> Array:
    """Up to ``most`` test images that the result's model was not fitted on."""
    images = np.setdiff1d(result.trials["image"][answered(result)], result.trained)
    return np.asarray(images[spread_sample(len(images), most)])


def fitted_on(result: Evaluation, most: int) -> Array:
    return np.asarray(result.trained[spread_sample(len(result.trained), most)])


class NotApplicableError(InputError):
    """The model or the result has nothing for this figure to show."""


def _shown_labels(pairs: Counter[Any], totals: Counter[str]) -> tuple[list[str], list[str], str]:
    """The rows, the columns and a title. Columns add what the rows were most often taken for."""
    rows, title = sorted(totals, key=natural_order), ""
    if len(rows) > _MOST_LABELS:
        missed = [label for label in rows if pairs[label, label] < totals[label]]
        missed.sort(key=lambda label: (pairs[label, label] / totals[label], -totals[label]))
        rows = sorted((missed or rows)[:_MOST_LABELS], key=natural_order)
        which = (
            f"The {len(rows)} most confused" if missed else f"No mistakes: the first {len(rows)}"
        )
        title = f"{which} of {len(totals):,} labels"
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
    pairs, totals = Counter(zip(truth, result.trials["guess"], strict=True)), Counter(truth)
    labels, guesses, title = _shown_labels(pairs, totals)
    counts = np.array([[pairs[label, guess] for guess in guesses] for label in labels])
    across, no_face = [plain(guess) for guess in guesses], [pairs[label, None] for label in labels]
    others = np.array([totals[label] for label in labels]) - counts.sum(1) - no_face
    for name, column in ("(others)", others), (NO_FACE, no_face):
        if any(column):
            counts, across = np.column_stack([counts, column]), [*across, name]
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    figure = Canvas((WIDTH, min(WIDTH, 2.3 + 0.3 * len(labels))), layout="constrained")
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    axes.set_yticks(range(len(labels)), [plain(label) for label in labels], fontsize=9)
    slant, end = (45, "right") if len(across) > 3 else (0, "center")
    axes.set_xticks(
        range(len(across)), across, fontsize=9, rotation=slant, ha=end, rotation_mode="anchor"
    )
    axes.set(xlabel="Taken for", ylabel="True label")
    axes.set_title(title, fontsize=10)
    for row, place in zip(*np.nonzero(counts), strict=True):
        ink = "white" if shares[row, place] > 0.55 else "black"
        axes.text(
            place, row, f"{counts[row, place]:,}", ha="center", va="center", color=ink, fontsize=9
        )
    return figure


def _look_alike(result: Evaluation, path: str, crop: Array, guess: str) -> str | None:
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
    wrong = result.trials[~result.right & answered(result)]
    if not len(wrong):
        raise NotApplicableError("There are no wrong answers to show.")
    worst = dict.fromkeys(
        wrong[np.argsort(-wrong["lead"], kind="stable")][["image", "guess"]].tolist()
    )
    pictures = []
    for number, (image, guess) in enumerate(list(worst)[:count], 1):
        (crop,) = crops_of(result, np.array([image]))
        other = _look_alike(result, result.data.paths[image], crop, guess)
        # A saved model's training photos may be gone.
        partner = result.model.intake().main_regions(Pictures.of([other or ""]))[0].crop
        pictures.append((f"{number}. This is\n{plain(result.data.labels[image])}", crop))
        pictures.append(
            (f"Taken for\n{plain(guess)}", np.zeros_like(crop) if partner is None else partner)
        )
    figure, panels = picture_grid(pictures)
    for panel in panels[1::2]:
        panel.title.set_color(CONTRAST)
    return figure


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
    _, known, others, _ = words([result])
    figure, axes = chart(f"{others.capitalize()} accepted", f"{known.capitalize()} missed")
    axes.step(*result.open_set.curve(), where="post", color=ACCENT, clip_on=False)
    if point := result.open_set.to_json().get("at_threshold"):
        axes.plot(
            *point.values(), "o", color=CONTRAST, label="The model's own threshold", clip_on=False
        )
        axes.legend(frameon=False)
    axes.set_xscale("symlog", linthresh=0.01, linscale=0.5)
    axes.set_xticks([0, 0.01, 0.03, 0.1, 0.3, 1], ["0", "1%", "3%", "10%", "30%", "100%"])
    axes.set(xlim=(0, 1), ylim=(0, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def accuracy_by_components(result: Evaluation) -> Figure:
    """Test accuracy when the classifier is fitted on only the leading components.

    It uses the last round, and at most 2,000 training and 1,000 test images. Choosing a count
    from this curve would make the reported accuracy too high.

    Examples
    --------
    >>> from eigenlens import plots
    >>> plots.accuracy_by_components(sample_result).axes[0].get_xlabel()
    'Components'
    """
    model, training, testing = result.model, fitted_on(result, 2000), held_out(result, 1000)
    last = model.describers[-1][1] if model.describers else None
    ends = [link for member in members(last) for link in chain(*member)[-1:]] or [("", last)]
    counts = [getattr(step, "n_components_", 0) for _, step in ends]
    few = len(set(result.data.labels[training])) < 2 or len(testing) < 10
    if min(counts) < 1 or sum(counts) < 2 or few:
        raise NotApplicableError(
            "This needs a projection before the classifier, and 10 test images."
        )
    known = model.describe(crops_of(result, training, tested=False))
    probes = model.describe(crops_of(result, testing))
    accuracies = {}
    for share in np.geomspace(1 / max(counts), 1, 10):
        kept = np.concatenate([np.arange(count) < max(1, round(share * count)) for count in counts])
        columns = np.resize(kept, known.shape[-1])  # flattened 2DPCA repeats its axes in each row
        classifier = clone(model.chain[-1][1]).fit(
            known[..., columns], result.data.labels[training]
        )
        accuracies[kept.sum()] = classifier.score(probes[..., columns], result.data.labels[testing])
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
    if not (every := lines(results)):
        raise NotApplicableError("Nothing varies in these results.")
    along = next((key for _, key, _ in every if "." in key), every[0][1])
    every = [line for line in every if line[1] == along]
    level = [result for result in results if along not in result.varied]
    numeric = all(is_number(result.varied[along]) for _, _, own in every for result in own)
    figure, axes = chart("Training images a label" if along == "first" else along, "Accuracy", 3.8)
    for title, _, own in every:
        points = [
            (r.varied[along] if numeric else plain(r.varied[along]), r.accuracy.value) for r in own
        ]
        axes.plot(
            *zip(*(sorted(points) if numeric else points), strict=True),
            "o-",
            markersize=4,
            label=title,
        )
    for index, result in enumerate(level):  # a recipe without the parameter
        axes.axhline(result.accuracy.value, color=f"C{index}", ls=":", label=tables_title(result))
    if all(is_whole(result.varied[along]) for _, _, own in every for result in own):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1, 1))
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=8)
    return figure
