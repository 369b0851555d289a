"""The owner's job in real Chromium."""

import io
import re
import zipfile
from hashlib import sha256

import numpy as np
import pandas as pd
import pytest

import veilfit
from tests.app.conftest import JOB_SECONDS
from veilfit.app.example import example_table

sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect
expect.set_options(timeout=JOB_SECONDS * 1000)

HOSTILE = '<img src=x onerror=alert(1)> "{{7*7}}" --drop'


def reach(page, control):
    """Move to a control with the Tab key alone."""
    expect(control).to_be_enabled()
    target = control.element_handle()
    for _ in range(60):
        if target.evaluate("control => control === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError("The Tab key does not reach this control.")


def press(page, name, role="button"):
    reach(page, page.get_by_role(role, name=name, exact=True))
    page.keyboard.press("Enter")


def type_in(page, label, text):
    reach(page, page.get_by_label(label, exact=True))
    page.keyboard.type(text)


def arrive(page, heading):
    """Wait for a page, and check that it fits a narrow window and names all its controls."""
    bug = page.get_by_role("alert").filter(has_text="which is a bug")
    expect(page.get_by_role("heading", name=heading).or_(bug).first).to_be_visible()
    assert not bug.all_text_contents()
    expect(page.locator(".running")).to_have_count(0)
    page.wait_for_load_state()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    unnamed = "c => c.filter(c => !c.labels.length && !c.ariaLabel).map(c => c.name)"
    assert page.locator("input:not([type=hidden]), select, textarea").evaluate_all(unnamed) == []
    ids = page.locator("[id]").evaluate_all("all => all.map(each => each.id)")
    assert len(ids) == len(set(ids))


def upload(page, label, path):
    reach(page, page.get_by_label(label))
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Space")
    chooser.value.set_files(path)


def test_the_whole_job_by_keyboard_in_a_narrow_window(page, start_app, tmp_path):
    table = pd.read_csv(io.StringIO(example_table(500))).drop(columns=["ward", "systolic", "sex"])
    table.rename(columns={"admission": HOSTILE}).to_csv(tmp_path / "my stays #1.csv", index=False)
    app = start_app(tmp_path / "folder")
    page.set_viewport_size({"width": 400, "height": 800})
    page.on("filechooser", lambda _: None)
    page.goto(app.address)
    assert "token" not in page.url
    upload(page, "A file with one row", tmp_path / "my stays #1.csv")
    press(page, "Add the table")

    arrive(page, "What is each column?")
    expect(page.get_by_label("Person", exact=True).locator(":checked")).to_have_text("patient_id")
    expect(page.get_by_label("What to do with email")).to_have_value("identifier")
    expect(page.get_by_role("rowheader", name=HOSTILE, exact=True)).to_be_visible()
    type_in(page, "Outcome", "readm")
    press(page, "Save and continue")

    arrive(page, "What could anyone know already?")
    for name in ("diabetes", HOSTILE, "days", "readmitted"):
        reach(page, page.get_by_role("button", name=f"Accept for {name}"))
        page.keyboard.press("Enter")
        expect(page.get_by_role("link", name=f"Edit {name}")).to_be_focused()
    press(page, "Edit age", "link")
    arrive(page, "age")
    type_in(page, "Type", "Whole")
    type_in(page, "Least", "18")
    type_in(page, "Greatest", "100\n")
    expect(page.get_by_role("row", name="age Whole number · from 18 to 100")).to_be_visible()
    press(page, "Continue", "link")

    arrive(page, "How much privacy")
    type_in(page, "Limit on ε, for all releases together", "10")
    expect(page.get_by_text("raised to 100% at most")).to_be_visible()
    press(page, "Start the budget")
    arrive(page, "ε = 0 spent, of a limit of 10")
    press(page, "Continue", "link")
    arrive(page, "Which release suits")
    press(page, "Skip to the release", "link")

    arrive(page, "What should leave?")
    type_in(page, "Privacy loss, ε", "6\n")
    arrive(page, "Synthetic rows: release-1")
    with page.expect_download() as download:
        press(page, "Download the release", "link")
    with zipfile.ZipFile(download.value.path()) as packed:
        assert not [name for name in packed.namelist() if "key" in name]
        packed.extractall(tmp_path / "analyst")
    release = veilfit.load(tmp_path / "analyst/release-1")
    assert set(release.table) == {"age", "diabetes", HOSTILE, "days", "readmitted"}
    assert "one person's rows" in release.statement
    press(page, "Record to sign", "link")
    arrive(page, "Record of a release")
    expect(page.locator(".record")).to_contain_text(
        f"accepted as public for: diabetes, {HOSTILE}, days, readmitted."
    )
    assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(format="A4"))) == 1

    # The analyst's model comes back after a restart.
    model = veilfit.train(release, classifier="logistic")
    model.save(tmp_path / "theirs.veilfit")
    assert "patient1" not in app.stop()
    page.goto(start_app(app.folder).address)
    press(page, "Continue with my stays #1.csv")
    arrive(page, "What is each column?")
    press(page, "Test", "link")
    arrive(page, "How good is the model?")
    upload(page, "The analyst's file", tmp_path / "theirs.veilfit")
    press(page, "Add the model")
    arrive(page, "returned-1.veilfit")
    press(page, "Test it")
    auc = model.evaluate(app.folder / "my stays #1.csv.work/test.csv").auc
    expect(page.locator(".figures b").first).to_have_text(f"{auc:.2f}")
    press(page, "Explain it")
    expect(page.frame_locator("#explain iframe").locator("body")).to_contain_text(HOSTILE)
    arrive(page, "What does it go by?")
    assert [entry.epsilon for entry in veilfit.budget(app.folder / "my stays #1.budget").releases] == [6]


