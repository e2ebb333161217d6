"""The report's data for images: region statistics, and each image's pixels, labels and regions."""

import math
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from io import BytesIO
from os.path import commonpath, relpath
from pathlib import Path

import numpy as np
from PIL import Image

from rulekb import limits
from rulekb.engine.images import MAX_EXPLAINED_PIXELS, FeatureCache
from rulekb.errors import RulekbError
from rulekb.files import PathLike, require_distinct_from_inputs
from rulekb.io.images.label_files import build_class_palette
from rulekb.io.images.options import Reading
from rulekb.io.images.output_directory import find_input_images
from rulekb.io.images.preprocessing import preprocess_page
from rulekb.io.images.preview import render_palette_image, render_rgb_image
from rulekb.io.images.raster import Raster, Volume
from rulekb.io.images.sources import select_page
from rulekb.io.images.stacking import group_sections, open_image
from rulekb.model import RuleBase
from rulekb.model.explanation import Explanation
from rulekb.model.pixels import Array, Window, get_full_window
from rulekb.model.serialization import JsonObject
from rulekb.prediction.image_prediction import ImagePrediction
from rulekb.prediction.region_statistics import RegionSizes, RegionStatistics
from rulekb.prediction.regions import (
    collect_region_sizes,
    describe_regions,
    resolve_class_numbers,
    select_regions,
)
from rulekb.prediction.stacks import StackPrediction
from rulekb.queries.patches import find_example_patches
from rulekb.views.phrases import format_percent
from rulekb.views.report.explanations import build_layouts

_MAX_PNG_PIXELS = 2**22  # A larger image is stored as JPEG.
_MAX_IMAGE_BUDGET = 0.25  # Of the report's limits. A region takes far longer to explain than a row.
_MAX_POINTS_PER_BATCH = 2**20  # Each point holds every attribute value and score.
_PATCH_WINDOW_SIDE = 512  # In pixels. Patches come from the centre of the first image.


def build_image_content(
    rulebase: RuleBase,
    source: PathLike,
    output: PathLike,
    page: int | None,
    reading: Reading,
    predict: Callable[[Path | Raster | Volume], ImagePrediction],
) -> tuple[JsonObject, list[RulekbError]]:
    """Return the report's data for the image or directory `source`, and the errors from reading it.

    Every page of every file is included, or only the `page` with that number. `predict` opens the
    prediction for a page or stack, which it reads with the options `reading`. `output`, the path
    of the report, must not be one of the images.

    Raises:
        RulekbError: No page can be read, or the pages exceed the limits of a report.
    """
    paths = find_input_images([source])
    require_distinct_from_inputs(output, paths)
    root_directory = commonpath([path.absolute().parent for path in paths])

    def get_name(page_name: str) -> str:
        return Path(relpath(page_name, root_directory)).as_posix()

    rasters: list[Raster] = []
    errors: dict[str, RulekbError] = {}
    sources = group_sections(paths, reading)
    for image in sources:
        try:
            pages = open_image(image, reading)
            rasters += pages if page is None else [select_page(pages, page)]
        except RulekbError as error:
            errors[str(error.file)] = error
    _check_size_limits(rasters)
    images, region_sizes, patches = [], [], None
    for raster in rasters:
        try:
            prediction = predict(raster)
            content = _serialize_image(prediction, min(_MAX_IMAGE_BUDGET, 1 / len(rasters)))
        except RulekbError as error:
            errors[raster.name] = error
            continue
        images.append({"name": get_name(raster.name)} | content)
        region_sizes.append(collect_region_sizes(prediction, select_regions(prediction)))
        patches = _locate_patches(prediction) if patches is None else patches
    if not images:
        raise next(iter(errors.values()))
    content = {
        "images": images,
        "regionStatistics": _serialize_statistics(rulebase, region_sizes),
        "patches": patches,
        "unreadableImages": list(map(get_name, errors)),
    }
    if page is None and not errors and all(raster.volume for raster in rasters):
        volume_sizes = [sizes for item in sources for sizes in _measure_volumes(predict(item))]
        content["volumeStatistics"] = _serialize_statistics(rulebase, volume_sizes)
    return content, list(errors.values())


def _measure_volumes(first_page: ImagePrediction) -> Iterator[RegionSizes]:
    """Yield the sizes of a stack's regions, joined across its sections, for each time point."""
    stack = StackPrediction(first_page)
    return stack.collect_sizes(np.arange(1, stack.regions.count + 1))


def _serialize_statistics(rulebase: RuleBase, sizes: list[RegionSizes]) -> JsonObject:
    class_numbers = resolve_class_numbers(rulebase, None)
    statistics = RegionStatistics.from_images(rulebase, sizes, class_numbers).to_dict()
    del statistics["images"]  # The report must not disclose local paths.
    return statistics


