import base64
import csv
import json
import re
import shutil
from collections import Counter
from dataclasses import replace
from html import escape

import numpy as np
import pytest
from PIL import Image
from scipy.stats import binomtest
from skimage import data
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline
from support import MARKUP, RECIPES, cli, cli_json, portrait, write_image, write_people

import eigenlens as el
from eigenlens.evaluation._result import rate


def random_labels_with_and_without_groups(folder, picture):
    labels = np.random.default_rng(0).permutation(np.arange(80) % 2)
    rows = [
        f"{write_image(folder / f'{p}-{t}.png', picture(p, t)).name},{labels[p]},{p}"
        for p in range(80)
        for t in range(4)
    ]
    (folder / "labels.csv").write_text("\n".join(["path,label,person", *rows]))
    command = ["evaluate", folder / "labels.csv", "--recipe", "lbph"]
    return *cli_json(*command, "--group", "person"), *cli_json(*command)


def test_grouped_evaluation_of_random_labels_scores_at_chance(tmp_path):
    """A person's takes are near-copies, so they stay together even without the column."""
    for result in random_labels_with_and_without_groups(tmp_path, portrait):
        low, high = result["accuracy_interval"]
        assert abs(result["accuracy"] - 0.5) < 0.15 and high - low > 0.15


def test_without_groups_other_photos_of_a_person_flatter_the_result(tmp_path):
    def picture(person, take):
        return portrait(person) // 3 * 2 + portrait(100 + 4 * person + take) // 3

    grouped, shuffled = random_labels_with_and_without_groups(tmp_path, picture)
    assert abs(grouped["accuracy"] - 0.5) < 0.15
    assert shuffled["accuracy"] > grouped["accuracy"] + 0.1


def test_duplicates_stay_together_and_are_reported(folders, tmp_path, notes):
    copies = shutil.copytree(folders / "train", tmp_path / "copies")
    for index, file in enumerate(sorted(copies.glob("*/*.png"))):
        write_image(file, portrait(index))  # now no image says anything about another
        Image.open(file).resize((92, 112), Image.Resampling.LANCZOS).save(
            file.with_suffix(".jpg"), quality=90
        )
    (result,) = el.evaluate(copies, ["eigenfaces"], split=el.Split("leave-one-out"))
    assert "24 duplicate images" in notes.text and result.accuracy.value < 0.45
    write_image(tmp_path / "test/p0/copy.bmp", portrait(0))
    write_image(tmp_path / "test/p0/other.bmp", portrait(50))
    assert el.evaluate(copies, ["lbph"], test=tmp_path / "test")[0].n_crossing == 1
    assert "copy.bmp = " in notes.text


