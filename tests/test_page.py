"""The web page, in a real browser."""

import base64
import io
import os
import re
import shutil

import numpy as np
import pillow_heif
import pytest
from photos import HEADS, photo, photo_of
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from products import cloth, specimen, with_spot
from scipy.ndimage import gaussian_filter
from serving import serving
from support import MARKUP, cli, people, write_image

import eigenlens as el

pytestmark = pytest.mark.slow

# In place of a camera: whichever picture the test shows it.
CAMERA = """
window.streams = [];
const canvas = Object.assign(document.createElement("canvas"), { width: 640, height: 480 });
const scene = new Image();
window.show = async (url) => {
  await Object.assign(scene, { src: url }).decode();
  if (canvas.width !== scene.width) [canvas.width, canvas.height] = [scene.width, scene.height];
};
setInterval(() => scene.complete && canvas.getContext("2d").drawImage(scene, 0, 0), 40);
navigator.mediaDevices.getUserMedia = async () => {
  await new Promise((done) => setTimeout(done, 200));
  if (window.refuse) throw new DOMException("Permission denied", "NotAllowedError");
  streams.push(canvas.captureStream());
  return streams.at(-1);
};
"""


@pytest.fixture(scope="module")
def browser():
    chromium = (
        os.environ.get("EIGENLENS_CHROMIUM")
        or shutil.which("chromium")
        or shutil.which("google-chrome")
    )
    if not chromium:
        pytest.skip("no chromium on the PATH, and EIGENLENS_CHROMIUM names none")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """One for all tests, each of which puts its own model in the file's place."""
    file = tmp_path_factory.mktemp("served") / "home.eigenlens"
    with serving(file, "--token", "a+b") as address:
        yield file, address


class Visit:
    def __init__(self, page, file, address, folder):
        self.page, self.file, self.address, self.folder = page, file, address, folder

    def reply(self, choice):
        """Gives the question."""
        text = (dialog := self.page.locator("dialog").element_handle()).inner_text()
        self.page.locator("dialog").get_by_role("button", name=choice).click()
        dialog.wait_for_element_state("hidden")
        return text

    def open(self, model=None):
        self.file.unlink(missing_ok=True)
        if model:
            el.save(model, self.file)
        self.page.goto(self.address)
        expect(self.page.locator("#about")).to_contain_text("home.eigenlens")
        return self.page

    def give(self, **pictures):
        files = [write_image(self.folder / f"{n}.png", image) for n, image in pictures.items()]
        self.page.set_input_files("#file", files)

    def enrol(self, place, name):
        self.page.locator(f"{place} input:visible").fill(name)
        self.page.locator(f"{place} input:visible").press("Enter")

    def film(self, image):
        Image.fromarray(image).save(file := io.BytesIO(), "JPEG")
        self.page.evaluate(
            f"show('data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}')"
        )

    def saved(self):
        return el.summarize(el.load(self.file))["photos_per_label"]


@pytest.fixture
def visit(browser, server, tmp_path):
    requests, faults = [], []
    with browser.new_page() as page:
        page.add_init_script(CAMERA)
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: faults.append(error))
        yield Visit(page, *server, tmp_path)
    assert not faults
    assert all(url.startswith((server[1].split("#")[0], "data:")) for url in requests)
    assert not any(url.endswith("/x") for url in requests)


def knowing_grace():
    sources = ["people/Grace/03.png"]
    return el.recipe("faces").fit([photo_of("admiral", 0)], ["Grace"], classify__sources=sources)


def trio():
    """Grace in the middle, and largest, between two that the model does not know."""
    group = photo([(0, 340, 230), (650, 10, 250)]).copy()
    group[150:450, 300:600] = Image.fromarray(HEADS["admiral"]).resize((300, 300))
    return group


def test_the_chosen_face_gets_the_name(visit):
    page = visit.open(knowing_grace())
    visit.give(group=trio())
    expect(page.locator(".tag")).to_have_text(["1. Grace", "2. unknown", "3. unknown"])
    page.locator(".box").nth(2).click()
    expect(page.locator(".answer:nth-child(3)")).to_be_focused()
    expect(page.locator(".answer:visible figure img")).to_be_visible()
    visit.enrol(".answer", name := MARKUP * 5)
    expect(page.locator(".answer h3").nth(2)).to_have_text(f"3. {name}")
    expect(page.locator(".answer h3").first).to_have_text("1. Grace")
    assert visit.saved() == {"Grace": 1, name: 1}
    frame = page.locator(".frame").bounding_box()
    for tag in (tag.bounding_box() for tag in page.locator(".tag").all()):
        for start, side in (("x", "width"), ("y", "height")):
            assert frame[start] - 1 <= tag[start] <= frame[start] + frame[side] - tag[side] + 1


