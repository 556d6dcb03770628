"""The recipes. Steps are named through the package, so a recipe loads only what it uses."""

from collections.abc import Callable
from typing import Any

from sklearn.pipeline import FeatureUnion, Pipeline

import eigenlens as el
from eigenlens._errors import SettingError
from eigenlens._progress import note
from eigenlens._settings import check_choice
from eigenlens.ops.pixels._batches import as_images
from eigenlens.steps._validation import check_labels

Steps = dict[str, Any]


def _pipeline(**steps: Any) -> Pipeline:
    return Pipeline(list(steps.items()))


def _lbp_pca_svm() -> Steps:
    # Grey scaling changes no LBP code, so only the pixels' branch needs it.
    local = _pipeline(
        lbp=el.LBPHistogram(grid=(2, 2), pyramid=True, radius=2), local_pca=el.PCA(0.9)
    )
    whole = _pipeline(normalize=el.NormalizeGrey(), global_pca=el.PCA(0.9))
    return {
        "resize": el.Resize((64, 64)),
        "equalize": el.Equalize(),
        "features": FeatureUnion([("local", local), ("global", whole)]),
        "classify": el.LinearSVM(),
    }


def _nearest(metric: str, **steps: Any) -> Steps:
    return {"resize": el.Resize(), **steps, "classify": el.NearestNeighbor(metric)}


def _faces() -> Steps:
    return {
        "resize": el.Resize((80, 64)),
        "describe": el.FaceDescriptor(),
        "classify": el.FaceGallery(),
    }


def _attribute() -> Steps:
    return {
        "resize": el.Resize((112, 112)),
        "describe": el.PatchDescriptor(),
        "classify": el.KernelRidge(regularization=0.015, mirrored=True),
    }


def _texture() -> Steps:
    classifier = el.KernelRidge(n_views=2, n_landmarks=5000)
    return {"describe": el.TextureDescriptor(), "classify": classifier}


RECIPES: dict[str, Callable[[], Steps]] = {
    "faces": _faces,
    "attribute": _attribute,
    "texture": _texture,
    "lbp-pca-svm": _lbp_pca_svm,
    "2dpca": lambda: _nearest("columns", twodpca=el.TwoDPCA(0.8)),
    "eigenfaces": lambda: _nearest("euclidean", pca=el.PCA(0.95)),
    "fisherfaces": lambda: _nearest("euclidean", lda=el.LDA()),
    "kernel-pca": lambda: _nearest("euclidean", kernel_pca=el.KernelPCA(0.95)),
    "lbph": lambda: _nearest("chi2", lbp=el.LBPHistogram(grid=(8, 8), norm="count")),
}


class AutoPipeline(Pipeline):
    """A pipeline whose `fit` first takes the steps of the recipe that suits the data."""

    def __init__(
        self,
        steps: Any,
        *,
        find_faces: Any = None,
        transform_input: Any = None,
        memory: Any = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(steps, transform_input=transform_input, memory=memory, verbose=verbose)
        self.find_faces = find_faces

    def __getitem__(self, key: Any) -> Any:
        return Pipeline(self.steps)[key]  # a slice must not pick again

    def _changed_settings(self) -> dict[str, Any]:
        """Those that differ from the defaults of the recipe that the steps now are."""
        present, kind = Pipeline(self.steps).get_params(), type(self.steps[-2][1])
        options = (
            recipe(name, detect=self.find_faces) for name in ("faces", "attribute", "texture")
        )
        defaults: dict[str, Any] = next(
            (o.get_params() for o in options if type(o.steps[-2][1]) is kind), {}
        )
        own = (
            key for key in present if "__" in key and key in defaults and key != "detect__detect"
        )
        return {key: present[key] for key in own if repr(present[key]) != repr(defaults[key])}

    def fit(self, X: Any, y: Any = None, **params: Any) -> Any:
        from eigenlens.model.recipes._auto import choose_recipe

        images = as_images(X)
        name, reason = choose_recipe(
            check_labels(y, len(images)), lambda chosen: [images[i] for i in chosen]
        )
        note(f"Picked the recipe {name}: {reason}")
        picked, changes = recipe(name, detect=self.find_faces), self._changed_settings()
        if foreign := changes.keys() - picked.get_params().keys():
            raise SettingError(f"auto picked {name}, which has no parameter {min(foreign)}.")
        self.steps: Any = picked.set_params(**changes).steps
        self.about = {"recipe": name, "picked because": reason}
        return super().fit(images, y, **params)


def recipe(name: str = "auto", *, detect: bool | str | None = None) -> Pipeline:
    """Build an unfitted model: a scikit-learn pipeline.

    It takes a stack ``(n_images, height, width)`` or a list of grey images of any sizes.

    Parameters
    ----------
    name : str, default "auto"
        "faces", "attribute" or "texture"; "auto", which picks among those three; or the textbook
        methods "lbp-pca-svm", "2dpca", "eigenfaces", "fisherfaces", "kernel-pca" and "lbph".
    detect : bool or "auto", optional
        Whether to begin with a `FaceCrop`. The default is "auto" for "faces" and "attribute",
        and False for the others.

    Examples
    --------
    >>> import eigenlens as el
    >>> list(el.recipe("2dpca").named_steps)
    ['resize', 'twodpca', 'classify']
    """
    check_choice("The recipe", name, ("auto", *RECIPES))
    check_choice("detect", detect, (None, "auto", True, False))
    if name == "auto":
        model = AutoPipeline(recipe("faces", detect=detect).steps, find_faces=detect)
    else:
        detect = name in ("faces", "attribute") and "auto" if detect is None else detect
        model = _pipeline(**({"detect": el.FaceCrop(detect)} if detect else {}), **RECIPES[name]())
    model.about = {"recipe": name}
    return model
