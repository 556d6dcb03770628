"""What the API does, for a model file that may change under it."""

import base64
import io
import threading
from pathlib import Path
from typing import Any

from PIL import Image
from sklearn.pipeline import Pipeline

from eigenlens._files import file_error
from eigenlens._types import Array
from eigenlens.io._read import read_image
from eigenlens.model.store._file import load
from eigenlens.model.streams._files import decoding_size
from eigenlens.ops.pixels._grey import normalize
from eigenlens.ops.pixels._resize import cast_pixels, fit_within, resize
from eigenlens.steps.classify._base import Gallery
from eigenlens.tasks._enrol import add, edit, remove
from eigenlens.tasks._evidence import evidence_colours, evidence_map
from eigenlens.tasks._identify import classifier_of, identify
from eigenlens.tasks._summary import summarize

_EXPLAINED = 8  # faces of one photo; each costs fifty predictions


def _evidence_picture(model: Pipeline, crop: Array) -> str:
    size = fit_within(crop.shape, 256)
    grey = cast_pixels(255 * normalize(resize(crop, size)[None], "range")[0], "uint8")
    overlay = Image.fromarray(evidence_colours(resize(evidence_map(model, crop), size)))
    file = io.BytesIO()
    Image.alpha_composite(Image.fromarray(grey).convert("RGBA"), overlay).save(file, "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


class Service:
    """Edits work on a fresh copy of the file, so a prediction never sees half of one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._loading = threading.Lock()
        self._loaded: tuple[Any, Pipeline] | None = None

    def model(self) -> Pipeline:
        """The model as it is on disk now: the command line may have edited it."""
        with self._loading:
            try:
                status = self.path.stat()
            except OSError as error:
                raise file_error(self.path, error) from None
            stamp = status.st_ino, status.st_mtime_ns, status.st_size
            if self._loaded is None or self._loaded[0] != stamp:
                self._loaded = stamp, load(self.path)
            return self._loaded[1]

    def _decode(self, data: bytes, model: Pipeline) -> Array:
        return read_image(io.BytesIO(data), shrink_to=decoding_size(model.steps[0][1]))

    def describe(self) -> dict[str, Any]:
        model = self.model()
        classifier, summary = classifier_of(model), summarize(model)
        photos: dict[Any, list[str]] = {label: [] for label in summary["labels"]}
        if isinstance(classifier, Gallery):
            for code, source in zip(classifier.gallery_classes_, classifier.sources_, strict=True):
                photos[summary["labels"][code]].append(source)
        return {
            "name": self.path.name,
            "recipe": summary["recipe"],
            "score": summary["score"],
            "editable": isinstance(classifier, Gallery),
            "labels": [{"label": label, "photos": sources} for label, sources in photos.items()],
        }

    def predict(self, data: bytes, top: int, evidence: bool) -> dict[str, Any]:
        model = self.model()
        results = []
        for index, answer in enumerate(identify(model, self._decode(data, model), top=top)):
            results.append(answer.to_json())
            if evidence and answer.crop is not None and index < _EXPLAINED:
                results[-1]["evidence"] = _evidence_picture(model, answer.crop)
        return {"answers": results}

    def enrol(self, label: str, data: bytes, name: str) -> dict[str, int]:
        image = self._decode(data, self.model())
        with edit(self.path) as model:
            return {"photos": add(model, label, [image], names=[name])}

    def remove(self, label: str, photo: str | None) -> dict[str, int]:
        with edit(self.path) as model:
            return {"photos": remove(model, label, [] if photo is None else [photo])}
