"""Reading images and their labels into the `ImageSet` that learners and `evaluate` take."""

import math
import os
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rulekb import limits
from rulekb.errors import OptionError, RulekbError
from rulekb.io.images.clipping import ClippedPixels, create_clip_reader, list_clip_files
from rulekb.io.images.discovery import find_strokes_legend
from rulekb.io.images.options import DEFAULT_READ_OPTIONS, Reading
from rulekb.io.images.preprocessing import infer_image_spec, preprocess_page
from rulekb.io.images.raster import Raster
from rulekb.io.images.stacking import get_section, open_stacks
from rulekb.io.images.units import format_pixel_size
from rulekb.io.masks.class_mapping import ClassMapping, map_with_legend, map_without_legend
from rulekb.io.masks.dataset_files import (
    DatasetFiles,
    DatasetSource,
    ImageSources,
    open_dataset_files,
)
from rulekb.io.masks.jpeg_masks import recover_palette
from rulekb.io.masks.legend import (
    ClassNames,
    Legend,
    LegendSource,
    add_missing_classes,
    match_spelling,
    read_legend,
)
from rulekb.io.masks.legend_formats import LegendValue
from rulekb.io.masks.mask import Mask, MaskPixels, ZeroMode
from rulekb.model import ClassDefinition, ImageSpec, RuleBase
from rulekb.model.pixels import ImageSet, LabelledImage, Pixels, make_uniform_labels
from rulekb.model.rescaling import to_rule_scale
from rulekb.tiles import MAX_PARALLEL_FILES, map_parallel


@dataclass(frozen=True)
class LabelledDataset:
    """`messages` tell the user how the labels were read. `files` lists every input file."""

    images: ImageSet
    messages: tuple[str, ...]
    files: tuple[Path, ...]


class _Labelling(NamedTuple):
    """Each page with its labels, which index `classes` from 1; instance masks by page name."""

    pages: list[tuple[Raster, Pixels]]
    classes: tuple[ClassDefinition, ...]
    instance_masks: dict[str, Raster]
    messages: list[str]


def read_labelled_images(
    data: DatasetSource,
    masks: ImageSources | None = None,
    classes: LegendSource | None = None,
    zero: ZeroMode | None = None,
    *,
    reading: Reading = DEFAULT_READ_OPTIONS,
    rulebase: RuleBase | None = None,
    previous_rulebase: RuleBase | None = None,
    keep_resolution: bool = False,
) -> LabelledDataset:
    """Read labelled images to learn from or, with `rulebase`, to evaluate that on.

    Args:
        data: Images, a directory, or a mapping from class name to images.
        masks: The masks or shape files, if `data` does not include its labels.
        classes: The legend.
        zero: What the mask value 0 means.
        reading: The options for reading the images.
        rulebase: The pixels are converted to its bands and value range. The classes of the result
            start with its classes, which the labels are matched to by name.
        previous_rulebase: The rules that the learned ones will replace.
        keep_resolution: Whether images with another pixel size keep their shape, instead of being
            resampled to the size of the rules.
    """
    if zero not in (None, "unlabelled", "background"):
        raise OptionError(f"`zero` must be 'unlabelled' or 'background', not {zero!r}")
    if rulebase and rulebase.image is None:
        raise RulekbError("these rules are for a table, not for images")
    dataset = open_dataset_files(data, masks)
    stacks = open_stacks(dataset.list_image_paths(), reading)
    dataset.mask_pairs = [(get_section(stacks, page), mask) for page, mask in dataset.mask_pairs]
    if classes is None and isinstance(masks, str | os.PathLike):
        classes = find_strokes_legend(Path(masks))
    legend = None if classes is None else read_legend(classes)
    if dataset.pages_by_class:
        labelling = _label_by_class(dataset, legend, rulebase, reading.within)
    else:
        labelling = _label_by_masks(dataset, legend, zero, rulebase, reading.within)
    # Shapes are placed first, because those of a section's own file have the z index 0.
    labelling.pages[:] = [(get_section(stacks, page), labels) for page, labels in labelling.pages]
    pages = [page for page, _ in labelling.pages]
    spec = (rulebase and rulebase.image) or infer_image_spec(pages, reading, previous_rulebase)
    instances = {
        page.name: MaskPixels(Mask(page, labelling.instance_masks[page.name]))
        for page in pages
        if page.name in labelling.instance_masks
    }
    images = tuple(
        LabelledImage(
            page.name,
            preprocess_page(page, spec, reading, is_training=not rulebase),
            labels,
            instances.get(page.name),
        )
        for page, labels in labelling.pages
    )
    resampled_images = tuple(map(to_rule_scale, images))
    resampled_count = sum(
        resampled.pixels.shape != image.pixels.shape
        for resampled, image in zip(resampled_images, images, strict=True)
    )
    messages = [
        _describe_dataset(len(images), spec, dataset.source, len(instances)),
        *labelling.messages,
    ]
    if resampled_count:
        messages.append(
            f"{resampled_count:,} of them have another size of pixel, and are resampled."
        )
    rasters = (*pages, *(mask for _, mask in dataset.mask_pairs), *dataset.instance_masks.values())
    files = [
        *(raster.path for raster in rasters if raster.path),
        *dataset.pages_by_shape_file,
        *list_clip_files(reading.within),
        *([Path(classes)] if isinstance(classes, str | os.PathLike) else []),
    ]
    return LabelledDataset(
        ImageSet(images if keep_resolution else resampled_images, labelling.classes, spec),
        (*messages, *dataset.messages),
        tuple(dict.fromkeys(files)),
    )


