"""Evidence maps and the report must agree with the decisions and the figures that they explain."""

import re
from html import unescape

import numpy as np
import pytest
from photos import couple, photo_of
from products import cloth, specimen, with_spot
from support import RECIPES, people, portrait, real_data, write_image, write_people

import eigenlens as el
from eigenlens.report._meanings import COLUMNS


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_map_adds_up_to_its_decision(recipe):
    model = el.recipe(recipe, detect=False).fit(*people())
    for person in 0, 3, 20:
        (answer,) = el.identify(model, portrait(person, 9))
        scores = np.sort(model[-1].raw_scores(model.describe([answer.crop]))[0])
        lead = scores[-1] - scores[-2]
        if answer.label is None:
            lead = answer.candidates[0].score - answer.threshold
        evidence = el.evidence_map(model, answer.crop)
        assert evidence.sum() == pytest.approx(lead, rel=0.01)
        assert (evidence.sum() > 0) == (answer.label is not None)
    assert el.evidence_map(model, el.identify(model, portrait(0, 9))[0], "p1").sum() < 0


def test_the_maps_of_defects_and_segments_are_their_decisions():
    model = el.recipe("defects").fit(list(map(cloth, range(8))))
    for picture, label in (cloth(20), "good"), (with_spot(cloth(20), 32, 96)[0], "defect"):
        (answer,) = el.identify(model, picture)
        peak = el.evidence_map(model, answer).max()
        assert answer.label == label and peak == pytest.approx(answer.score, rel=0.03)
    picture, truth = specimen(0)
    (answer,) = el.identify(el.recipe("segments").fit([picture], [truth]), picture)
    counts = np.unique_counts(answer.map).counts
    assert counts / counts.sum() == pytest.approx(list(answer.areas.values()), abs=1e-4)


def test_with_one_name_a_map_adds_up_to_the_score_less_the_threshold():
    model = el.recipe("faces").fit([photo_of("admiral", 0)], ["Grace"])
    answers = el.identify(model, couple(1))
    assert [answer.label for answer in answers] == [None, "Grace"]
    for answer in answers:
        lead = answer.candidates[0].score - answer.threshold
        assert el.evidence_map(model, answer).sum() == pytest.approx(lead, rel=0.01)


def test_a_lone_label_and_a_tiny_face_are_not_contradicted():
    assert el.evidence_map(el.recipe("lbph").fit([portrait(0)], ["a"]), portrait(0, 1)).sum() > 0
    model = el.recipe("faces", detect=False).fit(*people())
    (answer,) = el.identify(model, portrait(0, 9)[::4, ::4])
    assert answer.reason == "too small"
    lead = answer.candidates[0].score - answer.threshold
    assert el.evidence_map(model, answer).sum() == pytest.approx(lead, rel=0.01)


def test_a_sure_guess_shows_mostly_its_own_colour():
    model, shares = el.load("builtin:gender"), []
    for file in sorted(real_data("fairface/test").glob("*/*"))[::100]:
        if (answer := el.identify(model, file)[0]).candidates[0].score > 0.85:
            evidence = el.evidence_map(model, answer)
            shares.append(evidence.clip(0).sum() / np.abs(evidence).sum())
    assert len(shares) > 10 and min(shares) > 0.55


def report_of(results, folder):
    el.write_report(results, folder / "report.html")
    return unescape((folder / "report.html").read_text())


def test_the_report_shows_what_went_unnamed(tmp_path):
    write_people(tmp_path / "people", range(20), range(4))
    faint = write_image(tmp_path / "people/p0/3.png", portrait(0, 3)[::3, ::3])
    results = el.evaluate(tmp_path / "people", "faces", split=el.Split(count=2), detect=False)
    (result,), page = results, report_of(results, tmp_path)
    assert result.known_named < result.accuracy.value
    missed = result.to_json()["strangers"]["at_threshold"]["known_missed"]
    assert missed == pytest.approx(1 - result.known_named)
    assert "Right, but left unnamed" in page and f"<td>{faint}</td><td>p0</td></tr>" in page
    assert "ignores the threshold" in page
    assert "Each of the 2 rounds trains on about 40 images, and tests about 40 others" in page
    axes = el.plots.trade_off(result).axes[0]
    assert (axes.transAxes.inverted().transform(axes.transData.transform((0, 0))) > 0.03).all()
    for table, terms in re.findall("<thead>(.*?)</thead>.*?<dl>(.*?)</dl>", page):
        columns = set(re.findall("<th>([^<]+)</th>", table)) - {"faces"}
        assert columns == set(re.findall("<dt>(.*?)</dt>", terms)) <= COLUMNS.keys()


@pytest.mark.parametrize("recipe", ["2dpca", "eigenfaces", "fisherfaces", "lbp-pca-svm"])
def test_accuracy_by_components_ends_at_the_tables(recipe, tmp_path):
    for person, take in np.ndindex(5, 6):  # hard, and not equally so in each round
        mixed = 0.3 * portrait(person, take) + 0.7 * portrait(100 + 9 * person + take)
        write_image(tmp_path / f"p{person}/{take}.png", mixed.astype(np.uint8))
    (result,) = el.evaluate(tmp_path, recipe, split=el.Split(count=3))
    accuracies = el.plots.accuracy_by_components(result).axes[0].lines[0].get_ydata()
    assert accuracies[-1] == pytest.approx(result.accuracy.value) and accuracies[-1] < 1
