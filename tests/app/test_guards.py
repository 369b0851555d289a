"""The app holds patients' records. These tests talk only to an app that they start on the loopback address."""

import io
import re
import socket
from urllib.parse import urlsplit

import pytest

from veilfit.app import server
from veilfit.app.guards import Guard


@pytest.fixture(scope="module")
def app(start_app, tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    (folder / "secret-name.csv").write_text("a,b\n1,2\n")
    app = start_app(folder)
    app.entry = "/?" + urlsplit(app.address).query
    welcome = app.ask(app.entry)
    app.home, app.set_cookie = welcome.getheader("Location"), welcome.getheader("Set-Cookie")
    app.cookie = app.set_cookie.split(";")[0]
    return app


def test_the_token_is_traded_for_a_cookie_that_other_ports_do_not_get(app):
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=[\w-]{43}", app.address)
    assert re.fullmatch(r"/[0-9a-f]{16}/", app.home)
    assert {"HttpOnly", "SameSite=Strict", f"Path={app.home[:-1]}"} <= set(app.set_cookie.split("; "))
    assert "secret-name.csv" in app.ask(app.home, Cookie=app.cookie).text


def test_nothing_is_served_without_the_token(app):
    for path in ("/", "/?token=", "/?token=wrong", "/?token=%C3%A9", app.home, app.home + "app.css", "/none"):
        for headers in ({}, {"Cookie": "veilfit=wrong"}):
            refused = app.ask(path, **headers)
            assert refused.status == 403
            assert app.home[:-1] not in refused.text
            assert not refused.getheader("Set-Cookie")
    assert app.ask(app.home, "POST", {"example": 1}).status == 403
    assert [path.name for path in app.folder.iterdir()] == ["secret-name.csv"]


def test_the_host_and_the_origin_must_be_its_own(app):
    assert app.ask(app.home, Cookie=app.cookie, Host=f"localhost:{app.port}").status == 200
    for host in ("example.org", f"example.org:{app.port}", f"127.0.0.1.example.org:{app.port}", "127.0.0.1"):
        assert app.ask(app.home, Cookie=app.cookie, Host=host).status == 403
        assert app.ask(app.entry, Host=host).status == 403
    for origin in ("http://example.org", "null", f"http://127.0.0.1:{app.port + 1}", "http://127.0.0.1"):
        assert app.ask(app.home, "POST", {"example": 1}, Cookie=app.cookie, Origin=origin).status == 403
    own = app.ask(app.home, "POST", {"file": ""}, Cookie=app.cookie, Origin=f"http://127.0.0.1:{app.port}")
    assert "Choose a file first" in own.text


def test_every_answer_has_a_strict_policy_and_is_not_stored(app):
    for path, cookie in ((app.home, app.cookie), (app.home + "app.js", app.cookie), ("/", "")):
        answer = app.ask(path, Cookie=cookie)
        policy = answer.getheader("Content-Security-Policy")
        assert {"default-src 'none'", "frame-ancestors 'none'", "form-action 'self'"} <= set(
            policy.split("; ")
        )
        assert not re.search(r"unsafe|\*|http|data:", policy)
        assert answer.getheader("Cache-Control") == "no-store"
        assert answer.getheader("X-Content-Type-Options") == "nosniff"


def test_an_upload_past_the_limit_is_refused_before_it_is_sent(app):
    assert app.ask(app.home, "POST", Cookie=app.cookie, Content_Length=str(10**9)).status == 413


def test_it_stops_when_told_and_has_logged_nothing(app):
    said = app.stop()
    assert app.process.returncode == 0
    assert said.splitlines() == [
        "veilfit is running at that address, which is for you alone. Press Ctrl-C to stop it."
    ]


def test_it_listens_on_the_loopback_address_alone(tmp_path, monkeypatch):
    bound = []

    class Server:
        def __init__(self, _, sockets, **__):
            self.sockets = sockets

        def run(self):
            for each in self.sockets:
                with each:
                    bound.append(each.getsockname()[0])

    monkeypatch.setattr(server.waitress, "create_server", Server)
    monkeypatch.setattr(server.tempfile, "tempdir", None)
    server.serve(tmp_path / "new", 0, browser=False, announce=lambda _: None)
    assert bound == ["127.0.0.1"]


def test_a_port_in_use_or_a_file_for_a_folder_is_a_clear_error(cli, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Leave out --port" in cli("app", "--port", taken.getsockname()[1], status=2).stderr
    (tmp_path / "file").touch()
    assert "must be a folder" in cli("app", "file", status=2).stderr


def test_the_address_given_to_a_browser_works_once(tmp_path):
    guard = Guard(80)
    pages = server.create_app(server.Folder(tmp_path), guard)
    entry = "/?" + urlsplit(guard.address(once=True)).query
    assert guard.token not in entry
    assert [pages.test_client().get(entry).status_code for _ in range(2)] == [303, 403]


def test_no_file_outside_the_folder_is_reached(owner):
    outside = owner.root.parent / "outside"
    outside.mkdir()
    (outside / "report.html").write_text("elsewhere")
    (outside / "other.csv").write_text("a,b\n1,2\n")
    (owner.root / "linked.csv").symlink_to(outside / "other.csv")
    (owner.root / "linked.budget").symlink_to(outside / "other.csv")
    (owner.root / "stays.csv.work/report").symlink_to(outside)
    home = f"{owner.guard.prefix}/"

    assert "linked" not in owner.client.get(home).text + owner.get("budget").text
    for table in ("linked.csv", "..%2Foutside%2Fother.csv", "%2E%2E", "stays.csv.work", "a%00.csv"):
        assert owner.client.post(f"{home}tables/{table}/").status_code == 404
    for page in ("report", "made/..%2F..%2Fstays.csv/download", "made/train.csv/download"):
        assert owner.get(page).status_code == 404
    assert "no longer in the folder" in owner.post("budget", {"budget": "../outside/other.csv"}).text
    assert "leads out" in owner.run("compare", "compare", hide="label", method="labels").text

    owner.client.post(home, data={"file": (io.BytesIO(b"a,b\n1,2\n3,4\n"), "../outside/linked.csv")})
    assert (owner.root / "linked-1.csv").read_bytes() == b"a,b\n1,2\n3,4\n"
    assert {path.name: path.stat().st_size for path in outside.iterdir()} == {
        "report.html": 9,
        "other.csv": 8,
    }


def test_a_bug_shows_and_logs_no_value(owner, monkeypatch, capfd, caplog):
    def fail(*_):
        raise ValueError("Ada " + "Lovelace")

    monkeypatch.setattr("veilfit.app.steps.facts.suggestions", fail)
    shown = owner.get("facts")
    assert shown.status_code == 500
    assert "ValueError" in shown.text
    assert "Ada Lovelace" not in shown.text + "".join(capfd.readouterr()) + caplog.text