def test_doubts_are_asked_before_saving(visit):
    page = visit.open(knowing_grace())
    blurred = gaussian_filter(photo_of("astronaut", 1), 2)
    while el.find_faces(blurred)[0].score >= 0.94:
        blurred = gaussian_filter(blurred, 2)
    for image, name, doubt in (
        (photo_of("admiral", 1), "Ann", "looks like Grace"),
        (photo_of("astronaut", 1), "grâce", "differs from Grace"),
        (photo_of("astronaut", 1), "Grace", "does not look like"),
        (blurred, "Eileen", "unclear"),
    ):
        visit.give(new=image)
        visit.enrol(".answer", name)
        assert doubt in visit.reply("Cancel")
        expect(page.locator(".answer .message")).to_have_text("Nothing was saved.")
        assert visit.saved() == {"Grace": 1}
    page.get_by_role("button", name="Enrol").click()
    visit.reply("Enrol it")
    expect(page.locator(".answer .message")).to_have_text("Enrolled this photo as Eileen.")
    assert visit.saved() == {"Eileen": 1, "Grace": 1}


def test_a_wrong_name_can_be_put_right(visit):
    page = visit.open(knowing_grace())
    visit.give(new=photo_of("astronaut", 1))
    visit.enrol(".answer", "Zoe")
    expect(page.locator(".answer .message")).to_have_text("Enrolled this photo as Zoe.")
    visit.enrol(".answer", "Eileen")
    question = visit.reply("Enrol it")
    assert "Zoe has this very photo" in question and "no photo of Zoe, so the name goes" in question
    expect(page.locator(".answer h3")).to_have_text("Eileen")
    assert visit.saved() == {"Eileen": 1, "Grace": 1}
    page.get_by_label("Remove Eileen").click()
    visit.reply("Remove")
    expect(page.locator(".answer .message")).to_be_empty()


def test_a_photo_under_two_names_can_be_put_right_behind_a_proxy(visit):
    def without_tag(route):
        reply = route.fetch()
        route.fulfill(status=reply.status, body=reply.body())

    model = knowing_grace()
    for name in ("Zoe", "Eileen"):
        el.add(model, name, [photo_of("astronaut", 1)])
    visit.page.route("**/api/model*", without_tag)
    page = visit.open(model)
    visit.give(new=photo_of("astronaut", 1))
    visit.enrol(".answer", "Eileen")
    assert "Zoe has this very photo" in visit.reply("Enrol it")
    expect(page.locator(".answer .message")).to_have_text("Enrolled this photo as Eileen.")
    expect(page.locator("#people > li")).to_have_count(2)
    page.get_by_label("Remove Eileen").click()
    visit.reply("Remove")
    expect(page.locator("#people-message")).to_have_text("Removed 1 photo of Eileen.")
    page.unroute_all(behavior="ignoreErrors")


def test_a_repeated_removal_takes_no_other_photo(visit):
    el.add(model := knowing_grace(), "Grace", [photo_of("admiral", 1)], names=["03.png"])
    el.add(model, "Eileen", [photo_of("astronaut", 1)])
    page = visit.open(model)
    page.route("**/api/model*", lambda route: route.fulfill(status=304))  # as in a second tab
    page.get_by_text("Grace 2 photos").click()
    for message in ("Removed 1 photo of Grace.", "Nothing was removed"):
        page.get_by_label("Remove 03.png from Grace").click()
        assert "Remove 03.png from Grace? That leaves 1 photo." in visit.reply("Remove")
        expect(page.locator("#people-message")).to_contain_text(message)
    assert visit.saved() == {"Eileen": 1, "Grace": 1}


