"""What the API does, for a model file that may change under it."""

import base64
import io
import threading
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from eigenlens._files import file_error
from eigenlens._types import Array
from eigenlens.faces._region import Region
from eigenlens.io._read import read_image
from eigenlens.model._model import Model
from eigenlens.model.recipes._settings import with_min_face
from eigenlens.model.store._builtin import model_file
from eigenlens.model.store._file import edit, load
from eigenlens.ops.pixels._grey import normalize
from eigenlens.ops.pixels._resize import cast_pixels, fit_within, resize
from eigenlens.tasks._enrol import add, remove
from eigenlens.tasks._evidence import evidence_colours, evidence_map
from eigenlens.tasks._identify import identify

_EXPLAINED = 8  # faces of one photo; each costs fifty predictions


def _evidence_picture(model: Model, crop: Array) -> str:
    size = fit_within(crop.shape, 256)
    grey = cast_pixels(255 * normalize(resize(crop, size)[None], "range")[0], "uint8")
    overlay = Image.fromarray(evidence_colours(resize(evidence_map(model, crop), size)))
    file = io.BytesIO()
    Image.alpha_composite(Image.fromarray(grey).convert("RGBA"), overlay).save(file, "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


class Service:
    """Edits work on a fresh copy of the file, so a prediction never sees half of one."""

    def __init__(self, path: Path, min_face: int | None = None) -> None:
        self.path, self.min_face = path, min_face
        self._loading = threading.Lock()
        self._loaded: tuple[Any, Model] | None = None

    def model(self) -> Model:
        """The model as it is on disk now: the command line may have edited it."""
        with self._loading:
            try:
                status = Path(model_file(self.path)).stat()
            except OSError as error:
                raise file_error(self.path, error) from None
            stamp = status.st_ino, status.st_mtime_ns, status.st_size
            if self._loaded is None or self._loaded[0] != stamp:
                self._loaded = stamp, with_min_face(Model.of(load(self.path)), self.min_face)
            return self._loaded[1]

    def warm_up(self) -> None:
        """Load or compile every kernel that an answer needs, so that the first one is quick."""
        model, image = self.model(), np.random.default_rng(0).integers(0, 256, (160, 160), np.uint8)
        identify(model, image)
        model.answer([Region(model.intake().whole(image))], 1)

    def describe(self) -> dict[str, Any]:
        model = self.model()
        labels = model.head.classes_.tolist()
        photos: dict[Any, list[str]] = {label: [] for label in labels}
        if gallery := model.gallery:
            for code, source in zip(gallery.gallery_classes_, gallery.sources_, strict=True):
                photos[labels[code]].append(source)
        return {
            "name": self.path.name,
            "recipe": model.recipe,
            "score": model.head.score_kind,
            "editable": bool(gallery),
            "labels": [{"label": label, "photos": sources} for label, sources in photos.items()],
        }

    def predict(self, data: bytes, top: int, evidence: bool) -> dict[str, Any]:
        model = self.model()
        results = []
        for index, answer in enumerate(identify(model, read_image(io.BytesIO(data)), top=top)):
            results.append(answer.to_json())
            if evidence and answer.crop is not None and index < _EXPLAINED:
                results[-1]["evidence"] = _evidence_picture(model, answer.crop)
        return {"answers": results}

    def enrol(self, label: str, data: bytes, name: str) -> dict[str, int]:
        image = read_image(io.BytesIO(data))
        with edit(self.path) as model:
            return {"photos": add(model, label, [image], names=[name], min_face=self.min_face)}

    def remove(self, label: str, photo: str | None) -> dict[str, int]:
        with edit(self.path) as model:
            return {"photos": remove(model, label, [] if photo is None else [photo])}
