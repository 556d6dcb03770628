"""The same jobs done with OpenCV, scikit-image, scikit-learn and NumPy."""

import os
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
from skimage.feature import local_binary_pattern
from sklearn.decomposition import PCA
from sklearn.svm import LinearSVC


def on_all_cores(work, items):
    """OpenCV and scikit-image release the GIL, so threads speed them up."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(work, items))


def opencv_fit(create, images, labels):
    recogniser = create()
    recogniser.train(list(images), labels)
    return recogniser


def opencv_predict(recogniser, images):
    return np.array(on_all_cores(lambda image: recogniser.predict(image)[0], images))


class LbpPcaSvm:
    """The recipe ``lbp-pca-svm``, in float32 and with the fastest exact PCA solver."""

    def __init__(self, radius):
        self.radius = radius

    def _describe(self, image):
        even = cv2.equalizeHist(cv2.resize(image, (64, 64), interpolation=cv2.INTER_AREA))
        codes = local_binary_pattern(even, 8, self.radius).astype(np.intp)
        cells = np.arange(64) // 16
        fine = (
            np.bincount((codes + 256 * (4 * cells[:, None] + cells)).ravel(), minlength=4096) / 256
        )
        middle = fine.reshape(2, 2, 2, 2, 256).mean((1, 3))
        return np.r_[middle.mean((0, 1)), middle.ravel(), fine].astype(
            np.float32
        ), even.ravel() / np.float32(255)

    def _parts(self, images):
        return [np.stack(part) for part in zip(*on_all_cores(self._describe, images), strict=True)]

    def fit(self, images, labels, solver="covariance_eigh"):
        self.pcas = [PCA(0.9, svd_solver=solver) for _ in range(2)]
        scores = [
            pca.fit_transform(p) for pca, p in zip(self.pcas, self._parts(images), strict=True)
        ]
        self.svm = LinearSVC(dual=False).fit(np.hstack(scores), labels)
        return self

    def predict(self, images):
        scores = [pca.transform(p) for pca, p in zip(self.pcas, self._parts(images), strict=True)]
        return self.svm.predict(np.hstack(scores))


def twodpca_fit(images, share=0.8):
    """float32, with every product as one matrix multiplication."""
    values = images.astype(np.float32)
    lines = (values - values.mean(0)).reshape(-1, images.shape[2])
    variances, vectors = np.linalg.eigh(lines.T @ lines)
    count = np.searchsorted(np.cumsum(variances[::-1]), share * variances.sum()) + 1
    axes = np.ascontiguousarray(vectors[:, ::-1][:, :count])
    return axes, _twodpca_columns(values, axes)


def _twodpca_columns(values, axes):
    columns = (axes.T @ values.reshape(-1, len(axes)).T).reshape(axes.shape[1], len(values), -1)
    return columns, np.einsum("cij,cij->ci", columns, columns)


def twodpca_nearest(model, images):
    axes, (gallery, sizes) = model
    probes, probe_sizes = _twodpca_columns(images.astype(np.float32), axes)
    total = 0
    for column in range(len(gallery)):
        squared = (-2 * probes[column]) @ gallery[column].T
        squared += sizes[column]
        squared += probe_sizes[column][:, None]
        total += np.sqrt(np.maximum(squared, 0, out=squared), out=squared)
    return total.argmin(1)


def texture_predict(training, labels, tests):
    """riu2 histograms at three radii, and the nearest neighbour by chi-square."""

    def describe(image):
        codes = [(local_binary_pattern(image, 8 * r, r, "uniform"), 8 * r + 2) for r in (1, 2, 3)]
        return np.concatenate(
            [np.bincount(c.astype(int).ravel(), minlength=n) / c.size for c, n in codes]
        )

    known, probes = (np.stack(on_all_cores(describe, images)) for images in (training, tests))
    return labels[[((known - p) ** 2 / (known + p + 1e-12)).sum(1).argmin() for p in probes]]