@pytest.fixture
def opened(page, start_app, owner):
    """The prepared table's first page."""
    owner.accept("readmitted", "age", "sex", "diabetes", "admission", "days", "systolic")
    app = start_app(owner.root)
    page.goto(app.address)
    page.get_by_role("button", name="Continue with stays.csv").click()
    arrive(page, "What is each column?")
    yield page
    app.stop()


def step(page, name):
    page.get_by_role("navigation", name="Steps").get_by_role("link", name=name).click()


def test_comparing_shows_progress_can_be_cancelled_and_leads_to_its_release(opened, owner):
    page = opened
    step(page, "Compare")
    page.get_by_role("button", name="Compare the methods").click()
    expect(page.get_by_role("progressbar")).to_be_visible()
    page.reload()
    expect(page.get_by_role("button", name="Compare the methods")).to_be_disabled()
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("alert")).to_contain_text("Cancelled")
    assert not (owner.root / "stays.csv.work/report").exists()

    page.get_by_text("Methods and sensitive columns").click()
    for control in page.locator("[name=method]:not([value=labels]), [name=hide]:not([value=label])").all():
        control.uncheck()
    page.get_by_label("Largest ε").fill("1")
    page.get_by_label("Largest ε").blur()
    expect(page.locator(".command code")).to_contain_text("--hide label --method labels --max-epsilon 1")
    page.get_by_role("button", name="Compare the methods").click()
    expect(page.frame_locator("iframe").locator(".origin").first).to_contain_text("veilfit compare")
    expect(page.frame_locator("iframe").locator(".conclusion pre:visible")).to_have_count(0)
    expect(page.locator("iframe")).not_to_have_attribute("height", "760")
    assert veilfit.budget(owner.root / "stays.budget").releases == ()


