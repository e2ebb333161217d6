import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from rulekb.cli.main import COMMANDS

ROOT = Path(__file__).parents[2]
SLOW_IMPORTS = {"numpy", "numba", "scipy", "polars", "pandas", "textual", "sqlite_utils", "PIL"}


def list_imported_modules(code):
    script = f"{code}\nimport sys; print(*sys.modules, file=sys.stderr)"
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return set(process.stderr.split())


def build_script(*calls):
    lines = (
        f"main({[str(argument) for argument in call]}, standalone_mode=False)" for call in calls
    )
    return "\n".join(["from rulekb.cli.main import main", *lines])


def test_help_imports_no_slow_library():
    calls = [[name, "--help"] for name in COMMANDS]
    assert not list_imported_modules(build_script(["--help"], *calls)) & SLOW_IMPORTS


def test_reading_rules_imports_no_slow_library(cli, fruit, tmp_path):
    cli("import", fruit[0], "-o", tmp_path / "f.db")
    calls = [[name, tmp_path / "f.db"] for name in ("info", "rules", "export", "log")]
    assert not list_imported_modules(build_script(*calls)) & SLOW_IMPORTS


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    directory = str(tmp_path_factory.mktemp("wheel"))
    (path,) = WheelBuilder(str(ROOT)).build(directory=directory, versions=["standard"])
    return path


def test_the_wheel_contains_every_package_file(wheel):
    expected = {
        str(Path("rulekb" if directory != "rulekb" else "", path.relative_to(ROOT)).as_posix())
        for directory in ("rulekb", "grammars", "rulebases")
        for path in (ROOT / directory).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    with zipfile.ZipFile(wheel) as archive:
        assert expected <= set(archive.namelist())


def test_the_wheel_parses_rules_outside_the_checkout(wheel, fruit, tmp_path):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path)
    code = "import rulekb; print(rulekb.__file__, len(rulekb.open('fruit.rules').rules()))"
    stdout = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert stdout.split() == [str(tmp_path / "rulekb" / "__init__.py"), "3"]
