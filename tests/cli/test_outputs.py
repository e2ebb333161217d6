"""In every command, an output replaces only an unmodified file that rulekb wrote."""

import os
from pathlib import Path

import pytest

import rulekb
from tests.io.images.helpers import make_noise, save_image

TABLE_RULES = (
    "attribute x: number\nclass low prior +1\nclass high\nrule r: if [x > 1] then high +3\n"
)
IMAGE_RULES = "image\n" + TABLE_RULES.replace("x: number", "x = brightness()").replace(
    "> 1", "> 120"
)
WRITING_COMMANDS = [
    "classify rows.rules t.csv -o out.csv",
    "find rows.rules t.csv --rule r -o out.csv",
    "report rows.rules t.csv -o out.html",
    "export rows.rules -o out.rules",
    "export rows.rules -o out.sql",
    "regions pixels.rules a.png -o out.png",
    "find pixels.rules a.png --rule r -o out.geojson",
]


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rows.rules").write_text(TABLE_RULES)
    Path("pixels.rules").write_text(IMAGE_RULES)
    Path("t.csv").write_text("x,kind\n" + "0,low\n2,high\n" * 5)
    save_image(tmp_path / "a.png", make_noise(9, 9))


@pytest.mark.parametrize("command", WRITING_COMMANDS)
def test_only_an_unmodified_output_is_replaced(cli, command):
    arguments = command.split()
    output = Path(arguments[-1])
    output.write_text("mine")
    assert "did not write it" in cli(*arguments, status=1).output
    assert output.read_text() == "mine"
    output.write_text("")
    cli(*arguments)
    cli(*arguments)
    generated = output.read_bytes()
    output.chmod(0o444)
    assert "read-only" in cli(*arguments, status=1).output
    output.chmod(0o644)
    output.write_bytes(generated + b"\n# mine\n")
    assert "edited since" in cli(*arguments, status=1).output
    cli(*arguments, "--force")
    assert output.read_bytes() == generated


@pytest.mark.parametrize("command", WRITING_COMMANDS)
def test_a_symlink_loop_is_reported(cli, command):
    arguments = command.split()
    os.symlink(arguments[-1], arguments[-1])
    assert "cannot be written" in cli(*arguments, status=1).output


@pytest.mark.parametrize(
    "command", ["classify rows.rules t.csv -o t.csv", "export rows.rules -o rows.rules"]
)
def test_force_does_not_replace_an_input(cli, command):
    assert "also an input" in cli(*command.split(), "--force", status=1).output


def test_export_edit_import_export(cli):
    cli("import", "rows.rules", "-o", "kb.db")
    cli("export", "kb.db", "-o", "out.rules")
    with open("out.rules", "a") as file:
        file.write("rule mine: if [x<0] then low +1  # why\n")
    cli("export", "kb.db", "-o", "out.rules", status=1)
    cli("import", "out.rules", "-o", "kb.db")
    cli("refit", "kb.db", "t.csv", "--target", "kind")
    cli("export", "kb.db", "-o", "out.rules")
    assert Path("out.rules").read_text() == rulekb.open("kb.db").text


def test_a_formatted_file_stays_untracked(cli):
    cli("fmt", "rows.rules")
    cli("export", "pixels.rules", "-o", "rows.rules", status=1)
    with pytest.raises(rulekb.RulekbError, match="did not write"):
        rulekb.open("pixels.rules").save("rows.rules")


def test_saving_labels_does_not_replace_the_input_image():
    with pytest.raises(rulekb.RulekbError, match="did not write"):
        rulekb.open("pixels.rules").classify("a.png").save("a.png")


def test_an_export_may_replace_the_rule_file_that_was_refitted(cli):
    cli("refit", "rows.rules", "t.csv", "-o", "kb.db")
    cli("export", "kb.db", "-o", "rows.rules")
    assert "coverage" in Path("rows.rules").read_text()
