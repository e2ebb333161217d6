"""Portability: output encodings, Windows shares, damaged files and read-only installations."""

import os
import shutil
import subprocess
import sys
from pathlib import Path, PureWindowsPath

import pytest

import rulekb

RULES = "attribute x: number\nclass a\nclass b\nrule r: if [x > 1] [x < 5] then b +3\n"


@pytest.fixture
def kb(tmp_path):
    (tmp_path / "kb.rules").write_text(RULES)
    rulekb.import_rules(tmp_path / "kb.rules", tmp_path / "kb.db")
    return tmp_path / "kb.db"


def test_characters_outside_the_output_encoding_are_escaped(kb):
    command = [sys.executable, "-m", "rulekb", "ask", kb, "x=7", "--why-not", "b"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    stdout = subprocess.run(command, env=environment, capture_output=True, check=True).stdout
    assert rb"\u2713 [x > 1]" in stdout
    assert rb"\u2717 [x < 5]" in stdout


def test_a_windows_share_is_part_of_the_path(kb, monkeypatch):
    share = PureWindowsPath(r"\\" + str(kb)[1:]).as_uri()
    assert share.startswith(f"file://{kb.parts[1]}/")
    monkeypatch.setattr(Path, "as_uri", lambda path: share)
    assert rulekb.open(kb).classes == ("a", "b")


@pytest.mark.parametrize("word", [b"CREATE TABLE", b"CREATE VIEW", b"conclusions", b"weight"])
def test_a_corrupt_schema_is_reported(cli, kb, word):
    kb.write_bytes(kb.read_bytes().replace(word, word[:2] + b"\xff" + word[3:]))
    for arguments in ("info", kb), ("import", kb.with_suffix(".rules"), "-o", kb, "--force"):
        assert "is damaged" in cli(*arguments, status=1).stderr


def test_a_knowledge_base_that_is_a_symlink_loop_is_reported(cli, kb):
    (loop := kb.with_name("loop.db")).symlink_to("loop.db")
    assert (
        "cannot be written" in cli("import", kb.with_suffix(".rules"), "-o", loop, status=1).stderr
    )
    assert "no such file" in cli("info", loop, status=1).stderr


def test_compiled_code_needs_no_cache_directory(tmp_path):
    """Regular files block the cache directories, because permissions do not stop the superuser."""
    package = shutil.copytree(
        Path(rulekb.__file__).parent,
        tmp_path / "rulekb",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    for init_file in list(package.rglob("__init__.py")):
        init_file.with_name("__pycache__").touch()
    shutil.copytree(rulekb.GRAMMARS, tmp_path / "grammars")
    home = str(package / "__pycache__")
    environment = os.environ | {"HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": ""}
    script = "import rulekb.learners.kernels, rulekb.features.compiled as c; assert not c.CACHE"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
