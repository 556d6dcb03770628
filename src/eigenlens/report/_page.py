"""One self-contained HTML file for a list of evaluations."""

import base64
from collections.abc import Callable, Iterator, Sequence
from html import escape
from pathlib import Path
from typing import Any

import eigenlens
from eigenlens._files import PathLike, check_writable, write_atomically
from eigenlens._messages import InputError, counted, note, progress
from eigenlens.evaluation import _tables as tables
from eigenlens.evaluation._result import Evaluation
from eigenlens.evaluation._tables import grids, is_sweep
from eigenlens.faces._crop import names_people
from eigenlens.model._structure import own_steps
from eigenlens.report import _model_plots, _outcome_plots
from eigenlens.report._html import html_page
from eigenlens.report._outcome_plots import NotApplicableError, crops_of, fitted_on, held_out
from eigenlens.steps.subspace._pca import PCA
from eigenlens.steps.subspace._twodpca import TwoDPCA

_LABELS_SHOWN, _MISTAKES_SHOWN = 10, 20_000


def check_report_target(path: PathLike) -> None:
    """Refuse to write where a model, a label file or an image may be."""
    check_writable(path)
    target = Path(path)
    if target.suffix.lower() not in (".html", ".htm") and target.exists() and target.stat().st_size:
        raise InputError(
            f"{path}: exists and is not a report, so it was left alone. Use a name in .html."
        )


def _table(table: tables.Table) -> str:
    head = "".join(f"<th>{escape(cell)}</th>" for cell in table.header)
    body = "".join(
        "<tr>" + "".join(f"<td>{escape(cell)}</td>" for cell in row) + "</tr>" for row in table.rows
    )
    return (
        f'<div class="scroll"><table><thead><tr>{head}</tr></thead>'
        f"<tbody>{body}</tbody></table></div>"
    )


def _figures(result: Evaluation) -> Iterator[tuple[str, str, Callable[[], Any]]]:
    model = result.model
    crops = crops_of(result, held_out(result, 4))
    yield "Confusion", "Shading is the share of each row.", lambda: _outcome_plots.confusion(result)
    yield (
        "Worst mistakes",
        "The surest wrong answers, each beside a picture of what it was taken for. The numbers "
        "are those of the files below.",
        lambda: _outcome_plots.mistakes(result),
    )
    yield (
        "Evidence",
        "Test images and their answers. Blurring a red region weakens the answer; "
        "a blue one speaks for the runner-up.",
        lambda: _model_plots.evidence(model, crops),
    )
    others = "Strangers" if names_people(result.model) else "Telling new labels from known ones"
    yield others, "What each threshold would cost.", lambda: _outcome_plots.trade_off(result)
    if crops:
        yield (
            "Local patterns",
            "The code images whose histograms describe a picture.",
            lambda: _model_plots.codes(model, crops[0]),
        )
    yield (
        "Mean and components",
        "The directions that images are projected on.",
        lambda: _model_plots.components(model),
    )
    yield "Variance", "How much the leading components hold.", lambda: _model_plots.variance(model)
    yield (
        "Accuracy by components",
        "Measured on test images, so a count chosen from it needs new ones to check it.",
        lambda: _outcome_plots.accuracy_by_components(result),
    )
    of_pixels = any(step.image_shape_ for _, step in own_steps(model, PCA | TwoDPCA))
    if crops and len(result.trained) > 1 and of_pixels:
        yield (
            "Reconstructions",
            "A test image rebuilt from that many components of up to 400 training images.",
            lambda: _model_plots.reconstructions(
                crops_of(result, fitted_on(result, 400), tested=False), crops[0]
            ),
        )


def _figure(heading: str, caption: str, figure: Any) -> str:
    picture = base64.b64encode(figure._repr_svg_().encode()).decode()
    return (
        f"<figure><h3>{heading}</h3>"
        f'<img alt="{heading}" src="data:image/svg+xml;base64,{picture}">'
        f"<figcaption>{caption}</figcaption></figure>"
    )