def _check_size_limits(rasters: Iterable[Raster]) -> None:
    pixel_count = 0
    for raster in rasters:
        pixel_count += math.prod(raster.shape)
        if pixel_count > limits.MAX_REPORT_PIXELS or max(raster.shape) > limits.MAX_REPORT_SIDE:
            raise RulekbError(
                f"is {raster.size_text}; a report holds at most "
                f"{limits.MAX_REPORT_PIXELS:,} pixels in total "
                f"and {limits.MAX_REPORT_SIDE:,} per side",
                raster.name,
            )


def _serialize_image(prediction: ImagePrediction, budget: float) -> JsonObject:
    """Regions beyond the explanation `budget` get only their confidence and strongest rules."""
    regions, spec = prediction.regions, prediction.engine.spec
    pixels = preprocess_page(prediction.raster, spec, prediction.reading)
    image = render_rgb_image(pixels.read(get_full_window(pixels)), spec)
    image = image.convert("L") if len(spec.bands) < 3 else image
    labels = regions.broadcast_to_runs(regions.labels).repeat(regions.run_lengths)
    overlay = render_palette_image(
        labels.reshape(regions.shape), build_class_palette(prediction.rulebase)
    )
    explanations = _iter_region_explanations(prediction)
    layouts = build_layouts(explanations, prediction.rulebase, prediction.progress, budget)
    unexplained = (number for number in range(1, regions.count + 1) if number not in layouts)
    return {
        "width": image.width,
        "height": image.height,
        "imageUrl": _encode_data_url(
            image, "png" if image.width * image.height <= _MAX_PNG_PIXELS else "jpeg"
        ),
        "overlayUrl": _encode_data_url(overlay, "png"),
        "runStarts": _encode_array(regions.run_starts, "<u4"),
        "runRegions": _encode_array(regions.run_regions, "<u4"),
        "labels": regions.labels.tolist(),
        "pixelCounts": regions.pixels.tolist(),
        "diameters": _encode_array(prediction.measurements["diameter"], "<f4"),
        "page": prediction.raster.page_index + 1 if prediction.raster.sibling_pages else None,
        "unit": prediction.measurements.scale.unit,
        "explanations": layouts,
        "shortReasons": {
            region.number: (
                None if region.confidence is None else format_percent(region.confidence),
                region.rules,
            )
            for region in describe_regions(prediction, unexplained)
        },
    }


def _iter_region_explanations(prediction: ImagePrediction) -> Iterator[tuple[int, Explanation]]:
    """Yield (number, explanation) for each class's largest region, then its second, and so on."""
    regions = prediction.regions  # They are numbered from the largest down.
    order_by_class = np.argsort(regions.labels, kind="stable")
    sorted_labels = regions.labels[order_by_class]
    rank_in_class = np.arange(regions.count) - sorted_labels.searchsorted(sorted_labels)
    indices = order_by_class[np.argsort(rank_in_class, kind="stable")][
        : limits.MAX_REPORT_EXPLANATIONS
    ]
    # A batch ends when it has too many points, or when its regions would use up the budget of
    # traced rules if half of all rules fired in each. Costs are fractions of a batch.
    rule_cost = len(prediction.rulebase.rules) / 2 / (_MAX_IMAGE_BUDGET * limits.MAX_REPORT_RULES)
    point_costs = np.minimum(regions.pixels[indices], MAX_EXPLAINED_PIXELS) / _MAX_POINTS_PER_BATCH
    batch_indices = np.maximum(point_costs, rule_cost).cumsum().astype(int)
    for batch_index in np.unique(batch_indices):
        numbers = indices[batch_indices == batch_index] + 1
        yield from zip(numbers.tolist(), prediction.explain_regions(numbers), strict=True)


def _locate_patches(prediction: ImagePrediction) -> JsonObject:
    """Return, by attribute, the (x, y, side, value) of its low patches and of its high patches."""
    height, width = prediction.pixels.shape
    top, left = (max(0, size - _PATCH_WINDOW_SIDE) // 2 for size in (height, width))
    window = Window(top, left, height - top, width - left)
    engine, cache, patches_by_name = prediction.engine, FeatureCache(), {}
    engine.label_window(prediction.pixels, window, cache=cache)
    for name in (
        attribute.name for attribute in prediction.rulebase.attributes if attribute.recipe
    ):
        values = engine.compute_attribute_map(prediction.pixels, window, name, cache)
        patches_by_name[name] = [
            [(left + patch.x, top + patch.y, len(patch.pixels), patch.value) for patch in patches]
            for patches in find_example_patches(values, values, engine.get_attribute_radius(name))
        ]
    return patches_by_name


def _encode_data_url(image: Image.Image, image_format: str) -> str:
    buffer = BytesIO()
    image.save(buffer, image_format, quality=90, compress_level=1)
    return f"data:image/{image_format};base64,{b64encode(buffer.getvalue()).decode()}"


def _encode_array(values: Array, dtype: str) -> str:
    return b64encode(values.astype(dtype).tobytes()).decode()
