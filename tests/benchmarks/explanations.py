"""The share of the evidence in the three strongest reasons, and the size of an explanation."""

import statistics

import numpy as np
from rich.cells import cell_len

import rulekb
from tests.benchmarks.harness import Result
from tests.benchmarks.image_helpers import learn_job, read_bands_last, read_split

JOBS = ("mosaic5", "mosaic16", "materials", "superalloy", "membranes", "aerial", "nuclei")
TABLES = ("credit-g", "churn", "adult", "spambase")
SAMPLE_COUNT = 100


def run(data_directory):
    for name in JOBS:
        job = data_directory / name
        explanations = list(explain_random_pixels(learn_job(job), read_split(job, "test").images))
        yield from measure_explanations(name, explanations, min_share=70)
    for name in TABLES:
        directory = data_directory / "tables" / name
        kb = rulekb.learn(directory / "train.csv", target="class")
        rows = range(1, SAMPLE_COUNT + 1)
        yield from measure_explanations(
            name, [kb.explain(directory / "test.csv", row=n) for n in rows]
        )


def explain_random_pixels(kb, images):
    rng = np.random.default_rng(0)
    for index in rng.integers(len(images), size=SAMPLE_COUNT):
        pixels = images[index].pixels
        y, x = rng.integers(pixels.shape).tolist()
        yield kb.explain(read_bands_last(pixels).squeeze(), at=(x, y))


def measure_explanations(name, explanations, min_share=None):
    """A label without supporting rules has no shares, and is only counted in the note."""
    shares = [
        sum(reason["share"] for reason in explanation.reasons[:3])
        for explanation in explanations
        if explanation.reasons
    ]
    yield Result(
        f"{name}: share of the three strongest rules",
        100 * statistics.median(shares),
        "%",
        at_least=min_share,
        note=f"{len(explanations) - len(shares)} of {len(explanations)} have none",
    )
    outputs = [repr(explanation).splitlines() for explanation in explanations]
    yield Result(f"{name}: longest explanation", max(map(len, outputs)), "lines", at_most=15)
    max_width = max(cell_len(line) for lines in outputs for line in lines)
    yield Result(f"{name}: widest line", max_width, "columns", at_most=80)
