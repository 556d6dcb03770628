"""The commands that write files: ``train``, ``features``, and those that edit a model."""

from pathlib import Path
from time import perf_counter

from typer import Abort, Argument, Option, confirm

import eigenlens as el
from eigenlens._messages import counted
from eigenlens.cli import _options as options
from eigenlens.cli._console import printable, running


def train(
    data: Path = options.DATA,
    output: Path = Option(..., "--output", "-o", metavar="MODEL", help="The model file to write."),
    recipe: str = options.RECIPE,
    label: str | None = options.LABEL_COLUMN,
    label_pattern: str | None = options.LABEL_PATTERN,
    settings: list[str] | None = options.SETTINGS,
    detect: bool | None = options.DETECT,
    min_face: int | None = options.MIN_FACE,
    false_accept_rate: float | None = options.FALSE_ACCEPT_RATE,
    false_reject_rate: float | None = options.FALSE_REJECT_RATE,
    skip_bad: bool = options.SKIP_BAD,
    jobs: int | None = options.JOBS,
    cluster: str | None = options.CLUSTER,
    device: str = options.DEVICE,
) -> None:
    """Learn the labels of DATA, and save a model."""
    rates = {"false_accept_rate": false_accept_rate, "false_reject_rate": false_reject_rate}
    start, changes = perf_counter(), options.parse_settings(settings, min_face, **rates)
    with running(jobs, cluster, device):
        from eigenlens.store._file import check_model_target

        check_model_target(output)
        (source,) = options.labelled([data], label, label_pattern)
        model = el.train(
            source, recipe, settings=changes, detect=detect, skip_bad=skip_bad, device=device
        )
        el.save(model, output)
    learned = f"{model.name}, {counted(len(model.classes_), 'label')}"
    if model.task == "defects":
        learned = f"{model.name}, {counted(len(model.steps[-1][1].scores_), 'good picture')}"
    print(f"Saved {printable(output)} ({learned}) in {perf_counter() - start:.1f} s.")


def features(
    data: Path = options.DATA,
    output: Path = Option(..., "--output", "-o", metavar="FILE", help="A .npz, .npy or .csv file."),
    recipe: str | None = Option(None, metavar="NAME", help=options.RECIPE_HELP),
    model: Path | None = options.SAVED_MODEL,
    masks: Path | None = Option(
        None, metavar="FOLDER", help="Label images, named as the pictures: a row for each region."
    ),
    every_face: bool = Option(
        False, "--every-face", help="Take subfolders for no labels, and describe each face."
    ),
    label: str | None = options.LABEL_COLUMN,
    label_pattern: str | None = options.LABEL_PATTERN,
    settings: list[str] | None = options.SETTINGS,
    detect: bool | None = options.DETECT,
    min_face: int | None = options.MIN_FACE,
    skip_bad: bool = options.SKIP_BAD,
    jobs: int | None = options.JOBS,
    cluster: str | None = options.CLUSTER,
    device: str = options.DEVICE,
) -> None:
    """Write the features of each image and page, or of each face or region in them."""
    options.refuse_with_model(model, recipe, settings, detect)
    labelling = label or label_pattern
    options.at_most_one({"--every-face": every_face, "--label or --label-pattern": labelling})
    changes = options.parse_settings(settings, min_face)
    with running(jobs, cluster, device):
        from eigenlens.recipes._blueprint import Blueprint
        from eigenlens.tasks._features import export

        (images,) = options.labelled([data], label, label_pattern)
        source = options.load_model(model, min_face, device) if model else recipe or "auto"
        blueprint = Blueprint(source, changes, detect, device)
        table = export(images, output, blueprint, skip_bad, every_face, masks)
    columns, rows = counted(len(table.columns), "feature"), counted(len(table.rows), table.noun)
    print(f"Wrote {columns} for {rows} to {printable(output)}.")


def add(
    model: Path = options.MODEL,
    label: str = options.LABEL,
    inputs: list[str] = options.INPUTS,
    face: int | None = Option(
        None, min=1, metavar="N", help="Take each photo's Nth face, as 'detect' lists them."
    ),
    move: bool = Option(
        False, "--move", help="Take each photo away from any other label that has it."
    ),
    min_face: int | None = options.MIN_FACE,
    jobs: int | None = options.JOBS,
) -> None:
    """Enrol photos of a new or a known person."""
    with running(jobs), el.edit(model) as loaded:
        count = el.add(loaded, label, inputs, min_face=min_face, face=face, move=move)
    print(f"Added {counted(count, 'photo')} of {printable(label)}.")


def remove(
    model: Path = options.MODEL,
    label: str = options.LABEL,
    photos: list[str] | None = Argument(
        None, metavar="[IMAGE]...", help="Only these photos, by path or file name."
    ),
    jobs: int | None = options.JOBS,
) -> None:
    """Take a person, or some of their photos, out of a model."""
    with running(jobs), el.edit(model) as loaded:
        count = el.remove(loaded, label, photos or ())
    print(f"Removed {counted(count, 'photo')} of {printable(label)}.")


def rename(
    model: Path = options.MODEL,
    old: str = Argument(..., metavar="OLD", help="A label of the model."),
    new: str = Argument(..., metavar="NEW", help="Its new name."),
    merge: bool = Option(False, "--merge", help="If NEW exists, merge the two without asking."),
    jobs: int | None = options.JOBS,
) -> None:
    """Correct a person's name, or merge two people."""

    def edit(merge: bool) -> int:
        with el.edit(model) as loaded:
            return el.rename(loaded, old, new, merge=merge)

    with running(jobs):
        from eigenlens.tasks._rename import WouldMergeError

        try:
            count = edit(merge)
        except WouldMergeError as error:  # the file is not locked while the user thinks
            if not _agrees(error.question):
                raise el.InputError("Nothing was renamed. --merge says yes beforehand.") from None
            count = edit(True)
    print(f"Renamed {printable(old)} to {printable(new)}, with {counted(count, 'photo')}.")


def _agrees(question: str) -> bool:
    try:
        return confirm(printable(question), err=True)
    except Abort:  # there is no input to read
        return False
