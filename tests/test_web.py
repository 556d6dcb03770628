import mimetypes
import os
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
from fastapi.testclient import TestClient
from photos import photo, photo_of
from serving import serving
from support import cli, write_image

import eigenlens as el
from eigenlens.web._api import create_app
from eigenlens.web._service import Service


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
    one = {"label": "p0", "photo": api.get("api/model").json()["labels"][0]["photos"][1]}
    assert api.delete("api/people", params=one).json() == {"photos": 1}
    assert len(api.get("api/model").json()["labels"][0]["photos"]) == 3
    assert set(api.get("openapi.json").json()["paths"]) == {
        "/api/model",
        "/api/predict",
        "/api/people",
        "/api/strays",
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


def local(path):
    return TestClient(create_app(Service(path)), "http://localhost")


@pytest.mark.parametrize(
    ("query", "status"),
    [
        ("label=p0&name=0.png", 422),
        ("label=p0&photo=", 422),
        ("label=p1&label=p0", 422),
        ("label=p0&photo=0.png", 400),
        ("label=p0&photo=a%00b", 400),
    ],
)
def test_a_removal_means_exactly_what_it_says(query, status, model_file):
    before, reply = model_file.read_bytes(), local(model_file).delete(f"api/people?{query}")
    assert reply.status_code == status and isinstance(reply.json()["detail"], str)
    assert model_file.read_bytes() == before


def test_odd_requests(model_file, tmp_path):
    api, thin = local(model_file), write_image(tmp_path / "a.png", np.zeros((1, 1500), "u1"))
    assert api.post("api/predict?picture=1", content=thin.read_bytes()).json()["height"] == 1
    assert api.post("api/predict", content=b"").json()["detail"] == "This file is empty."
    for query in ("label=a%00b", "label=a&name=/"):
        assert api.post(f"api/people?{query}", content=thin.read_bytes()).status_code == 422
    assert api.delete("api/people?label=p0", headers={"If-Match": '"old"'}).status_code == 412


@pytest.mark.parametrize(
    ("header", "matches"),
    [
        ('"{}"', True),
        ('W/"{}"', True),
        ('"{}-gzip"', True),
        ('"old", W/"{}-br"', True),
        ("*", True),
        ('"{}0", "*"', False),
        ("", False),
    ],
)
def test_tags_are_understood_behind_a_proxy(header, matches, model_file, folders):
    api, content = local(model_file), (folders / "test/p1/8.png").read_bytes()

    def status(method, route, name):
        tag = (reply := api.get("api/model")).headers["etag"]
        assert reply.json()["etag"] == tag
        headers = {name: header.format(tag.strip('"'))}
        code = api.request(method, route, headers=headers, content=content).status_code
        assert (api.get("api/model").json() != reply.json()) == (method != "GET" and code == 200)
        return code

    assert status("GET", "api/model", "If-None-Match") == (304 if matches else 200)
    for name, goes_on in (("If-Match", matches), ("If-None-Match", not matches)):
        for method in ("POST", "DELETE"):
            assert status(method, "api/people?label=new", name) == (200 if goes_on else 412)


def test_a_new_gallery_has_a_tag_but_is_no_match_for_any(tmp_path):
    api = local(tmp_path / "new")
    content = write_image(tmp_path / "a.png", photo([(50, 50, 300)])).read_bytes()
    tag = api.get("api/model").headers["etag"]
    for value, status in (("*", 412), (tag, 200), (tag, 412)):
        reply = api.post("api/people?label=A", content=content, headers={"If-Match": value})
        assert reply.status_code == status


def test_a_move_that_adds_nothing_is_still_asked_about(model_file, folders):
    api, content = local(model_file), (folders / "train/p1/0.png").read_bytes()

    def enrol(query):
        status = api.post(f"api/people?{query}", content=content).status_code
        return status, [len(own["photos"]) for own in api.get("api/model").json()["labels"][1:3]]

    assert enrol("label=p2") == (200, [4, 5])
    assert enrol("label=p1&ask=1") == (200, [4, 5])
    assert enrol("label=p1&ask=1&move=1") == (409, [4, 5])
    assert enrol("label=p1&move=1") == (200, [4, 4])
    assert enrol("label=p1&ask=1&move=1") == (200, [4, 4])


def test_a_client_may_hang_up(api, folders, model_file):
    """The fixture checks that the server prints nothing."""
    content, before = (folders / "test/p1/8.png").read_bytes(), model_file.read_bytes()
    for start, missing in (
        ("POST /api/people?label=new", 1),
        ("POST /api/predict", 1),
        ("POST /api/predict?evidence=1", 0),
        ("GET /api/model", 0),
        ("GET /", 0),
    ):
        head = f"{start} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(content) + missing}"
        with socket.create_connection((api.base_url.host, api.base_url.port)) as client:
            client.sendall(f"{head}\r\n\r\n".encode() + content)
    assert api.post("api/predict?evidence=1", content=content).status_code == 200
    assert model_file.read_bytes() == before


def test_no_reply_says_where_files_are(model_file, monkeypatch):
    (model := el.load(model_file))[-1].sources_[0] = "/home/someone/people/p0/0.png"
    monkeypatch.setattr("eigenlens.web._service.load", lambda path: model)  # as format 1 gives it
    assert local(model_file).get("api/model").json()["labels"][0]["photos"][0] == "people/p0/0.png"
    model_file.chmod(0o400)
    assert local(model_file).delete("api/people?label=p0").json()["detail"].startswith("people.eig")


def test_the_api_starts_a_gallery_takes_a_face_and_returns_doubts(tmp_path):
    api, pair = local(tmp_path / "new"), photo([(50, 50, 300), (500, 300, 220)])
    content = write_image(tmp_path / "pair.png", pair).read_bytes()
    answers = api.post("api/predict", content=content).json()["answers"]
    assert [(a["reason"], a["candidates"]) for a in answers] == [("stranger", [])] * 2
    assert api.post("api/people?label=A&face=3", content=content).status_code == 400
    assert not (tmp_path / "new").exists()
    assert api.post("api/people?label=A&face=2", content=content).json() == {"photos": 1}
    model = el.load(tmp_path / "new")
    main, second = (answer.candidates[0].score for answer in el.identify(model, pair))
    assert model.classes_.tolist() == ["A"] and second > main
    assert api.post("api/people?label=B&face=1&ask=1", content=content).status_code == 409
    assert api.delete("api/people?label=A").status_code == 400
    assert (
        "looks like A"
        in api.post("api/people?label=B&face=1", content=content).json()["warnings"][0]
    )
    assert "folder does not exist" in cli("serve", tmp_path / "no/new", status=1).stderr


def test_renaming_asks_before_it_merges(model_file):
    api = local(model_file)
    assert api.patch("api/people?label=p0&to=Ann").json() == {"photos": 4}
    before, reply = model_file.read_bytes(), api.patch("api/people?label=p1&to=Ann")
    assert reply.status_code == 409 and "Merge p1" in reply.json()["warnings"][0]
    merge = "api/people?label=p1&to=Ann&merge=true"
    assert api.patch(merge, headers={"If-Match": '"old"'}).status_code == 412
    assert api.patch("api/people?label=nobody&to=Ann").status_code == 400
    assert model_file.read_bytes() == before and api.patch(merge).json() == {"photos": 4}
    assert el.summarize(el.load(model_file))["photos_per_label"]["Ann"] == 8


def test_any_face_is_explained_and_can_be_compared(tmp_path):
    el.save(el.recipe("faces").fit([photo_of("admiral", 0)], ["Grace"]), tmp_path / "model")
    crowd = photo([(200 * (n % 5), 200 * (n // 5), 200) for n in range(10)], (1000, 400))
    api, content = local(tmp_path / "model"), write_image(tmp_path / "a.png", crowd).read_bytes()
    answers = api.post("api/predict?evidence=1&face=10&embedding=1", content=content).json()
    assert ["evidence" in answer for answer in answers["answers"]] == [False] * 9 + [True]
    content = write_image(tmp_path / "b.png", photo_of("admiral", 1)).read_bytes()
    other = api.post("api/predict?embedding=1", content=content).json()
    embeddings = [answer["embedding"] for answer in other["answers"] + answers["answers"]]
    for count, strays in (0, []), (1, []), (2, [0, 1]), (11, [0]):
        reply = api.post("api/strays", json={"embeddings": embeddings[:count]})
        assert reply.json() == {"strays": strays}
    for wrong in [], {"embeddings": ["AAAA"]}, {"embeddings": ["é"]}:
        assert api.post("api/strays", json=wrong).status_code == 422


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid(), reason="Only root can change user.")
def test_another_user_of_the_machine_needs_a_token(model_file):
    def status(address, user, header):
        port = re.search(r":(\d+)/", address)[1]
        request = f"GET /api/model HTTP/1.0\r\nHost: localhost\r\n{header}\r\n\r\n"
        script = f'exec 3<>/dev/tcp/127.0.0.1/{port}; printf %s "$0" >&3; cat <&3'
        return subprocess.check_output(["bash", "-c", script, request], user=user).split()[1]

    with serving(model_file) as address:
        assert [status(address, user, "Accept: */*") for user in (0, 65534)] == [b"200", b"403"]
    with serving(model_file, "--token", "secret") as address:
        assert status(address, 65534, "Authorization: Bearer secret") == b"200"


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


def test_the_pages_types_are_not_the_systems(model_file, monkeypatch):
    mimetypes.init()
    monkeypatch.setitem(mimetypes.types_map, ".js", "text/plain")
    client = local(model_file)
    for path, kind in (("", "html"), ("static/page.css", "css"), ("static/page.js", "javascript")):
        assert client.get(path).headers["content-type"] == f"text/{kind}; charset=utf-8"
    assert client.get("static/missing.js").status_code == 404
