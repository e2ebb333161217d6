"""Linear scaling: ten times the rows, classes or regions must take at most 12 times as long.

Each `prepare_*` function writes its inputs to a directory and returns the command's arguments.
"""

import numpy as np
import polars as pl
from PIL import Image

from tests.benchmarks.harness import Result, run_command, temporary_directory

THRESHOLD_RULES = """image
attribute b = brightness()
class dark prior +1
class bright
rule r: if [b > 120] then bright +3
"""


def prepare_noisy_learning(directory, row_count):
    """Six numeric columns, of which three decide the class. A fifth of the labels are flipped."""
    rng, table_path = np.random.default_rng(0), directory / "t.csv"
    x = rng.normal(size=(6, row_count)).round(3)
    is_positive = (x[0] + x[1] * x[2] > 0) ^ (rng.random(row_count) < 0.2)
    columns = {f"x{index}": column for index, column in enumerate(x)}
    pl.DataFrame(columns | {"kind": np.where(is_positive, "a", "b")}).write_csv(table_path)
    return "learn", table_path, "--target", "kind", "--method", "aq", "-o", directory / "kb.db"


def prepare_table_report(directory, class_count):
    """3,000 rows, and five rules of two conditions for each class."""
    rng, table_path = np.random.default_rng(0), directory / "t.csv"
    columns = {f"x{index}": rng.normal(size=3000).round(2) for index in range(10)}
    pl.DataFrame(columns).write_csv(table_path)
    lines = [f"attribute {name}: number" for name in columns]
    lines += [f"class c{index}" for index in range(class_count)]
    for index in range(5 * class_count):
        first, second = rng.choice(10, 2, replace=False)
        low, high = rng.normal(size=2).round(2)
        conclusion = f"c{index % class_count} +{index % 7 + 1}"
        lines.append(f"rule r{index}: if [x{first} > {low}] [x{second} < {high}] then {conclusion}")
    (directory / "kb.rules").write_text("\n".join(lines))
    return "report", directory / "kb.rules", table_path, "-o", directory / "report.html"


def prepare_region_search(directory, region_count):
    """Thresholded noise, which has about one region for every 7.6 pixels."""
    side = round((7.6 * region_count) ** 0.5)
    noise = np.random.default_rng(0).integers(242, size=(side, side), dtype=np.uint8)
    Image.fromarray(noise).save(directory / "noise.png", compress_level=0)
    (directory / "kb.rules").write_text(THRESHOLD_RULES)
    return "find", directory / "kb.rules", directory / "noise.png", "--rule", "r"


WORKLOADS = {
    "AQ with label noise, rows": (prepare_noisy_learning, 4_000),
    "report, classes": (prepare_table_report, 10),
    "find, regions": (prepare_region_search, 120_000),
}


def run_workload(prepare, size):
    with temporary_directory() as directory:
        return run_command(*prepare(directory, size))


def run(data_directory):
    for name, (prepare, size) in WORKLOADS.items():
        run_workload(prepare, size // 2)  # The first run may compile kernels.
        small, large = run_workload(prepare, size), run_workload(prepare, 10 * size)
        cpu_times = f"{small.cpu_seconds:.1f} and {large.cpu_seconds:.1f} CPU s"
        yield Result(
            f"{name}: {10 * size:,} over {size:,}",
            large.cpu_seconds / small.cpu_seconds,
            "times",
            at_most=12,
            note=f"{cpu_times}, {large.peak_mib:,.0f} MiB",
        )
