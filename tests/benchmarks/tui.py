"""The latency of the terminal UI, from a key or click to the frame, in a 200×50 pseudo-terminal."""

import os
import pty
import re
import select
import statistics
import subprocess
import termios
import time
from contextlib import contextmanager

import numpy as np
import polars as pl

from tests.benchmarks.harness import RULEKB_EXECUTABLE, Result, run_command, temporary_directory
from tests.benchmarks.image_helpers import write_enlarged_image

ESCAPE_SEQUENCE = re.compile(rb"\x1b\[[0-9;?<>=$ ]*[a-zA-Z]")
PAGE_DOWN, HOME, END, BACKSPACE = "\x1b[6~", "\x1b[H", "\x1b[F", "\x7f"
TIMEOUT_SECONDS = 30
FRAME_GAP_SECONDS = 0.003  # A pause in the output that is this long ends a frame.
IDLE_SECONDS = 0.5
REPEAT_COUNT = 9
MAX_LATENCY_MS = 200


class Terminal:
    """The controlling side of a pseudo-terminal. `last_match` is the text last waited for."""

    def __init__(self, descriptor):
        self.descriptor, self.last_match, self.last_read_time = descriptor, "", 0.0

    def wait_for_text(self, pattern, keys=""):
        """Send `keys`, and return the milliseconds until a complete frame shows `pattern`."""
        start, output = time.perf_counter(), b""
        os.write(self.descriptor, keys.encode())
        while not (
            match := re.search(pattern, ESCAPE_SEQUENCE.sub(b"", output).decode(errors="ignore"))
        ):
            if not (frame := self.read_output(TIMEOUT_SECONDS, FRAME_GAP_SECONDS)):
                raise TimeoutError(
                    f"the screen did not show {pattern!r} within {TIMEOUT_SECONDS} s"
                )
            output += frame
        self.last_match = match[0]
        return 1000 * (self.last_read_time - start)

    def wait_until_idle(self, keys=""):
        """Send `keys`, and discard the output until it stops."""
        os.write(self.descriptor, keys.encode())
        self.read_output(IDLE_SECONDS, IDLE_SECONDS)

    def measure_latency(self, interactions):
        """Return the median milliseconds over pairs of a pattern and keys, each sent when idle."""
        latencies = []
        for pattern, keys in interactions:
            self.wait_until_idle()
            latencies.append(self.wait_for_text(pattern, keys))
        return statistics.median(latencies)

    def read_output(self, timeout, gap):
        """Wait up to `timeout` seconds for output, and read until a pause of `gap` seconds."""
        output = b""
        while select.select([self.descriptor], [], [], gap if output else timeout)[0]:
            output += os.read(self.descriptor, 1 << 20)
            self.last_read_time = time.perf_counter()
        return output


@contextmanager
def launch_tui(*arguments):
    parent_descriptor, child_descriptor = pty.openpty()
    termios.tcsetwinsize(child_descriptor, (50, 200))
    environment = {
        "TERM": "xterm-256color",
        "COLORTERM": "truecolor",
        "COLUMNS": "200",
        "LINES": "50",
    }
    process = subprocess.Popen(
        [RULEKB_EXECUTABLE, "tui", *map(str, arguments)],
        stdin=child_descriptor,
        stdout=child_descriptor,
        stderr=child_descriptor,
        env=os.environ | environment,
    )
    try:
        yield Terminal(parent_descriptor)
    finally:
        process.kill()
        process.wait()
        os.close(parent_descriptor)
        os.close(child_descriptor)


def encode_click(column, row):
    return f"\x1b[<0;{column};{row}M\x1b[<0;{column};{row}m"


def measure_startup(*arguments):
    """Return the median seconds until the screen shows a selector."""
    durations = []
    for _ in range(3):
        with launch_tui(*arguments) as terminal:
            durations.append(terminal.wait_for_text(r"\[\w+ [<>=]") / 1000)
    return statistics.median(durations)


