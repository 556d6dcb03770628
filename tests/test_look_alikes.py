"""No stranger is joined or named: children, one studio, faces of one photo, and copies."""

import shutil
from itertools import combinations, product

import numpy as np
import pytest
from photos import HEADS, photo, photo_of
from PIL import Image
from support import cli_json, real_data, write_image

import eigenlens as el
from benchmarks import albums, jobs
from eigenlens.faces._grouping import group_faces
from eigenlens.faces._population import pair_scores, pair_thresholds
from eigenlens.ops.linalg import _linkage

pytestmark = pytest.mark.slow


def side_by_side(*images):
    return np.hstack([np.pad(image, 30, "edge") for image in images])


def orl(person, take):
    return el.read_image(next(real_data("orl").glob(f"*/{person}/{take}.pgm")))


def slow_linkage(scores, sizes, rivals, least, penalties):
    clusters = [[row] for row in range(len(scores))]
    scores = scores - penalties.lone * np.outer(sizes == 1, sizes == 1)
    scores = scores - penalties.rival_pair * rivals / np.outer(sizes, sizes)

    def score(pair):
        cells, weights = np.ix_(*pair), np.outer(sizes[pair[0]], sizes[pair[1]])
        return np.average(scores[cells], weights=weights) - penalties.rivals * rivals[cells].any()

    while score(best := max(combinations(clusters, 2), key=score)) >= least:
        clusters = [own for own in clusters if own not in best] + [best[0] + best[1]]
    return sorted(map(sorted, clusters))


@pytest.mark.parametrize("seed", range(4))
def test_linkage_with_sizes_and_penalties_equals_the_slow_one(seed):
    rng, penalties = np.random.default_rng(seed), _linkage.Penalties(4, 12, 7)
    rows = rng.normal(size=(6, 30))[rng.integers(6, size=36)] + rng.normal(size=(36, 30))
    sizes, rivals = rng.integers(1, 4, 36), np.triu(rng.random((36, 36)) < 0.1, 1)
    rivals |= rivals.T
    options = {"sizes": sizes, "rivals": np.array(rivals.nonzero()), "penalties": penalties}
    found = _linkage.average_linkage(rows, np.zeros(36), 18, **options)
    groups = sorted(np.flatnonzero(found == group).tolist() for group in set(found))
    assert groups == slow_linkage(rows @ rows.T, sizes, rivals, 18, penalties)
    assert len(groups) > len(set(_linkage.average_linkage(rows, np.zeros(36), 18, sizes=sizes)))


def test_sort_keeps_the_people_of_one_studio_apart():
    real_data("orl")
    faces = albums.pile("orl")
    precision, recall = albums.sort_rates(faces)
    assert precision >= 0.99 and recall >= 0.95
    assert albums.merging_piles(faces) <= 0.02 and albums.merging_piles(faces, n_photos=3) <= 0.02
    for pair in (("s3", "s40"), ("s28", "s37"), ("s18", "s21")):
        assert albums.sort_rates(faces.take(np.isin(faces.people, pair)))[0] == 1


@pytest.mark.parametrize(("band", "least"), [("3 to 12", (0.95, 0.4)), ("from 20", (0.97, 0.72))])
def test_sort_on_family_albums(band, least):
    real_data("fg-net")
    assert np.greater_equal(albums.sort_rates(albums.pile("fg-net").aged(band)), least).all()


@pytest.mark.parametrize("change", ["as it is", "with a margin"])
def test_verify_holds_its_rate_at_every_age(change):
    real_data("fg-net")
    for band in albums.AGES:
        assert albums.verify_rates(albums.pile("fg-net", change).aged(band))[0] <= 0.015


def test_a_margin_round_the_head_does_not_move_the_threshold():
    heads = [head[35:165, 40:160] for head in HEADS.values()]
    tight = el.verify(*heads)
    wide = el.verify(*(np.pad(head, 100, "edge") for head in heads))
    assert abs(tight.threshold - wide.threshold) < 0.02
    first, second = (el.find_faces(head)[0].embedding[None] for head in heads)
    assert tight.threshold == pytest.approx(pair_thresholds(first, second, 0.01).item())


def test_a_gallery_of_one_child_names_few_others():
    real_data("fg-net")
    faces, named = albums.pile("fg-net", "with a margin").aged("3 to 12"), []
    for row, person in zip(faces.embeddings, faces.people, strict=True):
        gallery, others = el.EmbeddingGallery().fit([row], [0]), faces.take(faces.people != person)
        named.append(gallery.accepts(others.embeddings, gallery.class_scores(others.embeddings)))
    assert np.concatenate(named).mean() <= 0.01


def test_faces_of_one_photo_need_far_more_to_be_joined():
    real_data("orl")
    faces = albums.pile("orl")
    scores = pair_scores(faces.embeddings, faces.embeddings)
    pairs = np.argwhere((scores > 0.47) & (faces.people < faces.people[:, None]))
    apart, together = (
        [len(set(group_faces(faces.embeddings[pair], np.array(photos)))) for pair in pairs]
        for photos in ([0, 1], [0, 0])
    )
    assert apart.count(1) >= 10 and set(together) == {2}


