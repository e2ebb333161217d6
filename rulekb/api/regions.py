"""`KnowledgeBase.regions` and `find`: select, describe and write the regions of images."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rulekb.api.options import OverwritePolicy, RegionOptions
from rulekb.api.results.images import DisplayableRegionStatistics
from rulekb.errors import OptionError, RulekbError
from rulekb.files import PathLike, atomic_write
from rulekb.io.images.discovery import TIFF_SUFFIXES
from rulekb.io.images.region_files import (
    build_region_lookup,
    encode_region_csv,
    get_region_format,
    region_to_dict,
    write_region_tiff,
    write_regions,
)
from rulekb.model import RuleBase
from rulekb.model.pixels import Array
from rulekb.prediction.image_prediction import ImagePrediction
from rulekb.prediction.inputs import Data, is_path
from rulekb.prediction.region_statistics import RegionSizes
from rulekb.prediction.regions import (
    collect_region_sizes,
    describe_regions,
    resolve_class_numbers,
    select_regions,
)
from rulekb.prediction.stacks import StackPrediction
from rulekb.queries.find import RegionMatches, find_regions
from rulekb.regions.components import Region

_CSV_CHUNK_REGIONS = 200_000  # Bounds the memory for the regions that are written to a CSV file.


class RegionList(list[Region]):
    """Regions in order of image, then of decreasing size.

    `total` and `census` also count the regions that `top` or `max_listed` removed from the list.
    `failed` has the error of each image that could not be measured.
    """

    total: int
    census: DisplayableRegionStatistics
    failed: tuple[RulekbError, ...]

    def to_dicts(self) -> list[dict[str, Any]]:
        """Return what `rulekb regions --json` prints."""
        return [region_to_dict(region) for region in self]


def prepare_region_outputs(
    output: Any, inputs: Sequence[object], policy: OverwritePolicy
) -> list[PathLike]:
    """Convert None, one path or several to a list of outputs. Raises if one cannot be written."""
    paths = [output] if is_path(output) else list(output or ())
    for path in paths:
        get_region_format(path)  # Raises for an unsupported suffix.
    return [policy.prepare_output(path, inputs) for path in paths]


class ImageBatch(NamedTuple):
    """The `images` to process with `rulebase`, which `open_image` opens one at a time."""

    rulebase: RuleBase
    images: Sequence[Data]
    open_image: Callable[[Data], ImagePrediction]
    outputs: Sequence[PathLike]


def list_regions(batch: ImageBatch, options: RegionOptions) -> RegionList:
    """List the regions of the images of `batch`, and write them to its outputs."""
    class_numbers = resolve_class_numbers(batch.rulebase, options.class_name)
    regions = RegionList()
    sizes: list[RegionSizes] = []

    def add_image(prediction: ImagePrediction, stack: StackPrediction | None) -> list[bytes]:
        if sizes and (sizes[0].axes == 3) != bool(stack and stack.is_3d):
            message = f"cannot be counted with {sizes[0].image}, as only one of them is a stack"
            raise RulekbError(message, stack.name if stack else prediction.raster.name)
        volumes = stack.regions if stack else None
        numbers = select_regions(prediction, options.class_name, options.min_pixels, volumes)
        listed, csv_lines = _export_regions(prediction, stack, numbers, batch.outputs, options)
        sizes.extend(
            stack.collect_sizes(numbers) if stack else [collect_region_sizes(prediction, numbers)]
        )
        regions.extend(listed)
        return csv_lines

    regions.failed = _process_images(batch, add_image)
    regions.total = sum(len(image_sizes.labels) for image_sizes in sizes)
    regions.census = DisplayableRegionStatistics.from_images(batch.rulebase, sizes, class_numbers)
    return regions


def list_matches(batch: ImageBatch, rule: str, decided: bool, top: int | None) -> RegionMatches:
    """List the `top` largest regions of each image where `rule` fires or decides the label."""
    options = RegionOptions(None, 1, top, max_listed=top, pixel_coordinates=False)
    matches = RegionMatches()
    matches.rule, matches.decided, matches.searched, matches.total = rule, decided, 0, 0

    def add_image(prediction: ImagePrediction, stack: StackPrediction | None) -> list[bytes]:
        numbers, fired = find_regions(prediction, stack, rule, decided)
        listed, csv_lines = _export_regions(prediction, stack, numbers, batch.outputs, options)
        matches.extend(zip(listed, fired[:top].tolist(), strict=True))
        matches.searched += (stack or prediction).regions.count
        matches.total += len(numbers)
        return csv_lines

    matches.failed, matches.image_count = _process_images(batch, add_image), len(batch.images)
    return matches


def _process_images(
    batch: ImageBatch, process: Callable[[ImagePrediction, StackPrediction | None], list[bytes]]
) -> tuple[RulekbError, ...]:
    """Call `process` on each image, and write the lines that it returns to the CSV outputs.

    Returns the errors of the images that failed, and raises them if all did.
    """
    csv_paths = [path for path in batch.outputs if get_region_format(path) == ".csv"]
    image_paths = [path for path in batch.outputs if path not in csv_paths]
    if len(batch.images) > 1 and image_paths:
        message = "holds the regions of one image; those of several go in a .csv"
        raise OptionError(message, image_paths[0])
    csv_lines = list(encode_region_csv(batch.rulebase, [], header=True))
    errors = []
    for image in batch.images:
        try:
            prediction = batch.open_image(image)
            if prediction.pages and (paths := _list_outline_paths(batch.outputs)):
                raise OptionError("shows one page of a stack: say which, with `page`", paths[0])
            csv_lines += process(prediction, StackPrediction.from_prediction(prediction))
        except RulekbError as error:
            if len(batch.images) == 1 or error.file is None:  # No other image would succeed.
                raise
            errors.append(error)
    if len(errors) == len(batch.images):
        raise RulekbError("\n".join(["every image failed:", *dict.fromkeys(map(str, errors))]))
    for path in csv_paths:
        with atomic_write(path) as temporary_path, temporary_path.open("wb") as file:
            file.writelines(csv_lines)
    return tuple(errors)


def _export_regions(
    prediction: ImagePrediction,
    stack: StackPrediction | None,
    numbers: Array,
    outputs: Sequence[PathLike],
    options: RegionOptions,
) -> tuple[list[Region], list[bytes]]:
    """Write the regions `numbers` of one image to the `outputs` that are not CSV.

    Returns the regions to list, and the lines for the CSV outputs.
    """
    formats = {path: get_region_format(path) for path in outputs}
    tiff_paths = [path for path in outputs if formats[path] in TIFF_SUFFIXES]
    outline_paths = _list_outline_paths(outputs)
    numbers = numbers[: options.top]
    describe = stack.describe_regions if stack else partial(describe_regions, prediction)
    listed: list[Region] = []
    csv_lines: list[bytes] = []
    for chunk in _describe_in_chunks(describe, numbers, {*formats.values()}, options.max_listed):
        listed = (listed + chunk)[: options.max_listed]
        if ".csv" in formats.values():
            csv_lines += encode_region_csv(prediction.rulebase, chunk, header=False)
        for path in outline_paths:
            write_regions(prediction, chunk, path, options.pixel_coordinates)
    for path in tiff_paths:
        lookup = build_region_lookup((stack or prediction).regions.count, numbers)
        pages = stack.iter_page_lookups(lookup) if stack else [(prediction, lookup)]
        write_region_tiff(pages, path, stack.pages if stack else ())
    return listed, csv_lines


def _list_outline_paths(outputs: Sequence[PathLike]) -> list[PathLike]:
    """List the GeoJSON and PNG `outputs`, which hold a single page."""
    return [path for path in outputs if get_region_format(path) not in {".csv", *TIFF_SUFFIXES}]


def _describe_in_chunks(
    describe: Callable[[Array, bool], list[Region]],
    numbers: Array,
    formats: set[str],
    max_listed: int | None,
) -> Iterator[list[Region]]:
    """Describe the regions `numbers` only as far as the output `formats` and the list need them.

    A TIFF needs no descriptions, and a PNG no measurements. There are several chunks only if CSV
    is the one format that needs descriptions, since the others are written in a single call.
    """
    formats = formats - TIFF_SUFFIXES
    if not formats:
        numbers = numbers[:max_listed]
    with_measurements = max_listed is None or bool(formats - {".png"})
    chunk_count = 1 + len(numbers) // _CSV_CHUNK_REGIONS if formats == {".csv"} else 1
    for chunk in np.array_split(numbers, chunk_count):
        yield describe(chunk, with_measurements)
