"""The command ``detect``."""

from typing import TYPE_CHECKING, Any

from typer import Exit

from eigenlens.cli import _options as options
from eigenlens.cli._console import print_csv, print_json, printable, running

if TYPE_CHECKING:
    from eigenlens.tasks._detect import Finding

_POINTS = [f"{axis}_{index}" for index in range(41) for axis in "xy"]
_COLUMNS = ["path", "x", "y", "width", "height", "score", "reason", "error", *_POINTS]


def _rows(finding: "Finding") -> list[dict[str, Any]]:
    failure = (
        {"reason": "error", "error": finding.error} if finding.error else {"reason": "no face"}
    )
    faces = [face.to_json() for face in finding.faces]
    return [{"path": finding.path} | row for row in faces or [failure]]


def _cells(row: dict[str, Any]) -> list[Any]:
    points = [value for point in row.get("landmarks", []) for value in point]
    facts = (row.get(key) for key in ("score", "reason", "error"))
    return [row["path"], *row.get("box", [None] * 4), *facts, *(points or [None] * len(_POINTS))]


def _line(row: dict[str, Any]) -> str:
    if "box" not in row:
        return f"{row['path']}: {'error' if 'error' in row else 'no face found'}"
    return "{} at {},{} {}x{}: face  (score {:.3f})".format(row["path"], *row["box"], row["score"])


def detect(
    inputs: options.Inputs,
    min_face: options.MinFace = None,
    annotate: options.Annotate = None,
    as_json: options.Json = False,
    as_csv: options.Csv = False,
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
) -> None:
    """Find the faces in each image, with their landmarks. No model is needed."""
    options.at_most_one({"--json": as_json, "--csv": as_csv})
    failed = False
    with running(jobs, cluster) as reporter:
        from eigenlens.tasks._detect import detect_files

        if annotate:
            annotate.mkdir(parents=True, exist_ok=True)
        if as_csv:
            print_csv(_COLUMNS)
        for finding in detect_files(inputs, min_face):
            reporter.make_room()
            for row in _rows(finding):
                if as_json:
                    print_json(row)
                elif as_csv:
                    print_csv(_cells(row))
                else:
                    print(printable(_line(row)))
            if finding.error:
                failed = True
                reporter.note(f"Error: {finding.error}")
            elif annotate:
                from eigenlens.tasks._annotate import Mark, write_annotated

                marks = [Mark(f"{f.score:.2f}", True, f.box, f.landmarks) for f in finding.faces]
                write_annotated(finding.path, marks, annotate)
    raise Exit(1 if failed else 0)
