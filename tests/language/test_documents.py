"""The examples in the docs, and the files in rulebases/.

In a page, a block after `<!-- file: NAME -->` is written to that file, and
`<!-- edit: NAME | OLD | NEW -->` edits a file. Each command in a console block is run, and each
line below the command must be in its output.
"""

import re
import runpy
import shlex
import shutil
from itertools import product
from pathlib import Path

import pytest

import rulekb
from rulekb.demo import walkthrough
from rulekb.language import format_rulebase, list_problems, parse

ROOT = Path(__file__).parents[2]
TUTORIALS = "tutorial-micrographs", "tutorial-table", "tutorial-guideline"
DIRECTIVE_AND_BLOCK = re.compile(r"(?:<!-- (\w+): (.*?) -->\n)?(?:```(\S+)\n(.*?)```)?", re.DOTALL)


@pytest.mark.parametrize("page", ["language", "history", *TUTORIALS])
def test_the_examples_of_a_page(cli, tmp_path, monkeypatch, page):
    if page not in TUTORIALS:  # Tutorials start in an empty directory.
        shutil.copytree(ROOT / "rulebases", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    command_count = 0
    for action, name, block_language, body in DIRECTIVE_AND_BLOCK.findall(
        (ROOT / "docs" / f"{page}.md").read_text("utf-8")
    ):
        if action == "edit":
            name, old, new = name.split(" | ")
            body = Path(name).read_text().replace(old, new)
        if action:
            Path(name).write_text(body, "utf-8")
        if block_language == "rules" and page == "language":
            assert list_problems(body) == []
            assert format_rulebase(parse(body)) == body
        for session in body.split("$ ")[1:] if block_language == "console" else ():
            command, *expected_lines = session.splitlines()
            program, *arguments = shlex.split(command)
            if program == "cat":
                output = Path(*arguments).read_text()
            elif program == "python":
                runpy.run_path(*arguments)
                output = ""
            else:
                output = cli(*arguments, status=int(": error: " in session)).output
            assert set(expected_lines) <= {line.rstrip() for line in output.splitlines()}, output
            command_count += 1
    assert command_count > 1


@pytest.mark.parametrize("file", sorted((ROOT / "rulebases").glob("*.rules")), ids=lambda f: f.stem)
def test_each_rule_base_is_clean_and_formatted(cli, file):
    assert "no problems" in cli("check", file).stderr
    cli("fmt", "--check", file)


@pytest.mark.parametrize("name", ["textures-written", "textures-corrected"])
def test_the_texture_rules_label_the_mosaic(name):
    image, truth = walkthrough.build_labelled_mosaic()
    knowledge_base = rulekb.open(ROOT / "rulebases" / f"{name}.rules")
    legend = dict(enumerate(walkthrough.TEXTURES, 1))
    assert knowledge_base.evaluate(image, masks=truth, classes=legend).accuracy > 0.9


def test_the_robot_rules_match_the_target_concept():
    shapes, colours = ("round", "square", "octagon"), ("red", "yellow", "green", "blue")
    robots = [{"head": h, "body": b, "jacket": j} for h, b, j in product(shapes, shapes, colours)]
    labels = rulekb.open(ROOT / "rulebases" / "robots.rules").classify(robots).labels
    expected_friends = [
        robot["head"] == robot["body"] or robot["jacket"] == "red" for robot in robots
    ]
    assert list(labels) == ["friend" if friend else "stranger" for friend in expected_friends]


def test_the_watering_rules_reproduce_the_advice_column():
    knowledge_base = rulekb.open(ROOT / "rulebases" / "watering.rules")
    assert (
        knowledge_base.evaluate(ROOT / "rulebases" / "watering.csv", target="advice").accuracy == 1
    )
