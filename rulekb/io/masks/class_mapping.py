"""Deciding which class each number or colour in a set of masks stands for."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from rulekb import limits
from rulekb.errors import RulekbError
from rulekb.io.masks.legend import BACKGROUND, ClassNames, Legend
from rulekb.io.masks.legend_formats import LegendValue
from rulekb.io.masks.mask import Mask, MaskValue, ZeroMode

DEFAULT_OBJECT_CLASS = "object"
_ZERO_VALUES = (0, "#000000")
_MAX_VALUES_IN_MESSAGE = 8


@dataclass(frozen=True)
class ClassMapping:
    """The classes of the values in a list of masks.

    Attributes:
        mask_values: For each mask, the legend value of each key, in the order of `key_counts`.
        names: The class of each legend value. A value that is absent is unlabelled.
        messages: Explanations for the user of how the values were interpreted.
        has_instances: Whether the values also distinguish the objects of a class.
    """

    mask_values: list[list[LegendValue]]
    names: ClassNames
    messages: list[str]
    has_instances: bool = False


def map_with_legend(masks: Sequence[Mask], legend: Legend, zero: ZeroMode | None) -> ClassMapping:
    """Map the values of `masks` by `legend`. Values that it lacks are reported, and unlabelled.

    `zero` may make 0 unlabelled, or make it the background if the legend does not list it.
    """
    names = legend.names
    if legend.alternative_names:
        names = max(names, legend.alternative_names, key=lambda keys: _count_matches(masks, keys))
    listed_zeros = [value for value in _ZERO_VALUES if value in names]
    if zero == "unlabelled":
        names = names | dict.fromkeys(listed_zeros)
    elif zero == "background" and not listed_zeros:
        has_numbers = any(isinstance(value, int) for value in names)
        names = {0 if has_numbers else "#000000": BACKGROUND, **names}
    mask_values = [_match_legend_values(mask, names) for mask in masks]
    pixel_counts = _count_pixels(masks, mask_values)
    unlisted = {value: count for value, count in pixel_counts.items() if value not in names}
    if not any(map(names.get, pixel_counts)) and unlisted.keys() - _ZERO_VALUES:
        raise RulekbError(
            f"lists none of the masks' values, which are {_format_counts(unlisted)}", legend.source
        )
    message = f"Unlabelled, because the legend lacks them: {_format_counts(unlisted)}."
    return ClassMapping(mask_values, names, [message] if unlisted else [])


def map_without_legend(
    masks: Sequence[Mask], zero: ZeroMode | None, rule_classes: Collection[str] | None, source: str
) -> ClassMapping:
    """Make each value of `masks` a class that is named after it, such as `class_3`.

    `rule_classes` are the classes of the rules under evaluation, or None when learning.
    `source` names the masks in error messages.
    """
    mask_values = _infer_legend_values(masks)
    pixel_counts = _count_pixels(masks, mask_values)
    nonzero = sorted(pixel_counts.keys() - {0}, key=lambda value: (isinstance(value, str), value))
    # Whether the masks number instances or are antialiased is judged on this one.
    richest_mask = max(masks, key=lambda mask: len(mask.key_counts))
    foreground = set(rule_classes or [DEFAULT_OBJECT_CLASS]) - {BACKGROUND}
    if zero != "unlabelled" and len(foreground) == 1 and richest_mask.is_instance_mask:
        name = foreground.pop()
        return ClassMapping(
            mask_values,
            {0: BACKGROUND, **dict.fromkeys(nonzero, name)},
            [f"The masks give each object a value of its own: all are the class {name}."],
            has_instances=True,
        )
    if _has_too_many_values(pixel_counts) or richest_mask.is_antialiased:
        raise RulekbError(
            f"the masks contain {len(pixel_counts):,} different values, as after soft brushes, "
            f"resizing or JPEG compression: {_format_counts(pixel_counts)}. "
            "List the classes in a legend (`classes`)",
            source,
        )
    names: ClassNames = {
        value: f"class_{value}" if isinstance(value, int) else f"colour_{value[1:]}"
        for value in nonzero
    }
    if rule_classes is not None and (
        unknown := {v: pixel_counts[v] for v in nonzero if names[v] not in rule_classes}
    ):
        raise RulekbError(
            f"the rules have no classes for these mask values: {_format_counts(unknown)}. "
            "Specify a legend with `classes`, a CSV file with the columns value,name",
            source,
        )
    if 0 not in pixel_counts:
        return ClassMapping(mask_values, names, [])
    zero, reason = _resolve_zero_mode(zero, rule_classes, len(nonzero), source)
    if zero == "unlabelled":
        return ClassMapping(mask_values, names, [f"0 (or black) is unlabelled, {reason}."])
    message = f"0 (or black) is the class {BACKGROUND}, {reason}."
    return ClassMapping(mask_values, {0: BACKGROUND, **names}, [message])


def _resolve_zero_mode(
    zero: ZeroMode | None, rule_classes: Collection[str] | None, nonzero_count: int, source: str
) -> tuple[ZeroMode, str]:
    """Return what 0 means, and the reason as a phrase for the user."""
    if zero:
        return zero, "as `zero` says"
    if rule_classes is not None:
        return "background" if BACKGROUND in rule_classes else "unlabelled", "as in the rules"
    if nonzero_count <= 1:
        return "background", "because the masks hold only one other value"
    raise RulekbError(
        f"the masks contain 0 (or black) and {nonzero_count} other values, so 0 could be a class "
        'or mean unlabelled. Specify `zero="background"` or `zero="unlabelled"`, or a legend with '
        "`classes`",
        source,
    )


def _count_matches(masks: Sequence[Mask], names: ClassNames) -> int:
    """Count the values of `names` that occur in `masks`."""
    return len(names.keys() & {v for mask in masks for v in _match_legend_values(mask, names)})


def _match_legend_values(mask: Mask, names: ClassNames) -> list[LegendValue]:
    """Return each key of `mask` as a number or as a colour, whichever the legend `names` uses.

    For a palette of greys, the numbers are the indices or the grey levels, whichever match more.
    """
    numbers = [value.number for value in mask.values]
    grey_levels = [value.grey_level for value in mask.values]
    if mask.is_indexed and None not in grey_levels:
        candidates = (numbers, grey_levels) if mask.has_display_colours else (grey_levels, numbers)
        numbers = max(candidates, key=lambda candidate: sum(n in names for n in candidate))
    prefers_colour = mask.raster.band_count == 3 and all(isinstance(value, str) for value in names)
    return [
        colour if colour and (colour in names or number is None or prefers_colour) else number or 0
        for number, (_, colour) in zip(numbers, mask.values, strict=True)
    ]


def _infer_legend_values(masks: Sequence[Mask]) -> list[list[LegendValue]]:
    """Return each mask's keys as numbers, or as colours if the masks are in colour. Black is 0."""
    if all(mask.is_indexed and mask.has_display_colours for mask in masks) or _share_palette(masks):
        return [[value.number or 0 for value in mask.values] for mask in masks]
    in_colour = any(
        value.colour and value.grey_level is None for mask in masks for value in mask.values
    )

    def convert_value(value: MaskValue, mask: Mask) -> LegendValue:
        if in_colour and mask.raster.band_count == 3 and value.colour and value.grey_level != 0:
            return value.colour
        uses_grey_level = mask.is_indexed and not mask.has_display_colours
        return (value.grey_level if uses_grey_level else value.number) or 0

    return [[convert_value(value, mask) for value in mask.values] for mask in masks]


