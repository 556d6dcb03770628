"""From labelled files to a fitted model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from eigenlens._errors import InputError
from eigenlens._files import PathLike
from eigenlens._progress import first_few, note, progress
from eigenlens._types import Array
from eigenlens.faces._crop import FaceCrop
from eigenlens.io._dataset import Dataset, read_dataset
from eigenlens.model.recipes._auto import SAMPLE_SIDE, choose_recipe
from eigenlens.model.recipes._recipes import recipe as make_recipe
from eigenlens.model.recipes._settings import apply_settings, use_device
from eigenlens.model.streams._files import Files
from eigenlens.model.streams._fit import fit_steps
from eigenlens.model.streams._reading import intake_steps, read_all, read_sample
from eigenlens.steps.classify._base import Gallery


def pick_recipe(name: str, data: Dataset) -> tuple[str, str]:
    """The recipe that ``name`` stands for on this data, and for "auto" the reason."""
    if name != "auto":
        return name, ""
    progress("Choosing a recipe")
    files = Files(data.paths)
    return choose_recipe(
        data.labels, lambda chosen: [image for image, _ in files[chosen].read(SAMPLE_SIDE)]
    )


def start_model(
    name: str, paths: Array, settings: Mapping[str, Any] | None, detect: bool | None, device: str
) -> Pipeline:
    """A recipe with its settings applied, and its intake steps fitted on a sample of the files."""
    model = make_recipe(
        name, detect="auto" if detect is None and name != "texture" else bool(detect)
    )
    apply_settings(use_device(model, device), settings or {})
    fitted: tuple[Any, ...] = ()
    for step in intake_steps(model):
        progress("Looking at a sample")
        step.fit(read_sample(Files(paths, fitted), step.sample_size))
        if isinstance(step, FaceCrop):
            if detect is None:
                note(step.describe_choice())
            if step.framing_ is None:
                del model.steps[0]
                continue
        fitted += (step,)
    return model


def require_labels(data: Dataset, usable: Array) -> None:
    if lost := sorted(set(data.labels) - set(data.labels[usable])):
        note(f"No usable image is left of: {first_few(lost)}")
    if not usable.any():
        raise InputError("None of the training images can be used.")


def train(
    data: PathLike | Dataset,
    recipe: str = "auto",
    *,
    settings: Mapping[str, Any] | None = None,
    detect: bool | None = None,
    skip_bad: bool = False,
    device: str = "cpu",
) -> Pipeline:
    """Fit a recipe on labelled image files, reading them in batches.

    Parameters
    ----------
    data : path or Dataset
        A folder with one subfolder for each label, or a CSV label file.
    recipe : str, default "auto"
        A name that `recipe` takes.
    settings : dict, optional
        Parameters by ``"step.param"``.
    detect : bool, optional
        Whether to look for the main face in each image. By default a sample decides.
    skip_bad : bool, default False
        Leave out files that cannot be read. By default they are all listed in an `InputError`.
    device : {"cpu", "cuda"}, default "cpu"
        As for `use_device`.

    Returns
    -------
    Pipeline

    Examples
    --------
    >>> import eigenlens as el
    >>> el.train(sample_folder / "train", "lbph").classes_.tolist()
    ['brick', 'grass', 'gravel']
    """
    dataset = read_dataset(data)
    name, reason = pick_recipe(recipe, dataset)
    if reason:
        note(f"Picked the recipe {name}: {reason}")
    model = start_model(name, dataset.paths, settings, detect, device)
    reading = read_all(dataset.paths, model, skip_bad, len(dataset))
    require_labels(dataset, reading.usable)
    used = dataset.take(np.flatnonzero(reading.usable))
    fit_steps(
        model.steps[reading.n_steps :], reading.stream, used.labels.astype(str), used.paths.tolist()
    )
    model.about |= {"picked because": reason} if reason else {}
    if not isinstance(model[-1], Gallery):  # a gallery counts its own, through edits
        model.about["training images"] = str(len(used))
    return model