def _section(result: Evaluation, number: int) -> Iterator[str]:
    yield f'<h2 id="recipe-{number}">{escape(tables.title(result))}</h2><div class="figures">'
    for heading, caption, draw in _figures(result):
        progress(f"Drawing {result.recipe}")
        try:
            yield _figure(heading, caption, draw())
        except NotApplicableError:
            pass
        except InputError as error:
            note(f"The report leaves out {heading.lower()} for {result.recipe}: {error}")
    yield "</div>"
    header, rows = tables.mistakes(result)
    if rows:
        cut = f" (the surest {_MISTAKES_SHOWN:,})" * (len(rows) > _MISTAKES_SHOWN)
        yield f"<details{' open' * (len(rows) <= _LABELS_SHOWN)}>"
        yield f"<summary>The files of {counted(len(rows), 'mistake')}{cut}</summary>"
        yield f"{_table(tables.Table(header, rows[:_MISTAKES_SHOWN]))}</details>"


def _origin(result: Evaluation, command: str | None) -> str:
    facts = result.sources | ({"Command": command} if command else {})
    facts["Version"] = f"eigenlens {eigenlens.__version__}"
    lines = (f"<dt>{name}</dt><dd>{escape(text)}</dd>" for name, text in facts.items())
    return f"<dl>{''.join(lines)}</dl>"


def _body(results: Sequence[Evaluation], command: str | None) -> Iterator[str]:
    yield f"<h1>eigenlens report</h1>{_origin(results[0], command)}"
    if is_sweep(results):
        yield f'<p>{escape(tables.sweep_overview(results))}</p><div class="figures">'
        yield _figure(
            "Sweep",
            "Each point is one evaluation. A dotted line is a recipe without the parameter.",
            _outcome_plots.sweep(results),
        )
        yield "</div>" + "<br>".join(map(_table, grids(results)))
        yield "<h2>The last evaluation of each recipe</h2>"
        results = list({result.recipe: result for result in results}.values())
    links = (f'<a href="#recipe-{i}">{escape(tables.title(r))}</a>' for i, r in enumerate(results))
    yield f"<p>{escape(tables.overview(results))}</p>"
    if results[0].n_crossing:
        yield (
            '<p class="warning">Test images that duplicate training images, and flatter these '
            f"results: {results[0].n_crossing:,}.</p>"
        )
    yield f"<nav>{' '.join(links)}</nav>" * (len(results) > 1) + _table(tables.comparison(results))
    if identification := tables.identification(results):
        yield f"<h2>Identification</h2>{_table(identification)}"
        yield f"<p>{escape(tables.stranger_note(results))}</p>"
    header, rows = tables.per_class(results)
    yield f"<h2>By label, weakest first</h2>{_table(tables.Table(header, rows[:_LABELS_SHOWN]))}"
    if rest := rows[_LABELS_SHOWN:]:
        yield f"<details><summary>The other {len(rest):,}</summary>"
        yield f"{_table(tables.Table(header, rest))}</details>"
    for table in tables.per_column(results):
        yield f"<h2>By {escape(table.header[0])}</h2>{_table(table)}"
    for number, result in enumerate(results):
        yield from _section(result, number)
    yield "<footer>This file holds pictures, labels and paths: share it with care.</footer>"


def write_report(
    results: Evaluation | Sequence[Evaluation], path: PathLike, *, command: str | None = None
) -> None:
    """Write evaluations as one HTML file, with tables and figures and no outside references.

    It names the data, the version and any ``command`` that gave these results.

    Examples
    --------
    >>> import eigenlens as el
    >>> el.write_report(sample_result, sample_folder / "report.html")
    >>> "Worst mistakes" in (sample_folder / "report.html").read_text()
    True
    """
    check_report_target(path)
    body = "\n".join(_body([results] if isinstance(results, Evaluation) else results, command))
    page = html_page("eigenlens report", body)
    with write_atomically(path) as file:
        file.write(page.encode(errors="backslashreplace"))
