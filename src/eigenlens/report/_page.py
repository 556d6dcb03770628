"""One self-contained HTML file for a list of evaluations."""

import base64
from collections.abc import Callable, Iterator, Sequence
from html import escape
from pathlib import Path
from typing import Any

import eigenlens
from eigenlens import plots
from eigenlens._files import PathLike, check_writable, write_atomically
from eigenlens._messages import InputError, counted, note, progress
from eigenlens.evaluation import _tables as tables
from eigenlens.evaluation._result import Evaluation
from eigenlens.faces._crop import labels_are_people
from eigenlens.model._structure import own_steps
from eigenlens.ops.pixels._picture import luma
from eigenlens.plots._canvas import NotApplicableError
from eigenlens.report import page_bytes
from eigenlens.report._meanings import COLUMNS, FIGURES
from eigenlens.steps.subspace._pca import PCA
from eigenlens.steps.subspace._twodpca import TwoDPCA

_LABELS_SHOWN, _MISTAKES_SHOWN = 10, 20_000


def check_report_target(path: PathLike) -> None:
    """Refuse to write where a model, a label file or an image may be."""
    check_writable(path)
    target = Path(path)
    if target.suffix.lower() not in (".html", ".htm") and target.exists() and target.stat().st_size:
        advice = "Use a name in .html."
        raise InputError(f"{path}: exists and is not a report, so it was left alone. {advice}")


def _terms(meanings: dict[str, str]) -> str:
    lines = (f"<dt>{escape(term)}</dt><dd>{escape(text)}</dd>" for term, text in meanings.items())
    return f"<dl>{''.join(lines)}</dl>"


def _table(header: list[str], rows: list[list[str]]) -> str:
    """With the meaning of its columns below it."""

    def row(tag: str, cells: list[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    head, body = row("th", header), "".join(row("td", cells) for cells in rows)
    terms = {term: COLUMNS[term] for cell in header if (term := cell.partition(":")[0]) in COLUMNS}
    table = f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"
    return f'<div class="scroll">{table}</div>{_terms(terms)}'


def _figure(heading: str, plot: Callable[..., Any], *arguments: Any) -> str:
    picture = base64.b64encode(plot(*arguments)._repr_svg_().encode()).decode()
    image = f'<img alt="{heading}" src="data:image/svg+xml;base64,{picture}">'
    return f"<figure><h3>{heading}</h3>{image}<figcaption>{FIGURES[plot]}</figcaption></figure>"


def _figures(result: Evaluation) -> Iterator[tuple[Any, ...]]:
    """For each figure, its heading, the function that draws it, and that function's arguments."""
    if result.model.mapper:
        yield "The weakest pictures", plots.overlays, result
        yield "Scores", plots.defect_scores, result
        yield "Missed defects", plots.defect_maps, result, "good"
        yield "False alarms", plots.defect_maps, result, "defect"
        return
    model, crops = result.model, plots.crops_of(result, plots.held_out(result, 4))
    yield "Confusion", plots.confusion, result
    yield "Worst mistakes", plots.mistakes, result
    yield "Right, but left unnamed", plots.unnamed, result
    yield "Evidence", plots.evidence, model, crops
    others = "Strangers" if labels_are_people(model) else "Telling new labels from known ones"
    yield others, plots.trade_off, result
    if crops:
        yield "Local patterns", plots.codes, model, crops[0]
    yield "Mean and components", plots.components, model
    yield "Variance", plots.variance, model
    yield "Accuracy by components", plots.accuracy_by_components, result
    of_pixels = any(step.image_shape_ for _, step in own_steps(model, PCA | TwoDPCA))
    if crops and len(result.trained) > 1 and of_pixels:
        training = plots.crops_of(result, plots.fitted_on(result, 400), tested=False)
        yield "Reconstructions", plots.reconstructions, list(map(luma, training)), luma(crops[0])


def _section(result: Evaluation, number: int) -> Iterator[str]:
    yield f'<h2 id="recipe-{number}">{escape(tables.title(result))}</h2><div class="figures">'
    for heading, *plot in _figures(result):
        progress(f"Drawing {result.recipe}")
        try:
            yield _figure(heading, *plot)
        except NotApplicableError:
            pass
        except InputError as error:
            note(f"The report leaves out {heading.lower()} for {result.recipe}: {error}")
    yield "</div>"
    lists = {"mistake": tables.mistakes(result), "unnamed image": tables.unnamed(result)}
    for noun, (header, rows) in lists.items():
        if rows:
            cut = f" (the first {_MISTAKES_SHOWN:,})" * (len(rows) > _MISTAKES_SHOWN)
            yield f"<details{' open' * (len(rows) <= _LABELS_SHOWN)}>"
            yield f"<summary>The files of {counted(len(rows), noun)}{cut}</summary>"
            yield f"{_table(header, rows[:_MISTAKES_SHOWN])}</details>"


def _origin(result: Evaluation, command: str | None) -> str:
    facts = result.plan.sources | ({"Command": command} if command else {})
    return _terms(facts | {"Version": f"eigenlens {eigenlens.__version__}"})


def _body(results: Sequence[Evaluation], command: str | None) -> Iterator[str]:
    yield f"<h1>eigenlens report</h1>{_origin(results[0], command)}"
    if tables.is_sweep(results):
        yield f'<p>{escape(tables.sweep_overview(results))}</p><div class="figures">'
        yield _figure("Sweep", plots.sweep, results)
        yield "</div>" + "<br>".join(_table(*grid) for grid in tables.grids(results))
        yield "<h2>The last evaluation of each recipe</h2>"
        results = list({result.recipe: result for result in results}.values())
    links = (f'<a href="#recipe-{i}">{escape(tables.title(r))}</a>' for i, r in enumerate(results))
    yield f"<p>{escape(tables.overview(results))}</p>"
    if n_crossing := results[0].n_crossing:
        warning = "Test images that duplicate training images, and flatter these results"
        yield f'<p class="warning">{warning}: {n_crossing:,}.</p>'
    yield f"<nav>{' '.join(links)}</nav>" * (len(results) > 1) + _table(*tables.comparison(results))
    if identification := tables.identification(results):
        yield f"<h2>Identification</h2>{_table(*identification)}"
        yield f"<p>{escape(tables.stranger_note(results))}</p>"
    header, rows = tables.per_class(results)
    each = "<p>Under each recipe stands its accuracy on the images of that row.</p>"
    yield "<h2>By label, weakest first</h2>" + each * (not results[0].label_figures)
    yield _table(header, rows[:_LABELS_SHOWN])
    if rest := rows[_LABELS_SHOWN:]:
        yield f"<details><summary>The other {len(rest):,}</summary>"
        yield f"{_table(header, rest)}</details>"
    for table in tables.per_column(results):
        yield f"<h2>By {escape(table.header[0])}</h2>{each}{_table(*table)}"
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
    results = [results] if isinstance(results, Evaluation) else results
    page = page_bytes("eigenlens report", _body(results, command))
    with write_atomically(path) as file:
        file.write(page)