def test_the_webcam_never_shows_a_stale_name(visit):
    page = visit.open(knowing_grace())
    visit.film(photo_of("admiral", 1))
    page.dblclick("#camera")
    expect(page.locator(".tag")).to_have_text("Grace")
    page.route("**/api/predict*", lambda route: route.abort())
    expect(page.locator(".card > .error")).to_contain_text("The server does not answer")
    expect(page.locator(".tag, .answer")).to_have_count(0)
    visit.enrol(".card", "Ann")
    expect(page.locator(".card .error")).to_have_count(2)
    assert visit.saved() == {"Grace": 1}
    visit.film(photo_of("astronaut", 1))
    page.unroute("**/api/predict*")
    expect(page.locator(".tag")).to_have_text("unknown")
    page.get_by_role("button", name="Stop the webcam").dblclick()
    page.wait_for_timeout(500)
    assert page.evaluate("streams.map((stream) => stream.active)") == [False]
    page.evaluate("window.refuse = true")
    page.click("#camera")
    expect(page.locator("#intake-message")).to_contain_text("may not use the webcam")


def test_a_message_goes_with_its_photo(visit):
    page, held = visit.open(knowing_grace()), []
    page.set_input_files("#file", {"name": "a.jpg", "mimeType": "", "buffer": b"text"})
    expect(page.locator(".card .error")).to_contain_text("Not an image")
    visit.give(eileen=photo_of("astronaut", 1))
    visit.enrol(".answer", "  ")
    assert (
        page.locator(".answer input").evaluate("e => e.validationMessage") == "Type a name first."
    )
    expect(page.locator("body")).not_to_contain_text("Not an image")
    page.route("**/api/people*", lambda route: held.append(route))
    visit.enrol(".answer", "Eileen")
    expect(page.locator(".answer button[aria-busy=true]")).to_be_disabled()
    visit.give(grace=photo_of("admiral", 1))
    expect(page.get_by_role("status")).to_have_text("grace.png: Grace")
    held[0].continue_()
    expect(page.locator("#people > li")).to_have_count(2)
    expect(page.locator("#people-message")).to_contain_text("eileen.png: Enrolled this photo")
    assert "Enrolled" not in page.text_content(".card")


def test_all_photos_are_answered_and_enrolled(visit):
    page = visit.open(knowing_grace())
    visit.give(a=photo_of("astronaut", 1), b=trio(), c=photo([]), d=photo_of("astronaut", 2))
    expect(page.locator(".tile")).to_have_text(
        ["unknown", "3 faces, 2 unknown", "no face found", "unknown"]
    )
    visit.enrol("#together", "Eileen")
    expect(page.locator("#together .message")).to_contain_text("Eileen has 2 of 4 photos")
    expect(page.locator("#together .message")).to_contain_text("choose one): b.png")
    expect(page.locator("#together .message")).to_contain_text("(no face found): c.png")
    assert visit.saved() == {"Eileen": 2, "Grace": 1}
    cli("remove", visit.file, "Eileen")
    expect(page.locator("#together .message")).to_be_empty()


def test_the_list_follows_the_command_line_and_keeps_its_place(visit):
    images, labels = people(range(40), [0])
    page = visit.open(el.recipe("faces", detect=False).fit(images, ["Zoë", *labels[1:]]))
    cli("remove", visit.file, "p1")
    expect(page.locator("#people > li")).to_have_count(39)
    page.get_by_label("Remove p20").scroll_into_view_if_needed()
    place = page.locator("#people").evaluate("list => list.scrollTop")
    page.get_by_label("Remove p20").press("Enter")
    assert "Remove p20 and the one photo?" in visit.reply("Remove")
    expect(page.get_by_label("Remove p21")).to_be_focused()
    assert page.locator("#people").evaluate("list => list.scrollTop") == place > 0
    page.fill("#filter", "ZOE")
    expect(page.locator("#people summary")).to_have_text(["Zoë 1 photo"])


@pytest.mark.parametrize("suffix", ["webp", "heic", "tif", "pgm"])
def test_the_picture_is_the_one_that_the_server_saw(suffix, visit, tmp_path):
    pillow_heif.register_heif_opener()
    page, upright, exif = visit.open(knowing_grace()), photo_of("admiral", 1), Image.Exif()
    exif[0x0112] = 6
    options = {"exif": exif} if suffix == "webp" else {}
    file = write_image(tmp_path / f"a.{suffix}", np.rot90(upright, len(options)), **options)
    page.set_input_files("#file", file)
    expect(page.locator(".tag")).to_have_text("Grace")
    shown = Image.open(io.BytesIO(page.locator(".frame img").screenshot())).convert("L")
    assert np.abs(np.asarray(shown.resize((640, 480)), int) - upright).mean() < 8


