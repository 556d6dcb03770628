"""The commands ``predict`` and ``detect``."""

import json
from functools import partial
from pathlib import Path
from typing import Any

from typer import Exit, Option

import eigenlens as el
from eigenlens._messages import SettingError, counted, first_few
from eigenlens.cli import _options as options
from eigenlens.cli._console import printable, running
from eigenlens.cli._rows import Layout, Outputs, print_rows

_POINTS = [f"{axis}_{index}" for index in range(41) for axis in "xy"]
_BOX, _LAST_COLUMNS = ("x", "y", "width", "height"), ("reason", "error", "threshold", "time")
_COLUMNS = ["path", *_BOX, "score", "reason", "error", *_POINTS, "time"]


def print_answer(answer: el.Answer, score_kind: str) -> None:
    where = " at {},{} {}x{}".format(*answer.box) if answer.box else ""
    verdict = answer.label
    if answer.label is None:
        words = {"stranger": "unknown", "no face": "no face found", "error": "error"}
        verdict = words.get(str(answer.reason), f"unknown ({answer.reason})")
    candidates = [
        f"{score_kind} {round(c.score, 6):.4g}{f', closest photo {c.photo}' if c.photo else ''}"
        for c in answer.candidates
    ]
    details = []
    if len(candidates) == 1:
        best = "" if answer.label is not None else f"most like {answer.candidates[0].label}, "
        details = [best + candidates[0]]
    if answer.reason == "stranger" and answer.threshold is not None:
        details.append(f"threshold {answer.threshold:.4g}")
        if answer.candidates[0].score >= answer.threshold:
            details.append("but too unlike their photos")
    aside = f"  ({'; '.join(details)})" if details else ""
    print(printable(f"{answer.path}{where}: {verdict}{aside}"))
    for place, (candidate, detail) in enumerate(zip(answer.candidates, candidates, strict=True), 1):
        if len(candidates) > 1:
            print(printable(f"  {place}. {candidate.label}  ({detail})"))


def _csv_header(top: int) -> list[str]:
    ranked = [f"{name}_{k}" for k in range(1, top + 1) for name in ("candidate", "score", "photo")]
    return ["path", "label", *ranked, *_BOX, *_LAST_COLUMNS, "track"]


def _csv_cells(answer: el.Answer, top: int) -> list[Any]:
    candidates = [*answer.candidates, *[(None,) * 3] * top][:top]
    ranked = (value for candidate in candidates for value in candidate)
    last = (getattr(answer, name) for name in _LAST_COLUMNS)
    return [answer.path, answer.label, *ranked, *(answer.box or [None] * 4), *last, answer.track]


def print_inspection(answer: el.Answer) -> None:
    if answer.score is None:
        print(printable(f"{answer.path}: error"))
        return
    details = [f"score {answer.score:.3g}, threshold {answer.threshold:.3g}"]
    places = ["{},{} {}x{}".format(*box) for box in answer.boxes or []]
    details += [answer.reason or f"at {first_few(places)}"] * bool(places)
    print(printable(f"{_where(answer)}: {answer.label}  ({'; '.join(details)})"))


def _inspection_cells(answer: el.Answer) -> list[Any]:
    boxes = answer.boxes or []
    worst, last = boxes[0] if boxes else [None] * 4, (getattr(answer, c) for c in _LAST_COLUMNS)
    return [answer.path, answer.label, answer.score, *worst, json.dumps(boxes), *last, answer.page]


_INSPECTIONS = Layout(
    ["path", "label", "score", *_BOX, "boxes", *_LAST_COLUMNS, "page"],
    _inspection_cells,
    print_inspection,
    lambda answers: [answer.label for answer in answers],
)


def _where(answer: el.Answer) -> str:
    return f"{answer.path}" + f", page {answer.page}" * (answer.page is not None)


