"""Serial sections: the accuracy on `neurites`, and the memory for a gigavoxel stack."""

import numpy as np
import tifffile

import rulekb
from tests.benchmarks.harness import Result, run_command, temporary_directory


def run(data_directory):
    job = data_directory / "neurites"
    with temporary_directory() as directory:
        legend, kb_path = job / "classes.csv", directory / "kb.db"
        learning = run_command("learn", job / "train", "--classes", legend, "-o", kb_path)
        kb = rulekb.open(kb_path)
        evaluation = kb.evaluate(job / "test", classes=legend, closed_set=True)
        size = kb.rulebase.condition_count / len(kb.rulebase.classes)
        yield Result("neurites: mean IoU", 100 * evaluation.mean_iou, "%", at_least=76)
        yield Result("neurites: conditions a class", size, at_most=20)
        yield Result("neurites: learn", learning.seconds, "s")
        stack = write_enlarged_stack(job / "test/images/stack.tif", directory / "large.tif", 1024)
        for name, output in ("classify", "out"), ("regions", "regions.csv"):
            command = run_command(name, kb_path, stack, "-o", directory / output)
            note = f"{command.seconds:.0f} s"
            yield Result(f"1 gigavoxel: {name}", command.peak_mib, "MiB", at_most=2048, note=note)


def write_enlarged_stack(source_path, output_path, section_count):
    """Mirror a stack of 512×512 pixels to `section_count` sections of 1024×1024 pixels."""
    sections = np.pad(tifffile.imread(source_path), [(0, 0), (0, 512), (0, 512)], "symmetric")
    indices = np.pad(np.arange(len(sections)), (0, section_count), "reflect")[:section_count]
    tifffile.imwrite(
        output_path,
        (sections[index] for index in indices),
        shape=(section_count, 1024, 1024),
        dtype=sections.dtype,
        resolution=(1 / 4.6, 1 / 4.6),
        imagej=True,
        metadata={"axes": "ZYX", "unit": "nm", "spacing": 47},
    )
    return output_path