def _describe_dataset(image_count: int, spec: ImageSpec, source: str, instance_count: int) -> str:
    bands = ", ".join(spec.bands) if len(spec.bands) <= 3 else f"{len(spec.bands)} bands"
    pixel_size = f"; pixels of {format_pixel_size(spec.pixel_size)}" if spec.pixel_size else ""
    instances = f", and single objects in {instance_count:,}" if instance_count else ""
    return (
        f"Read {image_count:,} image{'s' * (image_count > 1)} "
        f"({bands}; {spec.low:g} to {spec.high:g}{pixel_size}) "
        f"with labels from {source}{instances}."
    )


def _label_by_class(
    dataset: DatasetFiles, legend: Legend | None, rulebase: RuleBase | None, within: str | None
) -> _Labelling:
    """Label every pixel of a page with the class that the page is listed under."""
    legend_names = legend.names if legend else {}
    pages_by_class = [
        (match_spelling(name, filter(None, legend_names.values())), pages)
        for name, pages in dataset.pages_by_class.items()
    ]
    pixel_counts: Counter[str] = Counter()
    for name, pages in pages_by_class:
        pixel_counts[name] += sum(math.prod(page.shape) for page in pages)
    names, numbering_messages = add_missing_classes(legend_names, pixel_counts)
    classes, class_indices, messages = _define_classes(
        names, pixel_counts, rulebase, dataset.source, show_values=False
    )
    labelled_pages = []
    for name, pages in pages_by_class:
        for page in pages:
            labels = make_uniform_labels(page.shape, class_indices[name])
            if read_clip_mask := create_clip_reader(page, within):
                labels = ClippedPixels(labels, read_clip_mask, np.zeros(1, np.uint8))
            labelled_pages.append((page, labels))
    return _Labelling(
        labelled_pages, classes, {}, messages + (numbering_messages if legend else [])
    )


def _label_by_masks(
    dataset: DatasetFiles,
    legend: Legend | None,
    zero: ZeroMode | None,
    rulebase: RuleBase | None,
    within: str | None,
) -> _Labelling:
    """Label the pages from their masks or shape files."""
    rule_classes = rulebase.class_names if rulebase else None
    instance_masks = dict(dataset.instance_masks)
    lossy_masks = [mask for _, mask in dataset.mask_pairs if mask.is_lossy]
    palette = recover_palette(lossy_masks, legend.names if legend else ()) if lossy_masks else None

    def open_mask(pair: tuple[Raster, Raster]) -> Mask:
        return Mask(*pair, palette, create_clip_reader(pair[0], within))

    if dataset.pages_by_shape_file:
        from rulekb.io.masks.shape_masks import rasterise_shape_files

        shapes = rasterise_shape_files(dataset.pages_by_shape_file, legend, zero, rule_classes)
        instance_masks |= shapes.instance_masks
        masks = map_parallel(open_mask, shapes.pairs, MAX_PARALLEL_FILES)
        mapping = shapes.map_classes(masks)
    else:
        masks = map_parallel(open_mask, dataset.mask_pairs, MAX_PARALLEL_FILES)
        masks = _drop_blank_sections(masks, dataset.messages)
        if legend:
            mapping = map_with_legend(masks, legend, zero)
        else:
            mapping = map_without_legend(masks, zero, rule_classes, dataset.source)
    if mapping.has_instances:
        instance_masks |= {page.name: mask for page, mask in dataset.mask_pairs}

    pixel_counts, nodata_count = _count_class_pixels(masks, mapping)
    if nodata_count and not pixel_counts.total():
        raise RulekbError("every labelled pixel lies where its image has no data", dataset.source)
    classes, class_indices, messages = _define_classes(
        mapping.names, pixel_counts, rulebase, dataset.source, show_values=bool(dataset.mask_pairs)
    )
    labelled_pages: list[tuple[Raster, Pixels]] = []
    for mask, values in zip(masks, mapping.mask_values, strict=True):
        labels = [class_indices.get(mapping.names.get(value) or "", -1) + 1 for value in values]
        labelled_pages.append((mask.image, MaskPixels(mask, np.array(labels, np.uint8))))
    if nodata_count:
        messages.append(
            f"Left out, because the image has no data there: {nodata_count:,} labelled px."
        )
    if lossy_masks:
        messages.append("JPEG has blurred the masks: each pixel counts as the nearest main value.")
    if any(mask.is_painted_over for mask in masks):
        messages.append("The masks are painted over their images: what has no paint counts as 0.")
    return _Labelling(labelled_pages, classes, instance_masks, messages + mapping.messages)


