"""From labelled files to a fitted model."""

from collections.abc import Mapping
from typing import Any

from sklearn.pipeline import Pipeline

from eigenlens.io._dataset import Data
from eigenlens.io._pictures import Pictures
from eigenlens.model._intake import caching_searches
from eigenlens.model._model import Model
from eigenlens.recipes._blueprint import Blueprint
from eigenlens.recipes._layouts import read_for


@caching_searches
def train(
    data: Data,
    recipe: str | Pipeline = "auto",
    *,
    settings: Mapping[str, Any] | None = None,
    detect: bool | None = None,
    skip_bad: bool = False,
    device: str | None = None,
) -> Model:
    """Fit a recipe on labelled image files, reading them in batches.

    Parameters
    ----------
    data : path, Dataset or DataFrame
        A folder with one subfolder for each label, or a label file or a table like one. For
        `defects`, also a folder of good pictures, or one in MVTec AD's layout. For
        `segments`, a folder of pictures and their masks.
    recipe : str or Pipeline, default "auto"
        A name that `recipe` takes, or your own pipeline, of which a clone is fitted.
    settings : dict, optional
        Parameters by ``"step.param"``.
    detect : bool, optional
        Whether to look for the main face in each image. By default a sample decides.
    skip_bad : bool, default False
        Leave out files that cannot be read. By default they are all listed in an `InputError`.
    device : {"cpu", "cuda"}, optional
        As for `use_device`. Recipes run on the CPU unless it is given.

    Returns
    -------
    Pipeline

    Examples
    --------
    >>> import eigenlens as el
    >>> el.train(sample_folder / "train", "lbph").classes_.tolist()
    ['brick', 'grass', 'gravel']
    """
    dataset, pick = read_for(data, blueprint := Blueprint(recipe, settings, detect, device))
    pictures = Pictures.of_dataset(dataset)
    model = blueprint.start(
        pictures, dataset.labels, pick or blueprint.pick(pictures, dataset.labels)
    )
    model.fit_rest(pictures, dataset.labels, skip_bad)
    return model
