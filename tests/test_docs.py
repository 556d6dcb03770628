"""Runs the manual's ``sh`` and ``python`` examples. ``console`` ones need more set-up."""

import re
import shlex
import shutil

import pytest
from photos import HEADS, photo_of
from samples import write_coins, write_parts
from support import ROOT, cli, write_image

import eigenlens as el

pytestmark = pytest.mark.slow

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, doctest_namespace):
    monkeypatch.chdir(tmp_path)
    rows = ["path,label,person,site"]
    for number, name in enumerate(["alice", "bob", "dan", "eve", "fay", "gus"]):
        person = [*HEADS, 0, 1, 2, 3][number]
        for take in range(1, 5):
            write_image(tmp_path / f"people/{name}/{take}.jpg", photo_of(person, take))
            rows.append(
                f"people/{name}/{take}.jpg,{['glasses', 'none'][number % 2]},{name},{take % 2}"
            )
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    for name, person in (("new", "astronaut"), ("visitors/1", 6), ("visitors/2", 7)):
        write_image(tmp_path / f"{name}.jpg", photo_of(person, 9))
    for name, take in (("portrait", 0), ("again", 1), ("pile/1", 2), ("pile/2", 3)):
        write_image(tmp_path / f"{name}.jpg", photo_of("astronaut", take))
    shutil.copytree(doctest_namespace["sample_folder"] / "train", tmp_path / "surfaces")
    write_parts(tmp_path / "parts")
    write_coins(tmp_path / "coins")
    for language, code in examples(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), {})
        for program, *arguments in map(shlex.split, code.splitlines() if language == "sh" else []):
            assert program == "eigenlens" and cli(*arguments).stdout


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            file = page.parent / target if target else page
            assert file.exists(), (page, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", file.read_text(), re.M)
                assert anchor in [
                    heading.lower().replace(" ", "-").rstrip("?") for heading in headings
                ], (
                    page,
                    anchor,
                )


def test_every_public_name_is_listed():
    page = (ROOT / "docs/python.md").read_text()
    assert [name for name in el.__all__ if f"`{name}`" not in page] == []