def test_from_nothing_by_the_webcam_and_back(visit):
    page = visit.open()
    expect(page.locator("#offer")).to_contain_text("start an empty gallery")
    visit.film(photo_of("admiral", 0))
    page.click("#camera")
    expect(page.locator(".answer")).to_contain_text("Nobody is enrolled yet.")
    assert not visit.file.exists()
    visit.enrol(".card", "Grace")
    for count, scene in enumerate([photo_of("admiral", take) for take in (1, 2, 3)], 1):
        expect(page.locator(".card")).to_contain_text(f"Saved {count} of 4")
        if count == 1:  # neither a still picture nor another person adds a frame
            page.wait_for_timeout(700)
            visit.film(photo_of("astronaut", 1))
            page.wait_for_timeout(700)
            assert visit.saved() == {"Grace": 1}
        visit.film(scene)
    expect(page.locator(".card")).to_contain_text("Enrolled 4 frames as Grace.")
    expect(page.locator("#offer")).to_be_hidden()
    assert visit.saved() == {"Grace": 4}
    page.click("#freeze")
    expect(page.locator("figcaption")).to_contain_text("Green speaks for Grace")
    expect(page.locator(".answer")).to_contain_text(re.compile(r"A name needs \d"))
    expect(page.locator(".bar b")).to_be_visible()
    page.get_by_label("Remove Grace").click()
    assert re.search("all 4 photos.* is deleted", visit.reply("Remove"))
    expect(page.locator("#offer")).to_be_visible()


def test_an_attribute_has_a_probability_for_each_face(visit):
    page = visit.open(el.load("builtin:gender"))
    visit.give(group=trio())
    expect(page.locator(".tag")).to_have_text([re.compile(r"\d\. (fe)?male, .*\d+%")] * 3)
    expect(page.locator("form")).to_have_count(0)
    expect(page.locator("#purpose")).to_contain_text("guesses from a face's appearance")


@pytest.mark.parametrize("recipe", ["texture", "lbph"])
def test_textures_are_no_people(recipe, visit, doctest_namespace):
    folder = doctest_namespace["sample_folder"]
    page = visit.open(el.train(folder / "train", recipe))
    page.set_input_files("#file", folder / "test/grass/0.png")
    expect(page.locator(".answer h3")).to_contain_text("grass")
    assert not re.search("people|who|minus|e\\+", page.inner_text("body"), re.I)


def test_a_defect_model_shows_its_map_over_the_picture(visit):
    page = visit.open(el.recipe("defects").fit(list(map(cloth, range(8)))))
    visit.give(flawed=with_spot(cloth(20), 32, 96)[0], sound=cloth(21))
    expect(page.locator(".tile")).to_have_text(["defect", "good"])
    page.locator(".tile").last.click()
    expect(page.locator(".answer p")).to_contain_text("Found no flaw.")
    page.get_by_role("button", name="Defect 1").click()
    expect(page.locator(".tile:visible")).to_have_text(["defect"])
    expect(page.locator(".answer p")).to_contain_text("Found 1 flaw.")
    picture, heat, flaw = (
        page.locator(own).first.bounding_box() for own in (".frame > img", ".heat", ".flaw")
    )
    assert heat == pytest.approx(picture, abs=1)
    middle = [
        (flaw[a] + flaw[n] / 2 - heat[a]) / heat[n] for a, n in (("x", "width"), ("y", "height"))
    ]
    assert middle == pytest.approx([0.75, 0.25], abs=0.06)


def test_a_segmenting_model_shows_its_overlay_with_a_legend(visit):
    picture, truth = specimen(0)
    page = visit.open(model := el.recipe("segments").fit([picture], [truth]))
    visit.give(sample=picture)
    shares = el.identify(model, picture)[0].areas
    expect(page.locator(".scores li")).to_have_text([f"{k}{v:.1%}" for k, v in shares.items()])
    expect(page.locator(".key").first).to_have_css("background-image", re.compile("230, 159, 0"))
    expect(page.locator(".heat")).to_be_visible()


