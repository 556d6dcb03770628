"""The command ``detect``."""

from typing import TYPE_CHECKING, Any

from typer import Exit

from eigenlens._progress import counted
from eigenlens.cli import _options as options
from eigenlens.cli._console import printable, running
from eigenlens.cli._rows import Layout, print_rows

if TYPE_CHECKING:
    from eigenlens.tasks._detect import Finding

_POINTS = [f"{axis}_{index}" for index in range(41) for axis in "xy"]
_COLUMNS = ["path", "x", "y", "width", "height", "score", "reason", "error", *_POINTS, "time"]


def _cells(finding: "Finding") -> list[Any]:
    row = finding.to_json()
    points = [value for point in row.get("landmarks", []) for value in point] or [None] * len(
        _POINTS
    )
    facts = (row.get(key) for key in ("score", "reason", "error"))
    return [finding.path, *row.get("box", [None] * 4), *facts, *points, finding.time]


def print_finding(finding: "Finding") -> None:
    said = f": {'error' if finding.error else 'no face found'}"
    if face := finding.face:
        said = " at {},{} {}x{}: face  (score {:.3f})".format(*face.box, face.score)
    print(printable(finding.path + said))


def _present(findings: list["Finding"]) -> list[str]:
    return [counted(len(findings), "face")] if findings[0].face else []


def _mark(finding: "Finding") -> Any:
    from eigenlens.tasks._annotate import Mark

    return (face := finding.face) and Mark(f"{face.score:.2f}", True, face.box, face.landmarks)


def detect(
    inputs: options.Media,
    min_face: options.MinFace = None,
    every: options.Every = 0.5,
    annotate: options.Annotate = None,
    as_json: options.Json = False,
    as_csv: options.Csv = False,
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
) -> None:
    """Find the faces in each image or video, with their landmarks. No model is needed."""
    form = options.output_form(as_json, as_csv)
    with running(jobs, cluster) as reporter:
        from eigenlens.tasks._detect import detect_files

        layout = Layout(_COLUMNS, _cells, print_finding, _present, _mark)
        findings = detect_files(inputs, min_face, every)
        failed = print_rows(findings, layout, form, every, annotate, reporter)
    raise Exit(1 if failed else 0)
