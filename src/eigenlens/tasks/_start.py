"""A model of faces that has nobody in it yet."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from eigenlens._files import PathLike, lock_for
from eigenlens.io._pictures import Pictures
from eigenlens.model._model import Model
from eigenlens.model.recipes._recipes import recipe
from eigenlens.model.store._file import check_model_target, edit, save
from eigenlens.steps.classify._embedding_gallery import N_VALUES

NOBODY = ""  # which no user's label can be


def empty_gallery() -> Model:
    """A gallery needs a row, so this has one of `NOBODY`, which resembles no face."""
    model = recipe("faces", detect=True)
    model.fit_intake(Pictures.of([np.zeros((1, 1), np.uint8)]))
    model.head.fit(np.zeros((1, N_VALUES), np.float32), np.array([NOBODY], object))
    return model


@contextmanager
def edit_or_start(path: PathLike) -> Iterator[Model]:
    """As `edit`. If there is no such file, the block must enrol someone, and then there is."""
    if not Path(path).exists():
        check_model_target(path)
        with lock_for(path):
            if not Path(path).exists():
                yield (model := empty_gallery())
                assert model.gallery
                model.gallery.edit(~model.gallery.rows_of(NOBODY))
                save(model, path)
                return
    with edit(path) as loaded:
        yield Model.of(loaded)