def test_a_name_is_corrected_and_a_merge_is_asked_about(visit):
    el.add(model := knowing_grace(), "Garce", [photo_of("admiral", 1)])
    page = visit.open(model)

    def rename(old, new):
        page.get_by_label(f"Rename {old}").click()
        page.keyboard.type(f"{new}\n")

    rename("Garce", "Gr")
    expect(page.get_by_label("Rename Gr", exact=True)).to_be_focused()
    rename("Grace", "Unknown")
    expect(page.locator("#people-message.error")).to_contain_text("cannot be a name")
    rename("Grace", "gr")
    expect(page.locator("dialog")).to_contain_text("differs from Gr only in letter case")
    visit.reply("Cancel")
    for choice, saved in ("Cancel", {"Gr": 1, "Grace": 1}), ("Merge", {"Gr": 2}):
        rename("Grace", "Gr")
        expect(page.locator("dialog")).to_contain_text("Merge Grace (1 photo) into Gr (1 photo)?")
        visit.reply(choice)
        expect(page.locator("#people > li")).to_have_count(len(saved))
        assert visit.saved() == saved


def test_a_map_shows_more_of_the_colour_that_its_caption_says(visit):
    page = visit.open(knowing_grace())
    visit.give(group=trio())
    for face, words, sign in (0, "Green outweighs", 1), (2, "Purple outweighs", -1):
        page.locator(".face").nth(face).click()
        shown = page.locator(".answer:visible figure img")
        content = base64.b64decode(shown.get_attribute("src").split(",")[1])
        red, green, blue = np.asarray(Image.open(io.BytesIO(content)).convert("RGB"), float).T
        assert sign * (green - (red + blue) / 2).sum() > 0
        expect(page.locator(".answer:visible figcaption")).to_contain_text(words)
        picture, evidence = page.locator(".frame").bounding_box(), shown.bounding_box()
        assert evidence["width"] > 300 and evidence["x"] > picture["x"] + picture["width"]


def test_a_stray_first_photo_is_found_before_anything_is_saved(visit):
    page = visit.open()
    visit.give(stray=photo_of("admiral", 1), **{f"e{n}": photo_of("astronaut", n) for n in (1, 2)})
    visit.enrol("#together", "Eileen")
    assert re.search("1 photo does not look like.*stray.png", visit.reply("Cancel"), re.S)
    expect(page.locator("#together .message")).to_have_text("Nothing was saved.")
    assert not visit.file.exists()
    visit.enrol("#together", "Eileen")
    visit.reply("Enrol the other 2")
    expect(page.locator("#together .message")).to_contain_text("(unlike the others): stray.png")
    assert visit.saved() == {"Eileen": 2}


def test_cancel_stops_the_whole_batch(visit):
    page = visit.open(knowing_grace())
    visit.give(**{f"g{take}": photo_of("admiral", take) for take in (1, 2, 3)})
    visit.enrol("#together", "Ann")
    assert "g1.png" in visit.reply("Skip it") and "g2.png" in visit.reply("Cancel")
    expect(page.locator("#together .message")).to_contain_text("Stopped. Ann has 0 of 3 photos.")
    assert visit.saved() == {"Grace": 1} and not page.locator("dialog").count()


# The words that are cut off, or split between lines.
BROKEN_WORDS = """() => {
  const broken = [], walk = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walk.nextNode()) for (const word of walk.currentNode.data.matchAll(/[A-Za-z]+/g)) {
    const range = new Range(), parent = walk.currentNode.parentElement;
    range.setStart(walk.currentNode, word.index);
    range.setEnd(walk.currentNode, word.index + word[0].length);
    const room = (parent.closest(".frame") ?? parent).getBoundingClientRect();
    const [own, more] = range.getClientRects();
    const isOut = own && (own.left < room.left - 1 || own.right > room.right + 1);
    if (!parent.closest("#spoken") && (more || isOut)) broken.push(word[0]);
  }
  return broken;
}"""


@pytest.mark.parametrize("width", [340, 800, 1280])
def test_long_names_stay_whole(width, visit):
    el.rename(model := knowing_grace(), "Grace", "Christina Alexandra Montgomery")
    el.add(model, "Bartholomew Papadopoulosberger", [photo_of("astronaut", 1)])
    visit.page.set_viewport_size({"width": width, "height": 700})
    page = visit.open(model)
    visit.give(group=trio(), one=photo_of("admiral", 1))
    expect(page.locator(".tile").last).to_contain_text("Christina")
    assert page.evaluate(BROKEN_WORDS) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert all(
        re.fullmatch(r"\d(\. (Christina.*Montgomery|Bartholomew Papadopoulosberger))?", text)
        for text in page.locator(".tag").all_inner_texts()
    )
    page.locator(".face").first.hover()
    assert page.locator(".lit .tag").inner_text() == "1. Christina Alexandra Montgomery"


