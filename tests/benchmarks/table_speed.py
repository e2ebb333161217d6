"""Streaming a large table through `classify`, learning from one, and the time of one query."""

import numpy as np
import polars as pl

import rulekb
from tests.benchmarks.harness import (
    Result,
    measure_median_milliseconds,
    run_command,
    temporary_directory,
)

MILLION = 1_000_000
CATEGORIES = np.array(["north", "south", "east", "west", "centre", "islands"])


def run(data_directory):
    with temporary_directory() as directory:
        yield from measure_streaming(directory)
        yield from measure_learning(directory)
    for name in ("adult", "spambase", "letter"):
        yield from measure_queries(data_directory / "tables" / name)


def generate_table(row_count, column_count, seed):
    """Return a table of 70% numeric and 30% categorical columns, with a noisy binary class."""
    rng = np.random.default_rng(seed)
    categorical_count = column_count * 3 // 10
    numbers = rng.normal(size=(column_count - categorical_count, row_count)).round(3)
    codes = rng.integers(len(CATEGORIES), size=(categorical_count, row_count))
    signal = numbers[:-1].sum(axis=0) / 2 + numbers[0] * numbers[-1] + (codes % 2 - 0.5).sum(axis=0)
    labels = (signal > rng.normal(size=row_count)).astype(int)
    return pl.DataFrame(
        {f"x{index}": column for index, column in enumerate(numbers)}
        | {f"c{index}": pl.Series(CATEGORIES).gather(column) for index, column in enumerate(codes)}
        | {"class": pl.Series(["no", "yes"]).gather(labels)}
    )


def measure_streaming(directory):
    kb_path, input_path, output_path = (
        directory / name for name in ("ten.db", "in.csv", "out.csv")
    )
    rulebase = rulekb.learn(generate_table(50_000, 10, 0), kb_path, target="class").rulebase
    table = generate_table(MILLION, 10, 1).drop("class")

    def classify_copies(copy_count):
        """Return the median of three runs on `copy_count` copies of the table."""
        with open(input_path, "wb") as file:
            for index in range(copy_count):
                table.write_csv(file, include_header=index == 0)
        commands = [
            run_command("classify", kb_path, input_path, "-o", output_path) for _ in range(3)
        ]
        return sorted(commands, key=lambda command: command.seconds)[1]

    small, large = classify_copies(1), classify_copies(10)
    note = f"{rulebase.condition_count} conditions; {large.cpu_seconds:.1f} s of CPU"
    yield Result("classify, 10 million rows", 10 / large.seconds, "M rows/s", at_least=1, note=note)
    note = f"{small.peak_mib:.0f} MiB on 1 million rows"
    yield Result("classify, peak memory", large.peak_mib, "MiB", at_most=1024, note=note)


def measure_learning(directory):
    input_path = directory / "in.csv"
    generate_table(MILLION, 20, 2).write_csv(input_path)
    command = run_command("learn", input_path, "--target", "class", "-o", directory / "twenty.db")
    note = f"{command.cpu_seconds:.1f} s of CPU"
    yield Result("learn, CSV of 1 million rows by 20", command.seconds, "s", at_most=30, note=note)
    yield Result("learn, peak memory", command.peak_mib, "MiB", at_most=2048)


def measure_queries(directory):
    name, kb = directory.name, rulekb.learn(directory / "train.csv", target="class")
    cases = pl.read_csv(directory / "test.csv", infer_schema_length=None).head(200).to_dicts()
    milliseconds = measure_median_milliseconds(kb.ask, cases)
    note = f"{kb.rulebase.condition_count} conditions"
    yield Result(f"ask, {name}", milliseconds, "ms", at_most=1, note=note)

    attribute = kb.rulebase.rules[0].selectors[0].attribute
    changes = {attribute: cases[-1][attribute]}
    milliseconds = measure_median_milliseconds(lambda case: kb.what_if(case, changes), cases)
    yield Result(f"what_if, {name}", milliseconds, "ms", note="two queries")

    solutions = []
    milliseconds = measure_median_milliseconds(
        lambda case: solutions.append(kb.counterfactual(case)), cases[:50]
    )
    solved_fraction = np.mean([solution is not None for solution in solutions])
    proven_fraction = np.mean([solution is not None and solution.proven for solution in solutions])
    note = f"{solved_fraction:.0%} found, {proven_fraction:.0%} proven smallest"
    yield Result(f"counterfactual, {name}", milliseconds, "ms", note=note)
