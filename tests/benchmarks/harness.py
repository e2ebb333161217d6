"""What all benchmark topics share: the result type, and timers for calls and whole commands."""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

RULEKB_EXECUTABLE = str(Path(sys.executable).with_name("rulekb"))

# A process inherits its parent's peak memory, so commands are started from this small launcher.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
measurements = time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss
with open(sys.argv[1], "w") as file:
    print(*measurements, os.waitstatus_to_exitcode(status), file=file)
"""


@dataclass(frozen=True)
class Result:
    """A measured `value`. Its target, if it has one, is `at_most` or `at_least`."""

    name: str
    value: float
    unit: str = ""
    _: KW_ONLY
    at_most: float | None = None
    at_least: float | None = None
    note: str = ""

    @property
    def meets_target(self):
        """Whether the value meets the target, or None if there is no target."""
        if self.at_most is not None:
            return bool(self.value <= self.at_most)
        return None if self.at_least is None else bool(self.value >= self.at_least)


@dataclass(frozen=True)
class CompletedCommand:
    """A finished command's wall time, CPU time, peak memory, standard output and exit status."""

    seconds: float
    cpu_seconds: float
    peak_mib: float
    stdout: str
    status: int


def run_command(*arguments, executable=RULEKB_EXECUTABLE, check=True, cwd=None):
    """Run `rulekb` with `arguments` in a new process. With `check`, a failure raises."""
    with tempfile.NamedTemporaryFile("r") as measurements_file:
        launcher = [sys.executable, "-S", "-c", _LAUNCHER, measurements_file.name, executable]
        process = subprocess.run(
            [*launcher, *map(str, arguments)], capture_output=True, text=True, check=True, cwd=cwd
        )
        seconds, cpu_seconds, max_rss, status = map(float, measurements_file.read().split())
    if check and status:
        raise RuntimeError(f"{arguments} exited with status {status:.0f}: {process.stderr}")
    peak_mib = max_rss / (2**20 if sys.platform == "darwin" else 2**10)
    return CompletedCommand(seconds, cpu_seconds, peak_mib, process.stdout, int(status))


def time_call(function, *arguments):
    """Return the wall time of `function(*arguments)` in seconds."""
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def measure_median_seconds(function, run_count=3):
    """Return the median wall time of `function()`, after one call that warms the caches."""
    function()
    return statistics.median(time_call(function) for _ in range(run_count))


def measure_median_milliseconds(function, cases):
    """Return the median wall time of `function(case)` over `cases`, after one warm-up call."""
    function(cases[0])
    return 1000 * statistics.median(time_call(function, case) for case in cases)


@contextmanager
def temporary_directory():
    """Yield the `Path` of a directory that is deleted afterwards."""
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)