def test_refusals_stand_beside_their_controls_and_a_double_click_spends_once(opened, owner):
    page = opened
    train = owner.root / "stays.csv.work/train.csv"
    table = pd.read_csv(train)
    table.assign(ward=table["email"]).to_csv(train, index=False)
    step(page, "Release")
    page.get_by_role("link", name="Randomised outcomes").click()
    page.get_by_label("Privacy loss").fill("4")
    page.get_by_role("button", name="Make the release").click()
    expect(page.locator(".field:has(#epsilon)").get_by_role("alert")).to_contain_text("would pass the limit")
    expect(page.get_by_role("alert")).to_be_focused()

    page.get_by_label("Privacy loss").fill("1")
    page.get_by_role("button", name="Make the release").click()
    expect(page.get_by_role("alert").get_by_role("group", name="ward")).to_be_visible()
    assert "--" not in page.get_by_role("alert").inner_text()
    page.get_by_label("Leave it out").check()
    page.get_by_role("button", name="Make the release").dblclick()
    arrive(page, "Randomised outcomes: release-1")
    assert "ward" not in veilfit.load(owner.root / "stays.csv.work/release-1").table
    assert len(veilfit.budget(owner.root / "stays.budget").releases) == 1

    page.get_by_role("button", name="Audit it").click()
    expect(page.frame_locator("#audit iframe").locator(".origin").first).to_contain_text("veilfit audit")
    page.get_by_label("Classifier").select_option("logistic")
    page.get_by_role("button", name="Train a model").click()
    arrive(page, "model-1.veilfit")

    step(page, "Budget")
    page.get_by_text("Use another budget").click()
    page.get_by_role("button", name="Start the budget").click()
    expect(page.get_by_text("release-1 is not counted here")).to_be_visible()
    step(page, "Release")
    page.get_by_text("Make another").click()
    page.get_by_role("link", name="Private model").click()
    page.get_by_label("Privacy loss").fill("3")
    page.get_by_role("button", name="Train the private model").click()
    arrive(page, "Private model: model-2.veilfit")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the model").click()
    assert "one person's rows" in veilfit.load(download.value.path()).statement
    page.get_by_role("link", name="Record to sign").click()
    expect(page.locator(".record")).to_contain_text("stays-1.budget had spent ε = 3")
    expect(page.locator(".record")).to_contain_text(sha256(download.value.path().read_bytes()).hexdigest())

    address = page.url
    page.context.clear_cookies()
    assert page.goto(address).status == 403


def test_a_workbook_of_300_columns(page, start_app, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(0, 3, (30, 300))).add_prefix("answer to question ")
    with pd.ExcelWriter(tmp_path / "wide.xlsx") as book:
        table.iloc[:5, :3].to_excel(book, sheet_name="Draft", index=False)
        table.to_excel(book, sheet_name="Final", index=False)
        book.sheets["Final"].column_dimensions["A"].hidden = True
    page.goto(start_app(tmp_path).address)
    page.get_by_role("button", name="Open wide.xlsx").click()
    expect(page.locator(".field:has(#sheet)").get_by_role("alert")).to_be_visible()
    page.get_by_label("Sheet", exact=True).select_option("Final")
    page.get_by_role("button", name="Read the table").click()
    expect(page.locator(".field:has(#hidden)").get_by_role("alert")).to_be_visible()
    page.get_by_label("Hidden rows and columns").select_option("Skip them")
    page.get_by_role("button", name="Read the table").click()

    arrive(page, "What is each column?")
    expect(page.locator("#roles tbody tr")).to_have_count(299)
    type_in(page, "Find a column", "question 298")
    expect(page.locator("#roles tbody tr:visible")).to_have_count(1)
    press(page, "Leave out all shown")
    expect(page.get_by_role("button", name="Save and continue")).to_be_in_viewport()
    page.get_by_role("button", name="Save and continue").click()
    expect(page.locator(".field:has(#label)").get_by_role("alert")).to_be_visible()
    expect(page.get_by_label("What to do with answer to question 298")).to_have_value("out")
    expect(page.get_by_label("What to do with answer to question 297")).to_have_value("use")
