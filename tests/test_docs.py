import re
import shlex
import shutil
from pathlib import Path

import pytest
from typer.main import get_command

from echowell.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "examples/README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def name(page):
    return str(page.relative_to(ROOT))


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    """The arguments of each `echowell` command in a shell block, with what is piped into it."""
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    lines = "".join(blocks).replace("\\\n", "")
    found = re.findall(r'^(?:echo "(.*)" \| )?echowell (.*)', lines, re.MULTILINE)
    return [(shlex.split(arguments, comments=True), piped) for piped, arguments in found]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.filterwarnings("ignore:with no rows to learn from")
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=name)
@pytest.mark.slow
def test_the_examples_run(page, tmp_path, monkeypatch, request, cli):
    if page.name in ("README.md", "tickets.md"):
        request.getfixturevalue("minilm")
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    exec("\n".join(examples(page)), {})
    # A tutorial's commands may read only the files that it has made.
    for arguments, _ in commands(page) if page.parent.name == "tutorials" else ():
        assert Path(arguments[1]).exists()
        if arguments[0] != "serve":
            cli("", *arguments)


@pytest.mark.parametrize(
    "page", ["README.md", "docs/guides/text.md", "docs/guides/scaling.md", "docs/guides/labelling.md"]
)
@pytest.mark.slow
def test_the_commands_run(page, cli, minilm):
    shutil.copytree(ROOT / "examples", "examples")
    Path("wrong.csv").write_text("".join(Path("examples/tickets.csv").read_text().splitlines(True)[:3]))
    shutil.copy("wrong.csv", "right.csv")
    for copy in "tickets", "new", "more":
        shutil.copy("examples/tickets.csv", f"{copy}.csv")
    header, *rows = Path("tickets.csv").read_text().splitlines(True)
    for part in 1, 2:
        Path(f"part{part}.csv").write_text("".join([header, *rows[part::2]]))
    Path("sales.csv").write_text("sales\n" + "".join(f"{step % 12 + step % 5}\n" for step in range(72)))
    runs = [
        cli("", *arguments, stdin=piped.encode())
        for arguments, piped in commands(ROOT / page)
        if "--scheduler" not in arguments
    ]
    assert any(run.out for run in runs)


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=name)
def test_the_commands_that_take_long_at_least_parse(page):
    for arguments, _ in commands(page):
        command = get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[arguments.pop(0)]
        assert command.make_context("echowell", arguments).params


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_the_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)
