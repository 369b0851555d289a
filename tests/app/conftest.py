"""The app as a user starts it, on the loopback address, and clients that talk to that app alone."""

import html
import http.client
import re
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import pytest

from veilfit.app.example import example_table
from veilfit.app.folder import Folder
from veilfit.app.guards import Guard
from veilfit.app.server import create_app
from veilfit.app.work import Work, column_key

TABLE = "stays.csv"
JOB_SECONDS = 120


class RunningApp:
    def __init__(self, folder):
        self.folder = folder
        self.process = subprocess.Popen(
            [sys.executable, "-m", "veilfit", "app", str(folder), "--no-browser"],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.address = self.process.stdout.readline().strip()
        assert self.address, self.process.stderr.read()
        self.port = urlsplit(self.address).port

    def ask(self, path, method="GET", form=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        if form is not None:
            headers["Content-Type"] = "application/x-www-form-urlencoded"
        connection.request(method, path, form and urlencode(form), headers)
        response = connection.getresponse()
        response.text = response.read().decode(errors="replace")
        connection.close()
        return response

    def stop(self):
        """Return all that it printed after its address."""
        self.process.terminate()
        return "".join(self.process.communicate(timeout=60))


@pytest.fixture(scope="session")
def start_app():
    started = []

    def start(folder):
        started.append(RunningApp(folder))
        return started[-1]

    yield start
    for app in started:
        if app.process.poll() is None:
            app.stop()


@dataclass
class Owner:
    """Uses the pages in this process, with no browser. The jobs still run in processes of their own."""

    root: Path
    table: str = TABLE

    def __post_init__(self):
        self.guard = Guard(80)
        self.client = create_app(Folder(self.root), self.guard).test_client()
        self.client.get(f"/?token={self.guard.token}")

    @property
    def work(self):
        return Work.open(Folder(self.root), self.table)

    def address(self, page):
        return f"{self.guard.prefix}/tables/{self.table}/{page}"

    def get(self, page):
        return self.client.get(self.address(page), follow_redirects=True)

    def post(self, page, form):
        return self.client.post(self.address(page), data=form, follow_redirects=True)

    def fill(self, page, step, **values):
        """Return a form as it would be sent from the page as it now stands."""
        (turn,) = re.findall(rf'name="step" value="{step}"><input [^>]*value="(\d+)"', self.get(page).text)
        return {"step": step, "turn": turn, **values}

    def run(self, page, step, **values):
        """Send a form, wait for its job if it starts one, and return the page that follows."""
        sent = self.post(page, self.fill(page, step, **values))
        return self.wait() and self.get(page) if sent.status_code == 200 else sent

    def accept(self, *names):
        """State facts, so that no test rests on what noise finds in a tiny table."""
        for name in names:
            self.post("facts", {"accept": f"{column_key(name)} values"})

    def wait(self):
        deadline = time.monotonic() + JOB_SECONDS
        while self.work.running:
            assert time.monotonic() < deadline
            time.sleep(0.2)
        return True

    def problem(self, response):
        """Return the id of the control that a refusal stands beside, and its words."""
        words = re.search(r'role="alert" tabindex="-1">(.*?)</div>', response.text, re.DOTALL)[1]
        control = re.search(r'id="([^"]*)" name=[^>]*aria-invalid', response.text)
        return control and control[1], " ".join(html.unescape(re.sub("<.*?>", "", words)).split())


@pytest.fixture(scope="session")
def prepared(tmp_path_factory):
    """A folder whose table has been read and split, with a budget."""
    root = tmp_path_factory.mktemp("prepared").resolve()
    (root / TABLE).write_text(example_table(400), encoding="utf-8")
    owner = Owner(root)
    owner.post("", {})
    owner.wait()
    owner.run("columns", "split", label=column_key("readmitted"), person=column_key("patient_id"), test="25")
    owner.post("budget", {"turn": "0", "epsilon": "3"})
    assert owner.work.sides
    return root


@pytest.fixture
def owner(prepared, tmp_path):
    return Owner(Path(shutil.copytree(prepared, tmp_path / "folder")).resolve())


@pytest.fixture(scope="session")
def chromium():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        pytest.skip("the browser tests need Chromium on PATH")
    return path


@pytest.fixture(scope="module")
def browser(chromium):
    from playwright.sync_api import sync_playwright

    # Playwright turns off Chromium's sandbox, which does not start as root.
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A tab that fails its test if a script fails, the policy is broken, or anything outside is asked for."""
    with browser.new_context(viewport={"width": 1400, "height": 900}, reduced_motion="reduce") as context:
        context.set_default_timeout(JOB_SECONDS * 1000)
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda asked: urlsplit(asked.url).hostname != "127.0.0.1" and faults.append(asked))
        yield page
        assert not faults
