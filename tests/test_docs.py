"""Runs the manual.

A tutorial is followed from top to bottom, and the output that it shows must be the real one:

- In a ``console`` block, the lines below a command are its standard output.
- A ``text`` block after a ``python`` block is what that prints.
- A ``text`` block after a ``console`` block quotes a note of its last command.

With ``EIGENLENS_UPDATE_DOCS=1``, output that has changed is written into the tutorial, but for
quoted notes. Then read the prose around it again.

On the other pages, ``sh`` and ``python`` examples must run. ``console`` ones need more set-up.
"""

import csv
import io
import os
import re
import shlex
import shutil
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import pytest
import samples
from photos import HEADS, photo_of
from support import ROOT, cli, real_data, write_image

import eigenlens as el

pytestmark = pytest.mark.slow

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TUTORIALS = [page for page in PAGES if page.parent.name == "tutorials"]
BLOCK = re.compile(r"^```(\S*)\n(.*?)^```", re.M | re.S)
NUMBER = re.compile(r"(\d+,\d+ \d+x\d+|\d+\.\d+%?|(?<=probability )[01]\b)")


def page_id(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/")


def examples(page):
    blocks = BLOCK.findall(page.read_text("utf-8"))
    return [(language, code) for language, code in blocks if language in ("sh", "python")]


@pytest.fixture(scope="module")
def example_files(tmp_path_factory, doctest_namespace):
    folder, rows = tmp_path_factory.mktemp("examples"), ["path,label,person,site"]
    for number, name in enumerate(["alice", "bob", "dan", "eve", "fay", "gus"]):
        person = [*HEADS, 0, 1, 2, 3][number]
        for take in range(1, 5):
            write_image(folder / f"people/{name}/{take}.jpg", photo_of(person, take))
            rows.append(
                f"people/{name}/{take}.jpg,{['glasses', 'none'][number % 2]},{name},{take % 2}"
            )
    (folder / "labels.csv").write_text("\n".join(rows))
    for name, person in (("new", "astronaut"), ("visitors/1", 6), ("visitors/2", 7)):
        write_image(folder / f"{name}.jpg", photo_of(person, 9))
    for name, take in (("portrait", 0), ("again", 1), ("pile/1", 2), ("pile/2", 3)):
        write_image(folder / f"{name}.jpg", photo_of("astronaut", take))
    shutil.copytree(doctest_namespace["sample_folder"] / "train", folder / "surfaces")
    samples.write_parts(folder / "parts")
    samples.write_coins(folder / "coins")
    return folder


@pytest.mark.parametrize(
    "page", [p for p in PAGES if p not in TUTORIALS and examples(p)], ids=page_id
)
def test_examples_run(page, example_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(example_files, tmp_path, dirs_exist_ok=True))
    for language, code in examples(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), {})
        for program, *arguments in map(shlex.split, code.splitlines() if language == "sh" else []):
            assert program == "eigenlens" and cli(*arguments).stdout


def is_near(shown, real, slack):
    """Boxes may move by 4 pixels, percentages by about a point, and scores by 0.03 or 5%."""
    if "x" in shown and "x" in real:
        pairs = zip(re.split(r"\D", shown), re.split(r"\D", real), strict=True)
        return all(abs(int(first) - int(second)) <= 4 * slack for first, second in pairs)
    if "x" in shown + real or shown.endswith("%") != real.endswith("%"):
        return False
    first, second = float(shown.rstrip("%")), float(real.rstrip("%"))
    return abs(first - second) <= slack * (1.1 if shown.endswith("%") else max(0.03, 0.05 * first))


def is_same(shown, real, slack=1):
    """Words and counts must be equal. Times, and the widths of tables, do not matter."""

    def pieces(text):
        text = re.sub("─+", "─", re.sub(r"\b\d+(\.\d+)? m?s\b", "TIME", text))
        return NUMBER.split(" ".join(text.split()))

    first, second = pieces(shown), pieces(real)
    return first[::2] == second[::2] and all(
        map(partial(is_near, slack=slack), first[1::2], second[1::2], strict=True)
    )


