"""The manual's examples run as written, and it documents every command, name and limit."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import rulekb
from rulekb import limits
from rulekb.cli.main import COMMANDS, main

ROOT = Path(__file__).parents[2]
PAGES = {
    path: path.read_text(encoding="utf-8")
    for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
}


def read_page(name):
    return PAGES[ROOT / name]


def extract_code_blocks(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", read_page(name), re.MULTILINE | re.DOTALL)


@pytest.fixture
def demo_directory(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(demo.directory, tmp_path / "demo"))


@pytest.mark.usefixtures("demo_directory")
def test_the_examples_of_the_commands_run(cli):
    lines = "".join(extract_code_blocks("docs/commands.md", "sh")).splitlines()
    assert len(lines) > 5
    for line in lines:
        cli(*shlex.split(line)[1:])


@pytest.mark.usefixtures("demo_directory")
def test_the_examples_of_the_api_run():
    namespace = {}
    *examples, estimators = extract_code_blocks("docs/api.md", "python")
    assert "rulekb.estimators" in estimators  # tests/estimators runs this example.
    exec("\n".join(examples), namespace)
    assert namespace["score"].accuracy > 0.85


def test_the_python_example_of_the_readme_runs(demo, tmp_path, monkeypatch, capsys):
    shutil.copytree(demo.directory, tmp_path / "rulekb-demo")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(extract_code_blocks("README.md", "python")), {})
    assert "Pixel 420,128: ■ gravel" in capsys.readouterr().out


def test_the_readme_shows_the_whole_rule_list_of_its_job(cli):
    command, expected = extract_code_blocks("README.md", "text")[0].split("\n", 1)
    stdout = cli("rules", ROOT / command.split()[-1]).stdout
    assert expected.split() == stdout.split("\n# ")[0].split()


def test_every_public_name_is_described():
    members = (name for name in dir(rulekb.KnowledgeBase) if not name.startswith("_"))
    expected = [*(f"`rulekb.{name}" for name in rulekb.__all__), *(f"`{name}" for name in members)]
    assert [name for name in expected if name not in read_page("docs/api.md")] == []


def test_every_command_is_described():
    assert [
        name for name in COMMANDS if f"`rulekb {name}" not in read_page("docs/commands.md")
    ] == []


def test_every_option_on_a_command_line_of_the_manual_exists():
    calls = re.findall(rf"\brulekb ({'|'.join(COMMANDS)}) ([^`\n#|&]*)", "".join(PAGES.values()))
    for name, arguments in calls:
        flags = {flag for option in main.get_command(None, name).params for flag in option.opts}
        assert set(re.findall(r"(?<= )--[a-z-]+", f" {arguments}")) <= flags | {"--help"}, (
            name,
            arguments,
        )


def test_every_limit_is_stated():
    names = filter(str.isupper, dir(limits))
    assert [name for name in names if f"`{name}`" not in read_page("docs/limits.md")] == []


def test_the_readme_lists_every_page():
    names = (f"docs/{path.name}" for path in PAGES if path.parent.name == "docs")
    assert [name for name in names if f"({name})" not in read_page("README.md")] == []