def test_a_look_alike_beside_the_person_does_not_get_their_name():
    real_data("orl")
    model = el.recipe("faces", detect=True).fit([orl("s28", 1)], ["ann"])
    model.set_params(classify__false_accept_rate=0.05)
    fooling = [t for t in range(1, 11) if el.identify(model, side_by_side(orl("s37", t)))[0].label]
    assert fooling
    for take in fooling:
        answers = el.identify(model, side_by_side(orl("s28", 2), orl("s37", take)))
        ann, other = sorted(answers, key=lambda answer: answer.box.x)
        assert (ann.label, other.label, other.reason) == ("ann", None, "stranger")
        assert other.threshold > other.candidates[0].score


def test_a_mirror_and_a_collage_still_pass(tmp_path):
    head, model = HEADS["admiral"], el.recipe("faces").fit([photo_of("admiral", 0)], ["a"])
    mirror = write_image(tmp_path / "mirror.png", side_by_side(head, head[:, ::-1]))
    assert [face.group for face in el.sort_faces(mirror)] == ["person-1"] * 2
    for rate in (0.01, 1e-9):  # so strict that only its likeness to the first lets the second in
        answers = el.identify(model.set_params(classify__false_accept_rate=rate), mirror)
        assert [answer.label for answer in answers] == ["a"] * 2
        assert abs(answers[0].threshold - answers[1].threshold) < 0.05
    collage = write_image(tmp_path / "c.png", side_by_side(*(orl("s2", t) for t in (1, 5, 7))))
    assert [face.group for face in el.sort_faces(collage)] == ["person-1"] * 3
    model = el.recipe("faces", detect=True).fit([orl("s2", 2), orl("s2", 6)], ["a"] * 2)
    assert [answer.label for answer in el.identify(model, collage)] == ["a"] * 3


def test_copies_count_once_and_all_land_in_the_album(tmp_path, monkeypatch, notes):
    monkeypatch.chdir(tmp_path)
    for name, take in (("astronaut", 0), ("astronaut", 1), ("admiral", 2)):
        original = write_image(tmp_path / f"pile/{name}-{take}.png", photo_of(name, take))
        picture = Image.open(original)
        picture.resize((301, 226)).save(f"pile/small-{name}-{take}.jpg", quality=70)
        picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(f"pile/flip-{name}-{take}.png")
        picture.transpose(Image.Transpose.ROTATE_90).save(f"pile/turned-{name}-{take}.png")
        picture.save(f"pile/coarse-{name}-{take}.jpg", quality=20)
        picture.point(lambda level: 1.2 * level).save(f"pile/bright-{name}-{take}.png")
    shutil.copytree("pile", "backup")
    (tmp_path / "pile/link-admiral.png").symlink_to(original)
    faces = el.sort_faces(["pile", "backup", "./pile/admiral-2.png", original])
    assert len(faces) == 37 and "34 repeated photos" in notes.text
    assert all(face.group == (None if "admiral" in face.path else "person-1") for face in faces)
    el.write_albums(faces, "out")
    assert len(list((tmp_path / "out/person-1").iterdir())) == 24


def test_shots_from_a_photo_booth_are_not_copies(tmp_path):
    people = [f"s{number}" for number in range(1, 11)]
    for person, take in product(people, (1, 2, 3)):
        scene = Image.fromarray(photo([]))
        scene.paste(Image.fromarray(orl(person, take)), (400, 200))
        scene.save(tmp_path / f"{person}-{take}.jpg", quality=90)
    groups = [face.group for face in el.sort_faces(tmp_path)]
    assert groups.count(None) <= 3 and len(set(groups) - {None}) >= 9


def test_most_collages_of_one_sitting_are_one_group():
    real_data("orl")
    faces = albums.pile("orl")
    collages = (faces.embeddings[faces.people == person][::4] for person in set(faces.people))
    assert np.mean([len(set(group_faces(rows, np.zeros(3, int)))) == 1 for rows in collages]) > 0.75


def test_most_faces_of_a_collage_join_the_persons_other_photos():
    real_data("lfw")
    faces, joined = albums.pile("lfw/train"), []
    for person in set(faces.people):
        rows = faces.embeddings[faces.people == person]
        groups = group_faces(rows, np.maximum(np.arange(len(rows)), 3))
        joined += list(groups[:4] == np.bincount(groups).argmax())
    assert np.mean(joined) >= 0.6


def test_a_fixed_camera_makes_no_copies_of_other_faces(tmp_path):
    """The scenes are the same to a thumbnail."""
    shots = [("astronaut", 100), ("astronaut", 900), ("admiral", 100), ("admiral", 1500)]
    for index, (person, x) in enumerate(shots):
        write_image(tmp_path / f"{index}.png", photo([(x, 300, 80)], (2400, 1600), person))
    groups = [row["group"] for row in cli_json("sort", tmp_path)]
    assert groups == ["person-1", "person-1", "person-2", "person-2"]


def test_gender_probabilities_hold_for_children_and_small_faces():
    real_data("fairface-wide")
    for name, (count, right, probability) in jobs.gender_calibration().items():
        assert abs(probability - right) < 0.04 and count > 250, name