def _drop_blank_sections(masks: list[Mask], messages: list[str]) -> list[Mask]:
    """Drop the all-zero masks of a stack if they are the majority, and say so in `messages`.

    Only a few sections of such a stack were annotated, so the 0 of the others is not a class.
    """
    blank = {mask.image for mask in masks if mask.image.volume and not any(mask.key_counts)}
    # A stack is identified by its first file, because each section may have its own.
    files = {mask.image: mask.image.volume.pages[0].path for mask in masks if mask.image.volume}
    blank_counts, page_counts = Counter(files[page] for page in blank), Counter(files.values())
    dropped = {
        page
        for page in blank
        if page_counts[files[page]] / 2 < blank_counts[files[page]] < page_counts[files[page]]
    }
    if dropped:
        messages.append(f"Unlabelled, because their masks are blank: {len(dropped):,} sections.")
    return [mask for mask in masks if mask.image not in dropped]


def _count_class_pixels(masks: list[Mask], mapping: ClassMapping) -> tuple[Counter[str], int]:
    """Return the pixel count of each class, and the count of labelled pixels without image data."""
    pixel_counts: Counter[str] = Counter()
    nodata_count = 0
    for mask, values in zip(masks, mapping.mask_values, strict=True):
        for (key, count), value in zip(mask.key_counts.items(), values, strict=True):
            if name := mapping.names.get(value):
                pixel_counts[name] += count
                nodata_count += mask.nodata_key_counts[key]
    return pixel_counts, nodata_count


def _define_classes(
    names: ClassNames,
    pixel_counts: Counter[str],
    rulebase: RuleBase | None,
    source: str,
    show_values: bool,
) -> tuple[tuple[ClassDefinition, ...], dict[str, int], list[str]]:
    """Return the classes, the index among them of each labelled name, and messages about them.

    With `show_values`, the messages also list the mask values of each class.
    """
    values_by_name: dict[str, list[LegendValue]] = defaultdict(list)
    for value, name in names.items():
        if name:
            values_by_name[name].append(value)
    labelled = [name for name in values_by_name if pixel_counts[name]]
    if not labelled:
        raise RulekbError("no pixel is labelled", source)
    if rulebase is None and len(labelled) == 1:
        raise RulekbError(
            f"only one class is labelled ({labelled[0]}); learning requires two", source
        )

    rule_classes = rulebase.class_names if rulebase else ()
    spellings = {name: match_spelling(name, rule_classes) for name in labelled}
    new_names = [name for name in labelled if spellings[name] not in rule_classes]
    if rule_classes and len(new_names) == len(labelled):
        raise RulekbError(
            f"none of its classes ({', '.join(labelled)}) is one of the rules' classes "
            f"({', '.join(rule_classes)})",
            source,
        )
    if rulebase and rule_classes:
        classes = (*rulebase.classes, *map(ClassDefinition, new_names))
    else:
        classes = tuple(c for c in _number_classes(values_by_name) if pixel_counts[c.name])
    if (count := max(len(classes), len(values_by_name))) > limits.MAX_CLASSES:
        raise RulekbError(f"has {count:,} classes; the limit is {limits.MAX_CLASSES}", source)

    messages = [
        f"  {name}: {pixel_counts[name]:,} px"
        + (f", marked {_format_values(values_by_name[name])}" if show_values else "")
        for name in labelled
    ]
    if rule_classes and new_names:
        messages.append(f"The rules do not know these classes: {', '.join(new_names)}.")
    if not rule_classes and (absent := [name for name in values_by_name if not pixel_counts[name]]):
        messages.append(f"Left out, because no pixel has them: {', '.join(absent)}.")
    class_names = [definition.name for definition in classes]
    return classes, {name: class_names.index(spellings[name]) for name in labelled}, messages


def _number_classes(values_by_name: dict[str, list[LegendValue]]) -> list[ClassDefinition]:
    """Number each class by its first value if all are from 1 to 255, and otherwise in order."""
    first_values = {name: values[0] for name, values in values_by_name.items()}
    keeps_numbers = all(value in range(1, 256) for value in first_values.values())
    return [
        ClassDefinition(
            name, int(value) if keeps_numbers else number, value if isinstance(value, str) else None
        )
        for number, (name, value) in enumerate(first_values.items(), 1)
    ]


def _format_values(values: list[LegendValue]) -> str:
    return (
        " or ".join(str(value).upper() for value in values) if len(values) < 9 else "in many ways"
    )
