"""Runs `window_cases.py` in a separate process, because napari's window needs a display."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest


@pytest.mark.skipif(
    not (find_spec("napari") and shutil.which("xvfb-run")), reason="needs napari and Xvfb"
)
def test_the_plug_in_in_a_window(tmp_path):
    xvfb_command = "xvfb-run", "--auto-servernum", "--server-args=-screen 0 1400x1000x24"
    xdg_variables = {f"XDG_{kind}_HOME": str(tmp_path) for kind in ("CONFIG", "CACHE", "DATA")}
    test_path = Path(__file__).with_name("window_cases.py")
    pytest_command = sys.executable, "-m", "pytest", "--tb=short", test_path
    process = subprocess.run(
        [*xvfb_command, *pytest_command, "--basetemp", tmp_path / "tests"],
        env=os.environ | xdg_variables | {"QT_QPA_PLATFORM": "xcb"},
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert process.returncode == 0, process.stdout + process.stderr