@pytest.mark.parametrize(
    ("real", "same"),
    [
        ("2 faces at 11,19 52x50: ann (0.91), 92.0% in 14.2 s", True),
        ("3 faces at 10,20 50x50: ann (0.9), 92.5% in 0.1 s", False),
        ("2 faces at 10,40 50x50: ann (0.9), 92.5% in 0.1 s", False),
        ("2 faces at 10,20 50x50: bob (0.9), 92.5% in 0.1 s", False),
        ("2 faces at 10,20 50x50: ann (0.8), 92.5% in 0.1 s", False),
        ("2 faces at 10,20 50x50: ann (0.9), 90.0% in 0.1 s", False),
        ("", False),
    ],
)
def test_outputs_are_compared_within_a_tolerance(real, same):
    assert is_same("2 faces at 10,20 50x50: ann (0.9), 92.5% in 0.1 s", real) == same


def printed(function, *arguments):
    with redirect_stdout(io.StringIO()) as output:
        function(*arguments)
    return output.getvalue()


class Reader:
    """Follows a tutorial. Each step gives back its block, with any wrong output put right."""

    def __init__(self, slack):
        self.slack = slack
        self.variables, self.unshown, self.notes = {}, None, ""

    def run(self, line):
        match shlex.split(line):
            case "eigenlens", *arguments:
                result = cli(*arguments)
                self.notes = result.stderr
                return result.stdout
            case "python", "docs/samples.py", *arguments:
                return printed(samples.main, arguments)
            case "cd", folder:
                os.chdir(folder)
            case "mv", source, target:
                Path(source).rename(target)
            case ["pip", "install", *_] | ["curl", *_] | ["python", "-m", "zipfile", *_]:
                pass  # the test brings what these would fetch
            case _:
                pytest.fail(f"The test cannot run: {line}")
        return ""

    def checked(self, shown, real):
        tidy = "".join(f"{line.rstrip()}\n" for line in real.splitlines())
        return shown if is_same(shown, real, self.slack) else tidy

    def step(self, block):
        language, text = block.groups()
        unshown, self.unshown = self.unshown, None
        assert language == "text" or not unshown, f"The page does not show: {unshown}"
        if language == "python":
            self.unshown = printed(exec, compile(text, "tutorial", "exec"), self.variables)
        elif language == "console":
            commands = (part.split("\n", 1) for part in re.split(r"^\$ ", text, flags=re.M)[1:])
            text = "".join(
                f"$ {line}\n{self.checked(shown, self.run(line))}" for line, shown in commands
            )
        elif unshown is not None:
            text = self.checked(text, unshown)
        else:
            assert any(is_same(text, note, self.slack) for note in self.notes.splitlines()), (
                self.notes
            )
        return f"```{language}\n{text}```"


def bring_the_downloads(folder):
    """ORL, and the start of FairFace, laid out as their authors publish them."""
    for part in "train", "test":
        shutil.copytree(real_data("orl") / part, folder / "orl", dirs_exist_ok=True)
    for ours, theirs, count in ("train", "train", 1000), ("test", "val", 500):
        (folder / "fairface" / theirs).mkdir(parents=True)
        lines = ["file,age,gender,race"]
        with (real_data("fairface") / f"{ours}.csv").open() as source:
            for row in list(csv.DictReader(source))[:count]:
                file = f"{theirs}/{Path(row['path']).name}"
                shutil.copy(real_data("fairface") / row["path"], folder / "fairface" / file)
                lines.append(f"{file},{row['age']},{row['label'].title()},{row['race']}")
        (folder / f"fairface/fairface_label_{theirs}.csv").write_text("\n".join(lines))


@pytest.mark.parametrize("page", TUTORIALS, ids=page_id)
def test_a_tutorial_shows_its_real_output(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if page.stem == "founding-systems":
        bring_the_downloads(tmp_path)
    # A defect model's training magnifies the rounding of each processor. Its verdicts must hold.
    shown, reader = page.read_text("utf-8"), Reader(6 if page.stem == "find-defects" else 1)
    real = BLOCK.sub(reader.step, shown)
    assert not reader.unshown
    if os.environ.get("EIGENLENS_UPDATE_DOCS"):
        page.write_text(real, "utf-8")
    else:
        assert shown == real


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    """The names that code hosts and the site both give to a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_links_lead_somewhere():
    broken = []
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
            file = page.parent / target if target else page
            if not file.exists() or (anchor and anchor not in anchors(file)):
                broken.append(f"{page_id(page)}: {target}#{anchor}")
    assert not broken, "\n".join(broken)


def test_every_public_name_is_in_the_api_reference():
    page = (ROOT / "docs/reference/api.md").read_text("utf-8")
    listed = re.findall(r"^\.\. auto\w+:: eigenlens\.(\S+)", page, re.M)
    assert sorted(listed) == sorted([*el.__all__, *(f"plots.{name}" for name in el.plots.__all__)])