def measure_image_screens(job, directory):
    """Measure on the first test image of `job` and its mask, mirrored to 2048×2048."""
    name, kb_path, legend = job.name, directory / f"{job.name}.db", job / "classes.csv"
    run_command("learn", job / "train", "-o", kb_path, "--classes", legend)
    image_path = write_enlarged_image(job / "test/images", directory / f"{name}-images.png")
    mask_path = write_enlarged_image(job / "test/masks", directory / f"{name}-masks.png")
    arguments = kb_path, image_path, "--masks", mask_path, "--classes", legend
    yield Result(f"{name}: first screen", measure_startup(*arguments), "s", at_most=1.5)
    with launch_tui(*arguments) as terminal:
        yield Result(
            f"{name}: labels of 4 MP on screen", terminal.wait_for_text("% right") / 1000, "s"
        )
        terminal.wait_for_text("pixel 1024,1024 ")
        # This is lazy, so that each pattern excludes the pixel of the previous click.
        clicks = (
            (
                rf"(?!{terminal.last_match})pixel \d+,\d+ ",
                encode_click(70 + 7 * index, 8 + 4 * index),
            )
            for index in range(REPEAT_COUNT)
        )
        latency = terminal.measure_latency(clicks)
        yield Result(f"{name}: explanation after a click", latency, "ms", at_most=100)
        edits = [(r"\d changed", key) for key in "+" + "+-" * (REPEAT_COUNT // 2)]
        for position, keys in (("first", "1" + HOME), ("last", END)):
            terminal.wait_until_idle(keys)
            latency = terminal.measure_latency(edits)
            yield Result(
                f"{name}: picture after an edit of the {position} rule", latency, "ms", at_most=200
            )


def measure_table_screens(directory):
    """Measure on 10,000 random rules and 100,000 random rows."""
    rng = np.random.default_rng(0)
    rules_path, table_path, kb_path = (
        directory / f"many.{suffix}" for suffix in ("rules", "csv", "db")
    )
    lines = [f"attribute x{column}: number" for column in range(20)] + ["class a", "class b"]
    for index in range(10_000):
        selectors = (
            f"[x{column} > {rng.random():.3f}]" for column in rng.choice(20, 3, replace=False)
        )
        lines.append(f"rule r{index}: if {' '.join(selectors)} then {'ab'[index % 2]} +0.1")
    rules_path.write_text("\n".join(lines))
    columns = {f"x{column}": rng.random(100_000).round(4) for column in range(20)}
    pl.DataFrame(columns | {"class": rng.choice(["a", "b"], 100_000)}).write_csv(table_path)
    run_command("import", rules_path, "-o", kb_path)
    yield Result(
        "10,000 rules: first screen", measure_startup(kb_path, table_path), "s", at_most=1.5
    )
    with launch_tui(kb_path, table_path) as terminal:
        terminal.wait_for_text("Why · row 1")
        for name, setup_keys, pattern, keys in (
            ("10,000 rules: a page down", "", r"r\d+ +\+0.1", [PAGE_DOWN] * REPEAT_COUNT),
            ("10,000 rules: a key of a search", "/x12 r", " of 10,000", "123" + 2 * BACKSPACE),
            ("100,000 rows: a page down", "\r2", r"0\.\d\d  [✓✗]", [PAGE_DOWN] * REPEAT_COUNT),
            ("100,000 rows: a key of a search", "/0.", " of 100,000", "1234"),
        ):
            terminal.wait_until_idle(setup_keys)
            latency = terminal.measure_latency((pattern, key) for key in keys)
            yield Result(name, latency, "ms", at_most=MAX_LATENCY_MS)


def run(data_directory):
    with temporary_directory() as directory:
        for name in ("mosaic5", "superalloy"):
            yield from measure_image_screens(data_directory / name, directory)
        yield from measure_table_screens(directory)
