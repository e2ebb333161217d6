"""Atomicity: after a kill at a random moment, or a full disk, each file must be old or new.

Commands run in processes that are forked after the imports, so that the kills interrupt the work
and not the start-up.
"""

import multiprocessing
import os
import random
import resource
import shutil
import sqlite3
import time
from contextlib import closing
from itertools import islice

from rulekb import store
from rulekb.cli.main import main
from rulekb.language import format_rulebase
from tests.benchmarks.harness import Result, temporary_directory
from tests.io.images.helpers import make_noise, make_threshold_rules, save_image

KILL_COUNTS = {"import": 70, "learn": 30, "classify": 100}
FILE_SIZE_LIMITS = (0, 100, 1000, 5000, 20_000, 50_000, 100_000)
TRACEBACK_STATUS = 70
FORK_SERVER = multiprocessing.get_context("forkserver")


def run(data_directory):
    FORK_SERVER.set_forkserver_preload(
        [__name__, "rulekb.prediction.classify_images", "rulekb.api.learning"]
    )
    with temporary_directory() as directory:
        for name, (arguments, read_state) in prepare_commands(directory).items():
            test, rng = CrashTest(directory, arguments, read_state), random.Random(0)
            # Three in four kills follow a change on the disk, because most of a run only reads.
            outcomes = [
                test.interrupt_command(rng.random(), after_write=index % 4 > 0)
                for index in range(KILL_COUNTS[name])
            ]
            yield summarise_outcomes(f"{name}, killed", outcomes)
            outcomes = [test.interrupt_command(max_file_bytes=size) for size in FILE_SIZE_LIMITS]
            yield summarise_outcomes(f"{name}, disk full", outcomes)


def summarise_outcomes(name, outcomes):
    note = ", ".join(f"{outcomes.count(outcome)} {outcome}" for outcome in sorted(set(outcomes)))
    return Result(f"{name}: broken states", outcomes.count("broken"), at_most=0, note=note)


def prepare_commands(directory):
    """Return each command's arguments, and a function that reads the state that it changes.

    The initial state is written to `directory / "old"`. Commands run on a copy in `work`.
    """
    images = directory / "data"
    for index in range(6):
        label = index % 2
        pixels = make_noise(64, 64, seed=index) // (1 + 3 * label)
        save_image(images / f"{label}/{index}.{'png' if index < 3 else 'tif'}", pixels)
    store.save_rulebase(directory / "old/kb.db", make_threshold_rules(), "before")
    rules_path = directory / "new.rules"
    rules_path.write_text(format_rulebase(make_threshold_rules(40)))
    wait_for_exit(
        start_command(["classify", directory / "old/kb.db", images, "-o", directory / "old/out"])
    )
    kb_path, output_directory = directory / "work/kb.db", directory / "work/out"

    def read_database():
        with closing(sqlite3.connect(kb_path)) as database:
            integrity = database.execute("pragma integrity_check").fetchall()
        return {"integrity": integrity, "rules": format_rulebase(store.load_rulebase(kb_path))}

    def read_outputs():
        return {path.name: path.read_bytes() for path in output_directory.glob("[!.]*")}

    return {
        "import": (["import", rules_path, "-o", kb_path], read_database),
        "learn": (["learn", images, "-o", kb_path], read_database),
        "classify": (["classify", rules_path, images, "-o", output_directory], read_outputs),
    }


class CrashTest:
    """Interrupts one command, after measuring its duration and disk changes in a complete run."""

    def __init__(self, directory, arguments, read_state):
        self.directory, self.arguments, self.read_state = directory, arguments, read_state
        for _ in range(2):  # The first run may compile kernels.
            self.restore_files()
            self.old_state, mtimes = read_state(), self.list_mtimes()
            process, start = start_command(arguments), time.perf_counter()
            self.change_count = sum(1 for _ in self.watch_changes(process, mtimes))
            assert wait_for_exit(process) == 0
            self.seconds, self.new_state = time.perf_counter() - start, read_state()
        assert self.old_state != self.new_state

    def restore_files(self):
        shutil.rmtree(self.directory / "work", ignore_errors=True)
        shutil.copytree(self.directory / "old", self.directory / "work")

    def list_mtimes(self):
        try:
            return [(path, path.stat().st_mtime_ns) for path in self.directory.glob("work/**/*")]
        except FileNotFoundError:  # A file was renamed during the scan.
            return None

    def watch_changes(self, process, mtimes):
        """Yield whenever the modification times on the disk differ from the last ones read."""
        while process.is_alive():
            previous_mtimes, mtimes = mtimes, self.list_mtimes()
            if mtimes != previous_mtimes:
                yield
            process.join(0.0002)

    def interrupt_command(self, kill_fraction=None, after_write=False, max_file_bytes=None):
        """Run the command, and return the outcome: "old", "new", "resumed" or "broken".

        It is killed after `kill_fraction` of its duration or, with `after_write`, of its disk
        changes. Each file must then be old or new, and a partial batch must be resumable.
        """
        self.restore_files()
        mtimes, process = self.list_mtimes(), start_command(self.arguments, max_file_bytes)
        if after_write:
            change_count = 1 + int(kill_fraction * self.change_count)
            list(islice(self.watch_changes(process, mtimes), change_count))
        else:
            process.join(kill_fraction and kill_fraction * self.seconds)
        process.kill()
        status, state = wait_for_exit(process), self.read_state()
        old, new = self.old_state, self.new_state
        is_intact = state.keys() == old.keys() and all(
            state[name] in (old[name], new[name]) for name in state
        )
        if not is_intact or status == TRACEBACK_STATUS or (status == 0 and state != new):
            return "broken"
        if state in (old, new):
            return "old" if state == old else "new"
        has_resumed = wait_for_exit(start_command(self.arguments)) == 0 and self.read_state() == new
        return "resumed" if has_resumed else "broken"


def start_command(arguments, max_file_bytes=None):
    process = FORK_SERVER.Process(
        target=execute_command, args=([*map(str, arguments)], max_file_bytes)
    )
    process.start()
    return process


def wait_for_exit(process):
    process.join()
    return process.exitcode


def execute_command(arguments, max_file_bytes):
    """Run the command silently. Writes beyond `max_file_bytes` fail as they do on a full disk."""
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    if max_file_bytes is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
    try:
        main(arguments)
    except Exception:
        os._exit(TRACEBACK_STATUS)