def _share_palette(masks: Sequence[Mask]) -> bool:
    """Return whether an index has the same colour in all `masks`; image editors reorder them."""
    if any(mask.raster.band_count == 3 and not mask.is_indexed for mask in masks):
        return False
    values = {value for mask in masks if mask.is_indexed for value in mask.values}
    return (
        len(values) == len({v.number for v in values}) == len({v.colour for v in values})
        and all(value.number == 0 for value in values if value.grey_level == 0)
        and any(value.grey_level is None for value in values)
    )


def _count_pixels(
    masks: Sequence[Mask], mask_values: list[list[LegendValue]]
) -> Counter[LegendValue]:
    pixel_counts: Counter[LegendValue] = Counter()
    for mask, values in zip(masks, mask_values, strict=True):
        for value, count in zip(values, mask.key_counts.values(), strict=True):
            pixel_counts[value] += count
    return pixel_counts


def _has_too_many_values(pixel_counts: Counter[LegendValue]) -> bool:
    """Soft brushes and lossy compression leave many rare values, which are not classes."""
    max_count = max((count for value, count in pixel_counts.items() if value != 0), default=0)
    rare_count = sum(count < max_count / 100 for count in pixel_counts.values())
    return len(pixel_counts) > limits.MAX_CLASSES or rare_count > max(12, 0.7 * len(pixel_counts))


def _format_counts(pixel_counts: dict[LegendValue, int]) -> str:
    ranked = Counter(pixel_counts).most_common()
    entries = [
        f"{str(value).upper()} ({count:,} px)" for value, count in ranked[:_MAX_VALUES_IN_MESSAGE]
    ]
    if omitted := ranked[_MAX_VALUES_IN_MESSAGE:]:
        entries.append(f"{len(omitted):,} more ({sum(count for _, count in omitted):,} px)")
    return ", ".join(entries)
