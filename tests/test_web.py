import mimetypes
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect, sync_playwright
from skimage import data
from support import COMMAND, MARKUP, cli, write_image

import eigenlens as el
from eigenlens.web._api import create_app
from eigenlens.web._service import Service


@contextmanager
def serving(model, *options):
    with subprocess.Popen(
        [*COMMAND, "serve", model, "--port", "0", *options], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            yield next(
                match[0] for line in server.stderr if (match := re.search(r"http://\S+", line))
            )
        finally:
            server.terminate()
        assert "Traceback" not in server.stderr.read()


@pytest.fixture
def api(model_file):
    with (
        serving(model_file) as address,
        httpx.Client(base_url=address, timeout=60, trust_env=False) as client,
    ):
        yield client


def test_the_api(api, folders, model_file):
    stranger, before = (folders / "strangers/p20/0.png").read_bytes(), model_file.read_bytes()

    def answer():
        return api.post(
            "api/predict", params={"top": 2, "evidence": True}, content=stranger
        ).json()["answers"][0]

    assert api.base_url.host == "127.0.0.1"
    assert answer()["label"] is None and len(answer()["candidates"]) == 2
    assert answer()["evidence"].startswith("data:image/png")
    assert list(model_file.parent.iterdir()) == [model_file] and model_file.read_bytes() == before
    assert api.post("api/people", params={"label": "a/b"}, content=stranger).json() == {"photos": 1}
    assert answer()["label"] == "a/b"
    cli("remove", model_file, "a/b")
    assert answer()["label"] is None
    assert api.delete("api/people", params={"label": "p0", "photo": "1.png"}).json() == {
        "photos": 1
    }
    assert len(api.get("api/model").json()["labels"][0]["photos"]) == 3
    assert set(api.get("openapi.json").json()["paths"]) == {
        "/api/model",
        "/api/predict",
        "/api/people",
    }


def test_refusals(api):
    for headers in (
        {"Host": "example.test"},
        {"Origin": "http://example.test"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        assert api.delete("api/people", params={"label": "p0"}, headers=headers).status_code == 403
    assert len(api.get("api/model").json()["labels"]) == 6
    assert api.post("api/predict", content=b"text").status_code == 400
    assert api.delete("api/people", params={"label": "nobody"}).status_code == 400
    for body in (bytes(33 << 20), (bytes(1 << 20) for _ in range(33))):
        assert api.post("api/predict", content=body).status_code == 413


def test_any_other_address_demands_a_token(model_file):
    with serving(model_file, "--host", "0.0.0.0") as address:
        port, token = re.search(r":(\d+)/#token=(.{32,})", address).groups()
        for offered, status in (("", 401), ("Bearer wrong", 401), (f"Bearer {token}", 200)):
            reply = httpx.get(
                f"http://127.0.0.1:{port}/api/model",
                headers={"Authorization": offered},
                trust_env=False,
            )
            assert reply.status_code == status
        assert "already in use" in cli("serve", model_file, "--port", port, status=1).stderr


def test_eight_clients_predict_while_one_enrols(api, folders, model_file):
    photo = (folders / "test/p1/8.png").read_bytes()

    def predict(_):
        return {
            api.post("api/predict", content=photo).raise_for_status().json()["answers"][0]["label"]
            for _ in range(25)
        }

    with ThreadPoolExecutor(8) as clients:
        answers = clients.map(predict, range(8))
        for index, file in enumerate(sorted(folders.glob("strangers/*/*.png"))):
            api.post(
                "api/people", params={"label": f"new{index}"}, content=file.read_bytes()
            ).raise_for_status()
        assert list(answers) == [{"p1"}] * 8
    assert len(el.load(model_file).classes_) == 14


@pytest.fixture
def page():
    chromium = (
        os.environ.get("EIGENLENS_CHROMIUM")
        or shutil.which("chromium")
        or shutil.which("google-chrome")
    )
    if not chromium:
        pytest.skip("no chromium on the PATH, and EIGENLENS_CHROMIUM names none")
    camera = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=camera).new_page()


def test_the_page_from_upload_through_enrolment_to_removal(page, tmp_path):
    write_image(tmp_path / "data/astronaut/1.png", data.astronaut()[20:220, 125:325])
    model = el.train(tmp_path / "data", "faces", detect=True)
    model[-1].fit(-1.0 * model[-1].gallery_, ["someone else"])
    el.save(model, tmp_path / "model")
    requests, faults = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: dialog.accept())
    expect.set_options(timeout=30_000)
    with serving(tmp_path / "model", "--token", "a+b") as address:
        page.goto(address)
        expect(page.locator("#people > li")).to_have_count(1)
        page.set_input_files("#file", write_image(tmp_path / "photo.jpg", data.astronaut()))
        expect(page.locator(".box")).to_have_text("unknown")
        expect(page.get_by_alt_text("Evidence map")).to_be_visible()
        page.fill("#name", MARKUP)
        page.click("#enrol button")
        expect(page.locator(".box")).to_have_text(MARKUP)
        expect(page.locator(".answer h3")).to_have_text(MARKUP)
        assert MARKUP in el.load(tmp_path / "model").classes_
        page.get_by_label(f"Remove {MARKUP}").click()
        expect(page.locator(".answer h3")).to_have_text("unknown")
        assert el.load(tmp_path / "model").classes_.tolist() == ["someone else"]
        page.click("#camera")
        expect(page.locator("#camera")).to_have_text("Freeze and explain")
        expect(page.locator("#video")).to_be_visible()
        page.click("#camera")
        expect(page.locator("#photo")).to_be_visible()
        expect(page.locator(".answer")).to_have_count(1)
    assert not faults
    assert all(
        url.removeprefix("blob:").startswith((address.split("#")[0], "data:")) for url in requests
    )
    assert not any(url.endswith("/x") for url in requests)


def test_the_pages_types_are_not_the_systems(model_file, monkeypatch):
    mimetypes.init()
    monkeypatch.setitem(mimetypes.types_map, ".js", "text/plain")
    client = TestClient(create_app(Service(model_file)), "http://localhost")
    for path, kind in (("", "html"), ("static/page.css", "css"), ("static/page.js", "javascript")):
        assert client.get(path).headers["content-type"] == f"text/{kind}; charset=utf-8"
    assert client.get("static/missing.js").status_code == 404
