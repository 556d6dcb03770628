"""Who is named from few photos, and how many strangers, with face_recognition where installed."""

from collections import defaultdict

import numpy as np
from sklearn.linear_model import RidgeClassifier

import eigenlens as el
from benchmarks._galleries import (
    Photo,
    drawn,
    flatten,
    households,
    in_masks,
    in_sunglasses,
    loose,
    people,
    unseen_fairface,
)
from benchmarks._recognisers import recognisers
from benchmarks._timing import Quiet, print_header, print_machine, print_row
from eigenlens.io._pictures import Pictures
from eigenlens.recipes._auto import choose_recipe
from training import _sets as sets

N_GALLERIES = 500


def known_rates(system, gallery, tests):
    """The shares of its people's test photos that are ranked first, and that are named too."""
    probes, truth = flatten({label: tests[label] for label in gallery})
    best, named = system.answer(*flatten(gallery), probes)
    return (best == truth).mean(), (named & (best == truth)).mean()


def stranger_rate(system, gallery, strangers):
    return system.answer(*flatten(gallery), strangers)[1].mean()


def others(source, gallery):
    return flatten({label: photos for label, photos in source.items() if label not in gallery})[0]


def mean_known_rates(system, n_people, n_photos, count):
    rng = np.random.default_rng(0)
    galleries = [drawn(people("lfw/train"), n_people, n_photos, rng) for _ in range(count)]
    return np.mean([known_rates(system, g, people("lfw/test")) for g in galleries], 0)


def household_rates(system, count=N_GALLERIES):
    galleries, strangers = households(people("lfw/train"), count), loose("lfw/strangers")
    return np.array([stranger_rate(system, gallery, strangers) for gallery in galleries])


def one_camera_rates(system, name, count=200):
    rng, source = np.random.default_rng(0), people(name)
    galleries = [drawn(source, rng.integers(1, 9), rng.integers(1, 6), rng) for _ in range(count)]
    return np.array([stranger_rate(system, g, others(source, g)) for g in galleries])


def newcomer_rates(system, gallery, source):
    """For each person of another source, added with one photo: its others who get that name."""
    rates = []
    for label, photos in source.items():
        enrolled = flatten(gallery | {"new": photos[:1]})
        best, named = system.answer(*enrolled, others(source, [label]))
        rates.append((named & (best == "new")).mean())
    return np.array(rates)


def auto_picks(count=N_GALLERIES):
    picks = []
    for photos, labels in map(flatten, households(people("lfw/train"), count)):
        pictures = Pictures.of([photo.read("L") for photo in photos])
        picks.append(choose_recipe(pictures, labels.astype(str), None, False).recipe)
    return np.array(picks)


def _figures(system, of_crops):
    lfw, figures = people("lfw/train"), {}
    first, named = known_rates(system, lfw, people("lfw/test"))
    figures["`lfw`, 48 people with 10 photos: right person first"] = first
    figures["The same: known people named"] = named
    figures["The same: strangers named"] = stranger_rate(system, lfw, loose("lfw/strangers"))
    figures["48 people with 1 photo: right person first"] = mean_known_rates(system, 48, 1, 20)[0]
    figures["4 people with 3 photos: named"] = mean_known_rates(system, 4, 3, 200)[1]
    figures["1 person with 1 photo: named"] = mean_known_rates(system, 1, 1, 500)[1]
    for title, rates in (
        (f"{N_GALLERIES} households", household_rates(system)),
        *((f"200 of crops from `{n}`", one_camera_rates(s, n)) for n, s in of_crops.items()),
    ):
        figures[f"{title}: strangers named; in the worst"] = rates.mean(), rates.max()
        figures[f"{title}: those that name over 5%"] = (rates > 0.05).mean()
    small = drawn(lfw, 4, 3, np.random.default_rng(0))
    for title, source in (
        ("from `orl`", people("orl/test")),
        ("from `yale-b`, lit from the front", people("yale-b/train")),
        ("in sunglasses", in_sunglasses()),
        ("in a drawn mask", in_masks()),
    ):
        for gallery in (lfw, small):
            rates = newcomer_rates(system, gallery, source)
            measure = f"One {title} added to {len(gallery)}: their like named; at worst"
            figures[measure] = rates.mean(), rates.max()
    return figures


def _percent(shares):
    return "; ".join(f"{share:.1%}" for share in np.atleast_1d(shares))


def _grouped(items, keys):
    groups = defaultdict(list)
    for item, key in zip(items, keys, strict=True):
        groups[key].append(item)
    return groups


def _within_group(system, photos):
    """Strangers named by galleries of four of the group with a photo each."""
    source, rng = {str(i): [photo] for i, photo in enumerate(photos)}, np.random.default_rng(0)
    galleries = [drawn(source, 4, 1, rng) for _ in range(100)]
    return np.mean([stranger_rate(system, g, others(source, g)) for g in galleries])


def _true_pairs_by_group(ours):
    """`lfw-pairs` has no such labels, so a linear model of FairFace's supplies them."""
    rows = sets.wide_faces()
    known = ours.rows([Photo.of(row["path"]) for row in rows])
    seen = ~np.isnan(known[:, 0])
    labellers = [
        RidgeClassifier().fit(known[seen], np.array([row[column] for row in rows])[seen])
        for column in ("race", "label")
    ]
    folder = sets.data_folder() / "lfw-pairs"
    pairs = [
        [Photo.of(folder / row[side]) for side in ("first", "second")]
        for row in sets.read_rows(folder / "pairs.csv")
        if row["same"] == "1"
    ]
    means = np.array([np.nan_to_num(ours.rows(pair)).mean(0) for pair in pairs])
    return _grouped(pairs, map(", ".join, zip(*(m.predict(means) for m in labellers), strict=True)))


def _print_groups(systems):
    rows = unseen_fairface()
    ages = {"0-2": "Under 10", "3-9": "Under 10", "60-69": "From 60", "more than 70": "From 60"}
    photos = [Photo.of(row["path"]) for row in rows]
    groups = dict(sorted(_grouped(photos, (f"{r['race']}, {r['label']}" for r in rows)).items()))
    groups |= _grouped(photos, (ages.get(row["age"]) for row in rows))
    del groups[None]
    pairs = _true_pairs_by_group(systems["`faces`"])
    columns = [f"{name}: {what}" for what in ("strangers", "known") for name in systems]
    print_header("Named, by group", "Group", "Faces; pairs", *columns)
    for group, members in groups.items():
        strangers = [_percent(_within_group(system, members)) for system in systems.values()]
        named = [
            [system.answer([a], ["a"], [b])[1][0] for a, b in pairs[group]]
            for system in systems.values()
        ]
        known = [f"{np.mean(shares):.0%}" if shares else "-" for shares in named]
        print_row(group, f"{len(members)}; {len(pairs[group])}", *strangers, *known)


def main():
    systems = recognisers()
    print_header("Households", "Measure", *systems)
    crops = {name: recognisers(name) for name in ("orl/test", "yale-b/train")}
    columns = [_figures(s, {n: crops[n][key] for n in crops}) for key, s in systems.items()]
    for measure in columns[0]:
        print_row(measure, *(_percent(column[measure]) for column in columns))
    print(f"\n`auto` picks `faces` for {(auto_picks() == 'faces').sum()} of those {N_GALLERIES}.")
    _print_groups(systems)


if __name__ == "__main__":
    print_machine()
    with el.listen(Quiet()):
        main()
