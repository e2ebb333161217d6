"""The examples on the pages about tables and explanations run as written."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def extract_code_blocks(name, language):
    text = (ROOT / "docs" / name).read_text(encoding="utf-8")
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL))


@pytest.fixture(autouse=True)
def working_directory_with_rulebases(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "rulebases", tmp_path / "rulebases")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["tables.md", "explanations.md"])
def test_the_commands_run_and_print_what_is_shown(name, cli):
    stdout = "".join(
        cli(*shlex.split(line)[1:]).stdout for line in extract_code_blocks(name, "sh").splitlines()
    )
    assert stdout
    assert " ".join(extract_code_blocks(name, "text").split()) in " ".join(stdout.split())


def test_the_python_example_runs():
    namespace = {}
    exec(extract_code_blocks("explanations.md", "python"), namespace)
    assert namespace["change"].proven
