"""The commands ``train`` and ``features``."""

from pathlib import Path
from time import perf_counter
from typing import Annotated

from typer import Option

import eigenlens as el
from eigenlens._progress import counted
from eigenlens.cli import _options as options
from eigenlens.cli._console import printable, running


def train(
    data: options.Data,
    output: Annotated[
        Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")
    ],
    recipe: options.Recipe = "auto",
    label: options.LabelColumn = None,
    label_pattern: options.LabelPattern = None,
    settings: options.Settings = None,
    detect: options.Detect = None,
    min_face: options.MinFace = None,
    false_accept_rate: options.FalseAcceptRate = None,
    skip_bad: options.SkipBad = False,
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
    device: options.Device = "cpu",
) -> None:
    """Learn the labels of DATA, and save a model."""
    start, changes = perf_counter(), options.parse_settings(settings, min_face, false_accept_rate)
    with running(jobs, cluster, device):
        from eigenlens.model.store._file import check_model_target

        check_model_target(output)
        (source,) = options.labelled([data], label, label_pattern)
        model = el.train(
            source, recipe, settings=changes, detect=detect, skip_bad=skip_bad, device=device
        )
        el.save(model, output)
    learned = f"{model.name}, {counted(len(model.classes_), 'label')}"
    print(f"Saved {printable(output)} ({learned}) in {perf_counter() - start:.1f} s.")


def features(
    data: options.Data,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="A .npz, .npy or .csv file.")
    ],
    recipe: Annotated[str | None, Option(metavar="NAME", help=options.RECIPE_HELP)] = None,
    model: options.SavedModel = None,
    every_face: Annotated[
        bool, Option("--every-face", help="Take subfolders for no labels, and describe each face.")
    ] = False,
    label: options.LabelColumn = None,
    label_pattern: options.LabelPattern = None,
    settings: options.Settings = None,
    detect: options.Detect = None,
    min_face: options.MinFace = None,
    skip_bad: options.SkipBad = False,
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
    device: options.Device = "cpu",
) -> None:
    """Write the features of each labelled image, or of each face in unlabelled ones."""
    options.refuse_with_model(model, recipe, settings, detect)
    options.at_most_one(
        {"--every-face": every_face, "--label or --label-pattern": label or label_pattern}
    )
    changes = options.parse_settings(settings, min_face)
    with running(jobs, cluster, device):
        from eigenlens.io._dataset import is_unlabelled

        (images,) = options.labelled([data], label, label_pattern)
        by_face = every_face or is_unlabelled(images)
        source = options.load_model(model, min_face, device) if model else recipe or "auto"
        shape = el.write_features(
            images,
            output,
            source,
            every_face=every_face,
            settings=changes,
            detect=detect,
            skip_bad=skip_bad,
            device=device,
        )
    rows = counted(shape[0], "face" if by_face else "image")
    print(f"Wrote {counted(shape[1], 'feature')} for {rows} to {printable(output)}.")