def _segmentations(names: list[str]) -> Layout:
    def cells(answer: el.Answer) -> list[Any]:
        shares = ((answer.areas or {}).get(name) for name in names)
        return [answer.path, answer.page, *shares, answer.reason, answer.error, answer.time]

    def shares(answer: el.Answer) -> str:
        return ", ".join(f"{share:.1%} is {name}" for name, share in (answer.areas or {}).items())

    return Layout(
        ["path", "page", *(f"area_{name}" for name in names), "reason", "error", "time"],
        cells,
        lambda answer: print(printable(f"{_where(answer)}: {shares(answer) or answer.reason}")),
        lambda answers: [name for name, share in (answers[0].areas or {}).items() if share >= 0.01],
    )


def _present(answers: list[el.Answer]) -> list[str]:
    return ["unknown" if a.label is None else str(a.label) for a in answers if a.candidates]


def predict(
    model: Path = options.MODEL,
    inputs: list[str] = options.MEDIA,
    top: int = Option(1, min=1, metavar="K", help="List this many candidates."),
    as_json: bool = options.JSON,
    as_csv: bool = options.CSV,
    every: float = options.EVERY,
    annotate: Path | None = options.ANNOTATE,
    maps: Path | None = Option(
        None, metavar="FOLDER", help="Write here each map of 'defects', or each mask of 'segments'."
    ),
    min_face: int | None = options.MIN_FACE,
    false_accept_rate: float | None = options.FALSE_ACCEPT_RATE,
    false_reject_rate: float | None = options.FALSE_REJECT_RATE,
    jobs: int | None = options.JOBS,
    cluster: str | None = options.CLUSTER,
    device: str = options.DEVICE,
) -> None:
    """Name each image or its faces, find its defects, or segment it. Video works too."""
    form = options.output_form(as_json, as_csv)
    with running(jobs, cluster, device) as reporter:
        rates = {"false_accept_rate": false_accept_rate, "false_reject_rate": false_reject_rate}
        loaded = options.load_model(model, min_face, device, **rates)
        classifier = loaded.head
        top = min(top, len(classifier.classes_))
        plainly = partial(print_answer, score_kind=classifier.score_kind)
        layout = Layout(_csv_header(top), partial(_csv_cells, top=top), plainly, _present)
        if maps and not loaded.mapper:
            raise SettingError("Only a model of 'defects' or 'segments' has maps to write.")
        answers = el.predict_files(loaded, inputs, top=top, every=every)
        outputs = Outputs(annotate, maps, inputs if loaded.mapper else ())
        if loaded.task:
            names = list(map(str, classifier.classes_))
            layout = _INSPECTIONS if loaded.task == "defects" else _segmentations(names)
        failed = print_rows(answers, layout, form, every, outputs, reporter)
    raise Exit(1 if failed else 0)


def _cells(face: el.Answer) -> list[Any]:
    row = face.to_json()
    points = [value for point in row.get("landmarks", [(None, None)] * 41) for value in point]
    facts = (row.get(key) for key in ("score", "reason", "error"))
    return [face.path, *row.get("box", [None] * 4), *facts, *points, face.time]


def print_face(face: el.Answer) -> None:
    said = f": {'error' if face.error else 'no face found'}"
    if face.box:
        said = " at {},{} {}x{}: face  (score {:.3f})".format(*face.box, face.score)
    print(printable(f"{face.path}{said}"))


def _count_faces(faces: list[el.Answer]) -> list[str]:
    return [counted(len(faces), "face")] if faces[0].box else []


def detect(
    inputs: list[str] = options.MEDIA,
    min_face: int | None = options.MIN_FACE,
    every: float = options.EVERY,
    annotate: Path | None = options.ANNOTATE,
    as_json: bool = options.JSON,
    as_csv: bool = options.CSV,
    jobs: int | None = options.JOBS,
    cluster: str | None = options.CLUSTER,
) -> None:
    """Find the faces in each image or video, with their landmarks. No model is needed."""
    form = options.output_form(as_json, as_csv)
    with running(jobs, cluster) as reporter:
        from eigenlens.tasks._detect import detect_files

        layout = Layout(_COLUMNS, _cells, print_face, _count_faces)
        faces = detect_files(inputs, min_face, every)
        failed = print_rows(faces, layout, form, every, Outputs(annotate), reporter)
    raise Exit(1 if failed else 0)
