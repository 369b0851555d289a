"""The manual's examples run, its links lead somewhere, and it names all that is public."""

import re
import shlex
from pathlib import Path

import pytest
import typer

import veilfit
from veilfit.cli.demo import write_tables
from veilfit.cli.main import app
from veilfit.tables import limits

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("README*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(python|console|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def text(page):
    return (ROOT / page).read_text(encoding="utf-8")


def name(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(text(page))], ids=name)
def test_examples_run(page, cli, one_strength):
    """A page runs from top to bottom in an empty folder. A TOML block that opens with "# NAME" is saved."""
    if page.parent == ROOT:  # A README starts from the tables that `make demo` leaves.
        Path("veilfit-demo").mkdir()
        write_tables(Path("veilfit-demo/patients.csv"), Path("veilfit-demo/new-patients.csv"))
    namespace = {"__name__": "__main__"}
    for language, code in BLOCK.findall(text(page)):
        if language == "python":
            exec(compile(code, name(page), "exec"), namespace)
        elif language == "toml":
            Path(code.splitlines()[0].removeprefix("# ")).write_text(code, encoding="utf-8")
        else:
            for command in re.findall(r"^\$ (.*)", code.replace("\\\n", ""), re.MULTILINE):
                program, *words = shlex.split(command, comments=True)
                assert program == "veilfit"
                cli(*words)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", text(page), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", text(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", h.lower()).replace(" ", "-") for h in headings], path


def test_the_references_name_every_command_flag_and_public_name():
    commands = typer.main.get_command(app).commands
    flags = {
        flag for command in commands.values() for p in command.params for flag in p.opts if flag[0] == "-"
    }
    assert {*commands, *flags} <= set(re.findall(r"[\w-]+", text("docs/commands.md")))
    assert set(veilfit.__all__) <= set(re.findall(r"\w+", text("docs/api.md")))


def test_the_limits_are_stated():
    stated = re.findall(r"\d[\d,]*\d", text("docs/tables.md"))
    assert {f"{value:,}" for key, value in vars(limits).items() if key.isupper()} <= set(stated)
