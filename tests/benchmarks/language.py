"""The rule language and the store: the speed of their commands, and a long run of the fuzzer."""

import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from rulekb.language import format_rulebase
from rulekb.model import Match
from tests.benchmarks.harness import Result, run_command, temporary_directory
from tests.language.models import generate_large_rulebase
from tests.language.mutations import check_parser_invariants, generate_mutated_files

FUZZED_FILE_COUNT = 100_000
SEED_COUNT = 20


def run(data_directory):
    with temporary_directory() as directory:
        yield from measure_commands(directory)
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        failure_counts, max_seconds = zip(
            *pool.map(fuzz_parser, range(1, SEED_COUNT + 1)), strict=True
        )
    yield Result(f"failures on {FUZZED_FILE_COUNT:,} mutated files", sum(failure_counts), at_most=0)
    yield Result("slowest mutated file", max(max_seconds), "s", at_most=1)


def time_command(*arguments):
    return statistics.median(run_command(*arguments).seconds for _ in range(3))


def measure_commands(directory):
    for rule_count, max_seconds in ((200, 0.5), (10_000, 5)):
        rules_path, kb_path = directory / f"{rule_count}.rules", directory / f"{rule_count}.db"
        for match in (Match.STRICT, Match.EVIDENCE):
            rules_path.write_text(format_rulebase(generate_large_rulebase(rule_count, match)))
            seconds = time_command("check", rules_path)
            yield Result(f"check, {rule_count:,} rules, {match}", seconds, "s", at_most=max_seconds)
        for name, *arguments in (
            ("fmt", "--check", rules_path),
            ("import", rules_path, "-o", kb_path),
            ("export", kb_path),
            ("diff", kb_path),
            ("log", kb_path),
        ):
            yield Result(f"{name}, {rule_count:,} rules", time_command(name, *arguments), "s")


def fuzz_parser(seed):
    """Return the number of failures, and the longest CPU time in seconds for one file."""
    failure_count, max_seconds = 0, 0
    for text in generate_mutated_files(FUZZED_FILE_COUNT // SEED_COUNT, seed):
        start = time.process_time()
        try:
            check_parser_invariants(text)
        except Exception:
            failure_count += 1
        max_seconds = max(max_seconds, time.process_time() - start)
    return failure_count, max_seconds