def test_steps_that_learn_see_no_test_image_and_others_run_once(folders, monkeypatch):
    calls = Counter()
    fit, describe = el.PCA.fit, el.FaceEmbedding.transform
    monkeypatch.setattr(
        el.PCA, "fit", lambda self, X, y=None: calls.update([len(X)]) or fit(self, X)
    )
    monkeypatch.setattr(
        el.FaceEmbedding,
        "transform",
        lambda self, X: calls.update(described=len(X)) or describe(self, X),
    )
    with el.use_jobs(1):
        el.evaluate(folders / "train", ["eigenfaces", "faces"], split=el.Split(count=4))
    assert calls.pop("described") < 30 and calls[18] == 4 and max(calls) == 18


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "split",
    [el.Split(), el.Split("random", 3), el.Split("first", 2), el.Split("leave-one-out")],
    ids=str,
)
def test_no_split_divides_a_group(split, seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(0, 40, 100)
    rounds = split.test_sets(np.where(rng.random(100) < 0.9, groups % 3, 0), groups)
    for tested in rounds:
        assert not set(groups[tested]) & set(np.delete(groups, tested))
    if split.kind in ("folds", "leave-one-out"):
        assert sorted(np.concatenate(rounds)) == list(range(100))


def test_splits_are_stratified():
    labels, groups = np.repeat([0, 1], [40, 10]), np.arange(50)
    assert [np.bincount(labels[t]).tolist() for t in el.Split().test_sets(labels, groups)] == [
        [8, 2]
    ] * 5
    assert [
        np.bincount(labels[t]).tolist()
        for t in el.Split("random", 2, 0.3).test_sets(labels, groups)
    ] == [[12, 3]] * 2
    assert el.Split("first", 9).test_sets(labels, groups)[0].tolist() == [*range(9, 40), 49]


@pytest.mark.parametrize("n_right", [0, 17, 50])
def test_intervals_are_wilsons_and_repeats_do_not_narrow_them(n_right):
    right, expected = np.arange(50) < n_right, binomtest(n_right, 50).proportion_ci(method="wilson")
    for repeats in (1, 10):
        assert np.allclose(
            rate(np.tile(right, repeats), np.tile(np.arange(50), repeats))[1:3], expected, atol=1e-6
        )


def test_figures_worked_by_hand(folders, tmp_path):
    rows = [
        ("p0/8", "p0", "a"),
        ("p0/9", "p0", "a"),
        ("p1/8", "p0", "b"),
        ("p2/8", "p2", "b"),
        ("p3/8", "new", "b"),
    ]
    lines = [f"{folders}/test/{name}.png,{label},{site}" for name, label, site in rows]
    (tmp_path / "test.csv").write_text("\n".join(["path,label,site", *lines]))
    cli("train", folders / "train", "-o", tmp_path / "model", "--recipe", "2dpca")
    (fresh,) = cli_json(
        "evaluate", folders / "train", "--test", tmp_path / "test.csv", "--recipe", "2dpca"
    )
    (saved,) = cli_json("evaluate", tmp_path / "test.csv", "--model", tmp_path / "model")
    for result in (fresh, saved):
        assert (result["n_train"], result["n_test"], result["accuracy"], result["baseline"]) == (
            24,
            5,
            0.6,
            0.6,
        )
        assert result["balanced_accuracy"] == pytest.approx((2 / 3 + 1 + 0) / 3)
        assert (result["rank"]["1"], result["rank"]["10"]) == (0.6, 0.8)
        assert [site["accuracy"] for site in result["by"]["site"].values()] == [1, 1 / 3]


def test_an_image_without_a_face_counts_as_wrong(tmp_path):
    for name, image in (
        ("train/a/1", data.astronaut()),
        ("test/a/1", data.astronaut()[:400]),
        ("test/a/2", data.brick()),
    ):
        write_image(tmp_path / f"{name}.png", image)
    (result,) = cli_json(
        "evaluate", tmp_path / "train", "--test", tmp_path / "test", "--report", tmp_path / "r.html"
    )
    assert (result["accuracy"], result["n_no_face"]) == (0.5, 1)


def test_strangers_given_or_held_out(folders):
    for extra, count in ((["--strangers", folders / "strangers"], 8), ([], 6)):
        (result,) = cli_json(
            "evaluate", folders / "train", "--test", folders / "test", "--recipe", "faces", *extra
        )
        assert result["strangers"]["n_strangers"] == count
        assert result["strangers"]["at_threshold"] == {"strangers_accepted": 0, "known_missed": 0}


def test_a_side_figure_never_costs_the_main_result(folders):
    options = ["--first", 2, "--recipe", "fisherfaces", "--set", "lda.n_components=5"]
    (result,) = cli_json("evaluate", folders / "train", *options)
    assert result["accuracy"] == 1 and "strangers" not in result
    assert "New labels were not tested" in cli("evaluate", folders / "train", *options).stderr
    own = make_pipeline(el.PCA(9), LinearDiscriminantAnalysis(n_components=5), el.NearestNeighbor())
    first, second = el.evaluate(folders / "train", [own, own], test=folders / "test")
    assert first.accuracy.value == 1 and second.recipe == f"{first.recipe} (2)"


@pytest.mark.parametrize("protocol", [[], ["--leave-one-out"], ["--splits", 2], ["--first", 1]])
def test_one_photo_a_person_cannot_be_tested(protocol, tmp_path):
    result = cli("evaluate", write_people(tmp_path, takes=[0]), *protocol, status=1)
    assert "only one distinct image" in result.stderr and not result.stdout


def test_a_test_set_of_other_labels_cannot_be_tested(folders):
    result = cli("evaluate", folders / "train", "--test", folders / "strangers", status=1)
    assert "no test image has a label that is in training" in result.stderr


@pytest.mark.slow
def test_the_report_shows_what_applies_and_keeps_labels_as_text(folders, tmp_path):
    test = shutil.copytree(folders / "test", tmp_path / "test")
    (test / "p0").rename(test / MARKUP)
    (test / "p1").rename(test / "$\\x$ 顔")
    recipes = [part for name in RECIPES for part in ("--recipe", name)]
    cli(
        "evaluate",
        folders / "train",
        "--test",
        test,
        *recipes,
        "--report",
        tmp_path / "report.html",
    )
    page = (tmp_path / "report.html").read_text()
    sections = dict(zip(RECIPES, page.split('<h2 id="recipe')[1:], strict=True))
    shown = {name: set(re.findall("<h3>(.*?)</h3>", text)) for name, text in sections.items()}
    assert all({"Confusion", "Worst mistakes", "Evidence"} <= figures for figures in shown.values())
    for figure, expected in {
        "Local patterns": "faces attribute texture lbp-pca-svm lbph",
        "Reconstructions": "lbp-pca-svm 2dpca eigenfaces",
        "Mean and components": "lbp-pca-svm 2dpca eigenfaces fisherfaces",
        "Accuracy by components": "lbp-pca-svm 2dpca eigenfaces fisherfaces kernel-pca",
    }.items():
        assert [name for name in RECIPES if figure in shown[name]] == expected.split()
    assert (
        MARKUP not in page
        and escape(MARKUP) in page
        and "http" not in re.sub(r"base64,[^\"]*|http-equiv", "", page)
    )
    confusion = base64.b64decode(re.search(r'base64,([^"]*)', page)[1]).decode()
    assert "&lt;img src=x" in confusion and "$\\x$ 顔" in confusion


def test_evidence_points_at_what_differs():
    first, second = portrait(0), portrait(0).copy()
    second[:20, :20] = portrait(1)[:20, :20]
    evidence = el.evidence_map(el.recipe("lbph").fit([first, second], ["a", "b"]), second)
    assert max(np.unravel_index(evidence.argmax(), evidence.shape)) < 20
    assert np.abs(evidence[36:, 36:]).max() < 0.1 * evidence.max()


def test_the_report_says_where_it_came_from_and_names_each_mistake(folders, tmp_path, monkeypatch):
    test = shutil.copytree(folders / "test", tmp_path / "test")
    (test / "p0/8.png").rename(test / "p1/<odd>.png")
    command = ["evaluate", str(folders / "train"), "--test", str(test), "--recipe", "lbph"]
    command += ["--report", str(tmp_path / "report.html")]
    monkeypatch.setattr("sys.argv", ["eigenlens", *command])
    printed, page = cli(*command).stdout, (tmp_path / "report.html").read_text()
    assert f"<dd>{folders / 'train'}</dd>" in page and f"eigenlens {' '.join(command)}" in page
    assert f"eigenlens {el.__version__}" in page
    assert f"<td>{escape(str(test / 'p1/<odd>.png'))}</td><td>p1</td><td>p0</td>" in page
    # These patterns show no face.
    drawn = [base64.b64decode(svg).decode() for svg in re.findall('base64,([^"]*)', page)]
    words = " ".join([printed, re.sub('base64,[^"]*', "", page), *drawn])
    assert "new labels" in words and not re.search(r"(?<!/)people|stranger", words, re.I)


def test_a_mistake_is_shown_beside_a_picture_of_the_guess(folders, tmp_path):
    write_image(tmp_path / "p0/odd.png", portrait(1, 9))
    (result,) = el.evaluate(folders / "train", "eigenfaces", test=tmp_path)
    partner = el.plots.mistakes(result).axes[1].images[0].get_array()
    assert any(np.array_equal(partner, portrait(1, take)) for take in range(4))


def test_the_confusion_matrix_shows_the_worst_labels(folders):
    (result,) = el.evaluate(folders / "train", "lbph", split=el.Split(count=2))
    # 20 labels are often wrong, one is always wrong in many ways, and 10 never are.
    pairs = [(f"a{i}", guess) for i in range(20) for guess in [f"a{i}"] * 9 + ["good0"] * 3]
    pairs += [("worst", guess) for guess in ("a1", "a2", None)]
    pairs += [(f"good{i}", f"good{i}") for i in range(10)]
    trials = np.zeros(len(pairs), result.trials.dtype)
    trials["image"], trials["guess"] = range(len(pairs)), [guess for _, guess in pairs]
    data = el.Dataset(["-"] * len(pairs), [truth for truth, _ in pairs])
    (axes,) = el.plots.confusion(
        replace(result, plan=replace(result.plan, data=data), trials=trials)
    ).axes
    rows, columns = ([t.get_text() for t in a.get_ticklabels()] for a in (axes.yaxis, axes.xaxis))
    assert axes.get_title() == "The 16 most confused of 31 labels"
    assert "worst" in rows and not any(row.startswith(("good", "(")) for row in rows)
    assert "good0" in columns and columns[-1] == "(no face)"


def test_a_sweep_equals_its_single_evaluations(folders, tmp_path, notes):
    base = "evaluate", folders / "train", "--recipe", "eigenfaces"
    both = (
        "--first",
        "1,2",
        "--first",
        3,
        "--set",
        "pca.n_components=1..2",
        "--set",
        "pca.n_components=9",
    )
    rows = cli_json(*base, *both)
    cells = [tuple(row["varied"].values()) for row in rows]
    assert cells == [(1, 1), (1, 2), (2, 1), (2, 2), (2, 9), (3, 1), (3, 2), (3, 9)]  # 6 images < 9
    for (first, count), row in zip(cells, rows, strict=True):
        (single,) = cli_json(*base, "--first", first, "--set", f"pca.n_components={count}")
        assert all(row[key] == single[key] for key in ("per_class", "n_train", "strangers"))
    assert len({row["accuracy"] for row in rows}) > 1
    header, *lines = csv.reader(cli(*base, *both, "--csv").stdout.splitlines())
    assert header[:3] == ["recipe", "first", "pca.n_components"]
    assert [float(line[header.index("accuracy")]) for line in lines] == [
        r["accuracy"] for r in rows
    ]
    result = cli(*base, *both, "--recipe", "lbph", "--report", tmp_path / "report.html")
    assert re.search(r"\n9 +- +100.0% +100.0%", result.stdout) and "lbph: first" in result.stdout
    assert "Left out eigenfaces at first 1, pca.n_components 9" in result.stderr
    assert "<h3>Sweep</h3>" in (tmp_path / "report.html").read_text()


def test_a_sweep_of_an_early_step_reads_again(folders):
    results = el.evaluate(
        folders / "train",
        "lbph",
        split=el.Split("first", 2),
        sweep={"lbp.grid": [100, np.int64(1), 1, (2, 2)]},
    )
    assert [result.model[-1].n_features_in_ for result in results] == [256, 1024]
    assert json.loads(json.dumps(results[0].to_json()))["varied"] == {"lbp.grid": 1}
    assert len(el.plots.sweep(results).axes[0].lines[0].get_xdata()) == 2


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        ("train", "-o m --set pca.n_components=1 --set pca.n_components=2", "several values"),
        ("evaluate", "--set pca.n_components=1..2 --set resize.size=8..9", "Only one parameter"),
        ("evaluate", "--set pca.n_components=3..1", "upwards"),
        ("evaluate", "--set pca.n_components=0..1", "n_components"),
        ("evaluate", "--set pca.n_components=1,2", "sweep them in 'evaluate'"),
        ("evaluate", "--first 1,x", "count from 1"),
    ],
)
def test_sweeps_that_are_refused(command, options, message, folders):
    assert (
        message
        in cli(
            command, folders / "train", "--recipe", "eigenfaces", *options.split(), status=2
        ).stderr
    )


def test_a_sweep_of_the_threshold_shows_who_is_named(folders):
    rates = [
        part for rate in (1e-60, 0.9) for part in ("--set", f"classify.false_accept_rate={rate}")
    ]
    shown = cli("evaluate", folders / "train", "--recipe", "faces", "--first", 2, *rates).stdout
    strict, lax = (line.split()[-2:] for line in shown.strip().splitlines()[-2:])
    assert "Known named" in shown and strict[0] == "0.0%" != lax[0]


@pytest.mark.parametrize("recipe", ["faces", "lbph"])
def test_copies_of_enrolled_photos_are_reported(recipe, folders, tmp_path, notes):
    model = el.train(folders / "train", recipe, detect=False)
    el.evaluate_model(model, shutil.copytree(folders / "train", tmp_path / "copy"))
    assert "Enrolled photos flatter the result: 24 test images" in notes.text
