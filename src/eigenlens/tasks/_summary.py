"""Says what is in a model."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from eigenlens.model._model import Model
from eigenlens.model._structure import all_steps, own_steps

_FINDINGS = (
    "size_",
    "detect_",
    "small_faces_",
    "n_components_",
    "n_row_components_",
    "gamma_",
    "share_",
    "colour_",
    "colour_share_",
    "threshold_",
    "scale_",
    "aligns_",
    "smoothing_",
)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return f"array {' x '.join(map(str, value.shape))}"
    return value.item() if isinstance(value, np.generic) else value


def _describe_step(name: str, step: Any) -> dict[str, Any]:
    settings = {key: _plain(value) for key, value in step.get_params().items()}
    learned = {key[:-1]: _plain(getattr(step, key)) for key in _FINDINGS if hasattr(step, key)}
    return {"name": name, "type": type(step).__name__, "settings": settings, "learned": learned}


def _holdings(model: Model) -> str:
    parts = [f"{step.keeps} (in the step {name})" for name, step in own_steps(model) if step.keeps]
    if model.gallery and (bases := model.learned_bases):
        parts.append(f"traces of removed people, in {', '.join(bases)}")
    return (
        f"This file holds {'; '.join(parts) or 'only settings'}. "
        "If the images show people, this is biometric data, which can partly reveal them."
    )


def summarize(model: Pipeline) -> dict[str, Any]:
    """Describe a fitted model, as ``eigenlens info --json`` does.

    Examples
    --------
    >>> import eigenlens as el
    >>> el.summarize(el.train(sample_folder / "train", "lbph"))["photos_per_label"]
    {'brick': 8, 'grass': 8, 'gravel': 8}
    """
    model = Model.of(model) if isinstance(model, Pipeline) else Model([("model", model)])
    summary: dict[str, Any] = {"recipe": None, **model.about}
    summary |= {"training images": str(model.n_train_)} if model.n_train_ else {}
    if model.has_head:
        summary |= {"labels": model.head.classes_.tolist(), "score": model.head.score_kind}
        summary["answers_unknown"] = model.answers_unknown
    if model.gallery:
        counts = np.bincount(model.gallery.gallery_classes_).tolist()
        summary["n_photos"] = sum(counts)
        summary["photos_per_label"] = dict(zip(summary["labels"], counts, strict=True))
    summary["steps"] = [_describe_step(name, step) for name, step in all_steps(model)]
    return summary | {"contents": _holdings(model)}
