"""The demo's first run after installation, and the time of each command and API call."""

import statistics
import subprocess
import sys
import venv
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

import rulekb
from tests.benchmarks.harness import (
    Result,
    measure_median_seconds,
    run_command,
    temporary_directory,
)

REPOSITORY_ROOT = Path(__file__).parents[2]


def run(data_directory):
    with temporary_directory() as directory:
        yield from measure_first_runs(directory)
        mosaic = np.asarray(Image.open(directory / "wheel-demo" / "mosaic.png"))
        small_image, large_image = np.tile(mosaic, (2, 1)), np.tile(mosaic, (16, 8))
        Image.fromarray(small_image).save(directory / "small.png")
        Image.fromarray(large_image).save(directory / "large.png", compress_level=1)
        yield from measure_commands(directory, data_directory)
        yield from measure_api_calls(directory, small_image, large_image)


def install_package(requirement, environment):
    """Install `requirement` without extras in a new `environment`. Return its executable."""
    venv.create(environment, with_pip=True)
    subprocess.run([environment / "bin" / "pip", "install", "--quiet", requirement], check=True)
    return str(environment / "bin" / "rulekb")


def measure_first_runs(directory):
    """Time the demo after installing the last commit by URL, and the working tree as a wheel."""
    build_command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", directory]
    subprocess.run(build_command, cwd=REPOSITORY_ROOT, check=True, capture_output=True)
    (wheel,) = directory.glob("*.whl")
    for name, requirement in (("git", f"git+{REPOSITORY_ROOT.as_uri()}"), ("wheel", wheel)):
        executable = install_package(requirement, directory / name)
        demo = run_command("demo", directory / f"{name}-demo", executable=executable, cwd=directory)
        note = f"{demo.cpu_seconds:.1f} s of CPU"
        yield Result(
            f"demo, first run, installed from {name}", demo.seconds, "s", at_most=30, note=note
        )


def measure_commands(directory, data_directory):
    """Time whole commands, with warm caches, in the wheel's environment."""
    demo, adult = directory / "wheel-demo", data_directory / "tables" / "adult"
    kb_path, test_table = demo / "textures.db", adult / "test.csv"
    mask_options = "--masks", demo / "truth.png", "--classes", demo / "legend.csv"
    commands = {
        "--help": ["--help"],
        "info": ["info", kb_path],
        "rules": ["rules", kb_path],
        "learn, the demo's samples": ["learn", demo / "samples", "-o", "again.db"],
        "classify, 512×512": ["classify", kb_path, "small.png", "-o", "out"],
        "classify, 4096×4096 PNG": ["classify", kb_path, "large.png", "-o", "out"],
        "explain --at, 512×512": ["explain", kb_path, "small.png", "--at", "9,9"],
        "explain --region, 4096×4096": ["explain", kb_path, "large.png", "--region", 1],
        "evaluate, 512×256": ["evaluate", kb_path, demo / "mosaic.png", *mask_options],
        "learn, adult": ["learn", adult / "train.csv", "--target", "class", "-o", "a.db"],
        "classify, adult": ["classify", "a.db", test_table, "-o", "a.csv"],
        "explain --row, adult": ["explain", "a.db", test_table, "--row", 1],
        "evaluate, adult": ["evaluate", "a.db", test_table],
        "refit, adult": ["refit", "a.db", test_table],
    }
    max_seconds = {"--help": 0.3, "classify, 512×512": 2}
    executable = str(directory / "wheel" / "bin" / "rulekb")
    for name, arguments in commands.items():
        _, *runs = (run_command(*arguments, executable=executable, cwd=directory) for _ in range(4))
        seconds = statistics.median(command.seconds for command in runs)
        note = f"{statistics.median(command.cpu_seconds for command in runs):.2f} s of CPU"
        yield Result(name, seconds, "s", at_most=max_seconds.get(name), note=note)


def measure_api_calls(directory, small_image, large_image):
    kb_path = directory / "wheel-demo" / "textures.db"
    kb = rulekb.open(kb_path)
    calls = {
        "rulekb.open": partial(rulekb.open, kb_path),
        "kb.classify, 512×512": partial(kb.classify, small_image),
        "kb.classify, 4096×4096": partial(kb.classify, large_image),
        "kb.explain at a pixel, 4096×4096": partial(kb.explain, large_image, at=(2000, 2000)),
        "kb.regions, 4096×4096": partial(kb.regions, large_image),
    }
    for name, call in calls.items():
        yield Result(name, 1000 * measure_median_seconds(call), "ms")
