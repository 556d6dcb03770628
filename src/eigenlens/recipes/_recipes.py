"""The recipes. Steps are named through the package, so a recipe loads only what it uses."""

from collections.abc import Callable
from typing import Any

from sklearn.pipeline import FeatureUnion, Pipeline

import eigenlens as el
from eigenlens._settings import check_choice

Steps = dict[str, Any]


def _pipeline(**steps: Any) -> Pipeline:
    return Pipeline(list(steps.items()))


def _lbp_pca_svm() -> Steps:
    # Grey scaling changes no LBP code, so only the pixels' branch needs it.
    local = _pipeline(lbp=el.LBPHistogram(grid=(2, 2), pyramid=True), local_pca=el.PCA(0.9))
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


RECIPES: dict[str, Callable[[], Steps]] = {
    "faces": _faces,
    "lbp-pca-svm": _lbp_pca_svm,
    "2dpca": lambda: _nearest("columns", twodpca=el.TwoDPCA(0.8)),
    "eigenfaces": lambda: _nearest("euclidean", pca=el.PCA(0.95)),
    "fisherfaces": lambda: _nearest("euclidean", lda=el.LDA()),
    "kernel-pca": lambda: _nearest("euclidean", kernel_pca=el.KernelPCA(0.95)),
    "lbph": lambda: _nearest("chi2", lbp=el.LBPHistogram(grid=(8, 8), norm="count")),
}


def recipe(name: str = "auto", *, detect: bool | str | None = None) -> Pipeline:
    """Build an unfitted model: a plain scikit-learn pipeline.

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
        model = _pipeline(auto=el.AutoRecipe(detect=detect))
    else:
        detect = name in ("faces", "attribute") and "auto" if detect is None else detect
        model = _pipeline(**({"detect": el.FaceCrop(detect)} if detect else {}), **RECIPES[name]())
    model.about = {"recipe": name}
    return model
