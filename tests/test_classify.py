import naive
import numpy as np
import pytest
from sklearn.svm import LinearSVC

import eigenlens as el
from eigenlens.store._retired import MirroredKernelRidge


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "chi2", "columns"])
@pytest.mark.parametrize("rule", ["image", "class_mean"])
@pytest.mark.parametrize("dtype", ["u1", "u2", "f4", "f8"])
def test_distances_equal_the_reference(metric, rule, dtype):
    rng = np.random.default_rng(0)
    samples = (rng.integers(0, 256, (17, 61, 9)) * (rng.random((17, 61, 9)) < 0.3)).astype(dtype)
    known, probes, labels = samples[:14], samples[14:], np.arange(14) % 5
    groups = [known[labels == label] for label in range(5)]
    groups = groups if rule == "image" else [[group.mean(0)] for group in groups]
    expected = [
        [min(naive.distance(probe, other, metric) for other in group) for group in groups]
        for probe in probes
    ]
    scores = el.NearestNeighbor(metric, rule=rule).fit(known, labels).class_scores(probes)
    assert np.allclose(-scores, expected, 1e-10 if dtype == "f8" else 1e-5)


@pytest.mark.parametrize("metric", ["euclidean", "chi2", "columns"])
@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_a_copy_is_at_distance_zero_in_any_batch(metric, scale):
    known = (np.random.default_rng(0).random((1100, 8, 5)) * scale).astype("f4")
    model = el.NearestNeighbor(metric).fit(known, np.arange(1100))
    scores = model.class_scores(known)
    assert not scores.diagonal().any()
    assert np.array_equal(scores.argmax(1), np.arange(1100))
    with el.use_jobs(1):
        assert np.allclose(model.class_scores(known[700:701]), scores[700], 1e-4, 0)


def test_metrics_refuse_what_they_cannot_compare():
    for metric, message in (("chi2", "Negative"), ("columns", "matrices")):
        with pytest.raises(el.InputError, match=message):
            el.NearestNeighbor(metric).fit([[-1, 2]], ["a"])


def blobs(counts, spread=1.0, width=10, seed=0):
    labels = np.repeat(np.arange(len(counts)), counts)
    return 1.5 * np.eye(width)[labels] + np.random.default_rng(seed).normal(
        0, spread, (len(labels), width)
    ), labels


@pytest.mark.parametrize("solver", ["newton", "liblinear"])
@pytest.mark.parametrize("counts", [(150, 40), (90, 40, 20)])
@pytest.mark.parametrize("weights", [None, "balanced"])
@pytest.mark.parametrize("spread", [0.1, 1])
def test_svm_equals_scikit_learn(solver, counts, weights, spread):
    rows, labels = blobs(counts, spread)
    expected = (
        LinearSVC(C=3, class_weight=weights, dual=False, tol=1e-12)
        .fit(rows, labels)
        .decision_function(rows)
    )
    ours = el.LinearSVM(3, balanced=bool(weights), solver=solver).fit(rows, labels)
    assert np.allclose(
        ours.decision_function(rows), expected, atol=1e-5 if solver == "newton" else 0.02
    )


@pytest.mark.parametrize("n_landmarks", [10_000, 200])
def test_probabilities_are_calibrated_and_the_rare_class_is_kept(n_landmarks):
    model = el.KernelRidge(n_landmarks=n_landmarks).fit(*blobs((1500, 100)))
    rows, labels = blobs((2000, 2000), seed=1)
    chances = model.predict_proba(rows)
    right = chances.argmax(1) == labels
    assert min(right[:2000].mean(), right[2000:].mean()) > 0.75
    for part in np.array_split(np.argsort(chances.max(1)), 4):
        assert chances.max(1)[part].mean() == pytest.approx(right[part].mean(), abs=0.07)


@pytest.mark.parametrize("n_landmarks", [10_000, 100])
def test_a_stray_label_or_few_landmarks_do_not_cost_the_rare_class(n_landmarks):
    rows, labels = blobs((600, 30), 1.2, width=300)
    labels[0] = 2
    probes, truth = blobs((500, 500), 1.2, width=300, seed=1)
    right = el.KernelRidge(n_landmarks=n_landmarks).fit(rows, labels).predict(probes) == truth
    assert min(right[:500].mean(), right[500:].mean()) > 0.45


@pytest.mark.parametrize("n_landmarks", [10_000, 200])
def test_unweighted_probabilities_follow_the_training_mix(n_landmarks):
    model = el.KernelRidge(balanced=False, n_landmarks=n_landmarks).fit(*blobs((900, 100)))
    assert model.predict_proba(blobs((900, 100), seed=1)[0])[:, 1].mean() == pytest.approx(
        0.1, abs=0.02
    )


def test_views_of_one_sample_are_left_out_together():
    rows = np.random.default_rng(0).normal(size=(300, 30))
    model = el.KernelRidge(n_views=2).fit(np.hstack([rows[:200]] * 2), np.arange(200) % 2)
    assert (
        model.predict_proba(np.hstack([rows[200:]] * 2)).max(1).mean() < 0.62
    )  # the labels are noise


@pytest.mark.parametrize("projected", [False, True])
def test_a_mirror_changes_no_answer_of_the_retired_step(projected):
    rows, labels = blobs((40, 40), width=20)
    model = MirroredKernelRidge()
    vars(model).update(vars(el.KernelRidge().fit(rows, labels)), n_even_=10)
    model.mean_ = model.mean_[:10]
    if projected:
        model.axes_, model.axis_steps_ = np.tile(np.eye(10, dtype="i1"), (2, 1)), np.ones(20, "f4")
    model.restore()
    assert model.score(rows, labels) > 0.7
    assert np.allclose(
        model.predict_proba(rows * np.repeat([1, -1], 10)), model.predict_proba(rows), atol=1e-5
    )
    with pytest.raises(el.InputError, match="no longer be fitted"):
        model.fit(rows, labels)


def test_one_sample_a_class():
    rows, labels = blobs((1, 1, 1, 5), 0.05)
    assert el.KernelRidge().fit(rows, labels).score(*blobs((5,) * 4, 0.05, seed=1)) == 1
