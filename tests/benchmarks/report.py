"""The time to write an HTML report: on 100 classes, and on 4 MP of textures and fine structure."""

from tests.benchmarks.growth import prepare_table_report
from tests.benchmarks.harness import Result, run_command, temporary_directory
from tests.benchmarks.image_helpers import write_enlarged_image


def run(data_directory):
    with temporary_directory() as directory:
        yield measure_report("3,000 rows, 100 classes", prepare_table_report(directory, 100))
        for name in ("mosaic16", "superalloy"):
            yield measure_report(
                f"{name}, 4 MP", prepare_image_report(directory, data_directory / name)
            )


def prepare_image_report(directory, job):
    """Learn `job`, and return the arguments for a report on its first test image at 2048×2048."""
    kb_path = directory / f"{job.name}.db"
    run_command("learn", job / "train", "-o", kb_path, "--classes", job / "classes.csv")
    image_path = write_enlarged_image(job / "test/images", directory / f"{job.name}.png")
    return "report", kb_path, image_path, "-o", directory / f"{job.name}.html"


def measure_report(name, arguments):
    """Return the faster of two runs, because the first may compile kernels."""
    fastest = min((run_command(*arguments) for _ in range(2)), key=lambda command: command.seconds)
    size_mib = arguments[-1].stat().st_size / 2**20
    note = f"{fastest.cpu_seconds:.1f} CPU s, {size_mib:.1f} MiB of HTML"
    return Result(name, fastest.seconds, "s", at_most=3, note=note)