def test_a_refused_name_is_explained_beside_its_button(visit):
    page = visit.open(knowing_grace())
    visit.give(group=trio())
    page.locator(".face").last.click()
    visit.enrol(".answer", "unknown")
    expect(message := page.locator(".error:visible")).to_contain_text("cannot be a name")
    button = page.get_by_role("button", name="Enrol face 3")
    assert 0 < message.bounding_box()["y"] - button.bounding_box()["y"] < 80
    expect(message).to_be_in_viewport()


def test_questions_and_the_list_say_which_face(visit):
    page = visit.open(knowing_grace())
    visit.give(group=trio())
    page.locator(".face").nth(1).click()
    visit.enrol(".answer", "Gra\u200bce")
    expect(page.locator("dialog canvas")).to_be_visible()
    assert "group.png, face 2: it does not look like" in visit.reply("Enrol it")
    page.get_by_text("Grace 2 photos").click()
    expect(page.locator("#people ul span").last).to_have_text("group.png, face 2")


def test_a_batch_can_be_stopped_filtered_and_outlasts_the_server(visit):
    page, held = visit.open(knowing_grace()), []
    page.route("**/api/predict*picture=true*", lambda route: held.append(route))
    visit.give(**{f"{n}": photo_of("admiral" if n % 3 else "astronaut", n) for n in range(30)})
    expect(page.locator("#count")).to_have_text("0 of 30 pictures")
    page.click("#stop")
    held[0].continue_()
    page.unroute_all()
    page.wait_for_timeout(1700)
    expect(page.locator("#count")).to_have_text("1 of 30 pictures")
    page.route("**/api/*", lambda route: route.abort())
    page.get_by_role("button", name="Go on").click()
    expect(page.locator("#connection")).to_contain_text("The server does not answer")
    page.unroute_all(behavior="ignoreErrors")
    expect(page.locator("#kinds button:visible")).to_have_text(["All 30", "Named 20", "Unknown 10"])
    page.get_by_role("button", name="Unknown 10").click()
    expect(page.locator(".tile:visible")).to_have_text(["unknown"] * 10)
    assert page.evaluate("document.documentElement.scrollHeight") < 1600
    page.locator(".tile:visible").last.press("Enter")
    expect(page.locator(".answer")).to_be_focused()
    expect(page.locator(".answer h3")).to_be_in_viewport()


def test_the_webcam_lets_tab_pass_and_follows_a_turn(visit):
    page = visit.open(knowing_grace())
    visit.film(trio())
    page.click("#camera")
    expect(page.locator(".face")).to_have_count(3)
    for _ in range(7):  # Freeze, three faces, a name, its button, and the list
        page.keyboard.press("Tab")
        page.wait_for_timeout(250)
    expect(page.locator("#people summary")).to_be_focused()
    visit.film(upright := photo([(40, 300, 260)], (480, 640), "admiral"))
    expect(page.locator(".tag")).to_have_text(["Grace"])
    # In one step, since each frame replaces the box.
    video, box = page.evaluate(
        "['video', '.box'].map((s) => document.querySelector(s).getBoundingClientRect().toJSON())"
    )
    assert video["width"] / video["height"] == pytest.approx(0.75, abs=0.01)
    top = el.find_faces(upright)[0].box.y / 640
    assert (box["y"] - video["y"]) / video["height"] == pytest.approx(top, abs=0.03)


def test_a_highlight_ends_when_the_focus_leaves(visit):
    page = visit.open(knowing_grace())
    visit.give(group=trio())
    page.locator(".face").nth(1).press("Enter")
    for _ in range(2):  # to its name, and to its button
        page.keyboard.press("Tab")
        expect(page.locator(".lit .tag")).to_have_text("2. unknown")
    page.keyboard.press("Tab")
    expect(page.locator(".lit")).to_have_count(0)


def test_the_page_follows_the_dark_theme_and_says_what_the_model_does(visit):
    page = visit.open(knowing_grace())
    expect(page.locator("#intro")).to_contain_text('It knows 1 person. Anyone else is "unknown"')
    for scheme, is_bright in ("light", True), ("dark", False):
        page.emulate_media(color_scheme=scheme)
        shown = Image.open(io.BytesIO(page.screenshot())).convert("L")
        assert (np.median(shown) > 128) == is_bright
