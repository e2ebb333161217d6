"""Whole commands on ten times the rows, rules or textures. `large_images` scales the pixels."""

from functools import partial

import numpy as np
import polars as pl
from PIL import Image
from scipy import ndimage

from tests.benchmarks.harness import (
    Result,
    measure_median_seconds,
    run_command,
    temporary_directory,
)

ROW_COUNT, RULE_COUNT, COLUMN_COUNT = 100_000, 500, 10


def write_table(path, row_count):
    values = np.random.default_rng(0).random((COLUMN_COUNT, row_count)).round(3)
    columns = {f"x{index}": column for index, column in enumerate(values)}
    labels = np.where(values[0] + values[1] * values[2] > 0.7, "a", "b")
    pl.DataFrame(columns | {"kind": labels}).write_csv(path)
    return path


def write_rules(path, rule_count):
    rng = np.random.default_rng(0)
    lines = [
        *(f"attribute x{index}: number" for index in range(COLUMN_COUNT)),
        "class a",
        "class b",
    ]
    for index in range(rule_count):
        columns = rng.choice(COLUMN_COUNT, 3, replace=False)
        selectors = " ".join(f"[x{column} > {rng.random():.4f}]" for column in columns)
        lines.append(f"rule r{index}: if {selectors} then {'ab'[index % 2]} +0.1")
    path.write_text("\n".join(lines))
    return path


def write_textures(directory, class_count):
    """Write one image per class: noise with a random correlation length, width and angle."""
    for index in range(class_count):
        rng = np.random.default_rng(index)
        noise = ndimage.gaussian_filter(rng.normal(size=(184, 184)), rng.uniform(0.4, 3, 2))
        noise = ndimage.rotate(noise, rng.uniform(0, 180), reshape=False)[28:-28, 28:-28]
        (directory / str(index)).mkdir(parents=True)
        pixels = (128 + 35 * noise / noise.std()).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(directory / str(index) / "sample.png")
    return directory


def run(data_directory):
    with temporary_directory() as directory:
        tables = [write_table(directory / f"{n}.csv", n * ROW_COUNT) for n in (1, 10)]
        rule_files = [write_rules(directory / f"{n}.rules", n * RULE_COUNT) for n in (1, 10)]
        textures = [write_textures(directory / f"t{n}", n) for n in (10, 100)]
        output_path, kb_path = directory / "out.csv", directory / "kb.db"
        command_pairs = {
            "classify, ten times the rows": [
                ("classify", rule_files[0], path, "-o", output_path) for path in tables
            ],
            "learn, ten times the rows": [
                ("learn", path, "--target", "kind", "-o", kb_path) for path in tables
            ],
            "learn, ten times the textures": [
                ("learn", path, "-o", path.with_suffix(".db")) for path in textures
            ],
            "classify, ten times the rules": [
                ("classify", path, tables[0], "-o", output_path) for path in rule_files
            ],
            "check, ten times the rules": [("check", path) for path in rule_files],
        }
        for name, pair in command_pairs.items():
            base_seconds, tenfold_seconds = (
                measure_median_seconds(partial(run_command, *arguments)) for arguments in pair
            )
            note = f"{base_seconds:.2f} and {tenfold_seconds:.2f} s"
            yield Result(name, tenfold_seconds / base_seconds, "times", at_most=12, note=note)
