"""Labels held out of a fit, and how well rules do on them.

Neighbouring pixels are so alike that whole images or blocks are held out.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rulekb.engine.images import ImageEngine
from rulekb.learners.images.crops import TrainingCrop, count_block_labels, number_blocks
from rulekb.model import Recipe, RuleBase
from rulekb.model.pixels import Array, Window, get_full_window
from rulekb.tiles import map_parallel

_VALIDATION_FRACTION = 1 / 3
_MIN_VALIDATION_FRACTION, _MAX_VALIDATION_FRACTION = (
    0.1,
    0.55,
)  # of any class: enough to judge by, and enough left to fit
_DRAW_COUNT = 200  # random choices of units, of which the most even is taken
_BLOCK_SIZES = (128, 64, 32, 16, 8)

_LOSS_FLOOR = 0.002  # keeps a handful of pixels from deciding between near-perfect rules
_PIXELS_PER_EXAMPLE = 256  # held-out pixels that count as one independent example
_CONFIDENCE = 0.1  # standard errors: two validations share their pixels, and so most of their luck


class HoldoutSplit(NamedTuple):
    """`unit` says what was held out. `validation_set` is empty if there are too few labels."""

    training_set: list[TrainingCrop]
    validation_set: list[TrainingCrop]
    unit: str


def split_holdout(
    crops: Sequence[TrainingCrop],
    class_count: int,
    is_single_class_patches: bool,
    rng: np.random.Generator,
) -> HoldoutSplit:
    """About a third of each class, in the largest units that leave some of it on both sides.

    Of labels that are mostly `is_single_class_patches`, only samples are held out.
    """
    if is_single_class_patches and (scenes := [crop for crop in crops if not crop.pure]):
        split = split_holdout(
            [crop for crop in crops if crop.pure], class_count, is_single_class_patches, rng
        )
        return split._replace(training_set=split.training_set + scenes)
    origins = np.unique([crop.origin for crop in crops], return_inverse=True)[1]
    counts = np.zeros((origins.max() + 1, class_count))
    np.add.at(counts, origins, [crop.count_labels(class_count) for crop in crops])
    if len(counts) >= 3 and (is_validation := _choose_validation_units(counts, rng)) is not None:
        sides = (
            [c for c, o in zip(crops, origins, strict=True) if is_validation[o] == side]
            for side in (0, 1)
        )
        return HoldoutSplit(next(sides), next(sides), "images")
    if is_single_class_patches:
        if min(max(crop.labels.shape) for crop in crops) < 3:
            return HoldoutSplit(list(crops), [], "")
        remainders, strips = zip(*map(_split_into_strips, crops), strict=True)
        return HoldoutSplit(list(remainders), list(strips), "strips")
    masks, sizes = [np.zeros(crop.labels.shape, bool) for crop in crops], set()
    is_unsplit: Array = counts.sum(axis=0) > 0
    for size in _BLOCK_SIZES:
        if not is_unsplit.any():
            break
        numbers = [number_blocks(crop.labels.shape, size) for crop in crops]
        block_counts = [
            count_block_labels(n, c.labels, class_count)
            for n, c in zip(numbers, crops, strict=True)
        ]
        table, ends = (
            np.concatenate(block_counts),
            np.cumsum([len(crop_counts) for crop_counts in block_counts])[:-1],
        )
        for group in (
            is_unsplit.copy(),
            *np.diag(is_unsplit),
        ):  # all classes together, or else each alone
            if (
                is_unsplit[group].any()
                and (is_validation := _choose_validation_units(table[:, group], rng)) is not None
            ):
                entries = zip(masks, np.split(is_validation, ends), numbers, crops, strict=True)
                for mask, flags, block, crop in entries:
                    mask |= flags[block] & np.r_[False, group][crop.labels]
                is_unsplit[group] = False
                sizes.add(size)
    unit = " to ".join(map(str, sorted({min(sizes, default=0), max(sizes, default=0)})))
    training_set = mask_labels(crops, [~mask for mask in masks])
    return HoldoutSplit(training_set, mask_labels(crops, masks), f"blocks of {unit} pixels")


def _choose_validation_units(counts: Array, rng: np.random.Generator) -> Array | None:
    """The most even of some random choices of units, or None if none is even enough."""
    used, counts = counts.sum(axis=1) > 0, counts[:, counts.any(axis=0)]
    unit_fractions = counts[used] / counts.sum(axis=0)
    choices = rng.random((_DRAW_COUNT, len(unit_fractions))) < _VALIDATION_FRACTION
    for units in map(np.flatnonzero, unit_fractions.T):
        if (
            np.count_nonzero(unit_fractions[units], axis=1) == 1
        ).all():  # a class with units of its own
            ranks = rng.random((len(choices), len(units))).argsort(axis=1)
            choices[:, units] = ranks < max(1, round(_VALIDATION_FRACTION * len(units)))
    fractions = choices @ unit_fractions
    best = np.abs(fractions - _VALIDATION_FRACTION).max(axis=1).argmin()
    if (
        fractions[best].min() < _MIN_VALIDATION_FRACTION
        or fractions[best].max() > _MAX_VALIDATION_FRACTION
    ):
        return None
    is_validation = np.zeros(len(used), bool)
    is_validation[used] = choices[best]
    return is_validation


def _split_into_strips(crop: TrainingCrop) -> tuple[TrainingCrop, TrainingCrop]:
    height, width = crop.labels.shape
    if height >= width:
        cut = round(height * (1 - _VALIDATION_FRACTION))
        return crop.crop_to_window(Window(0, 0, cut, width)), crop.crop_to_window(
            Window(cut, 0, height, width)
        )
    cut = round(width * (1 - _VALIDATION_FRACTION))
    return crop.crop_to_window(Window(0, 0, height, cut)), crop.crop_to_window(
        Window(0, cut, height, width)
    )


def mask_labels(crops: Sequence[TrainingCrop], masks: Sequence[Array]) -> list[TrainingCrop]:
    masked_crops = (
        replace(c, labels=c.labels * mask) for c, mask in zip(crops, masks, strict=True)
    )
    return [crop for crop in masked_crops if crop.labels.any()]


@dataclass(frozen=True)
class Validation:
    """`confusion` counts held-out pixels by (true class, given class)."""

    rulebase: RuleBase
    confusion: Array

    @property
    def loss(self) -> float:
        """The geometric mean of the pixel error and the shortfall in mean IoU, which heeds rare
        classes."""
        correct, true, predicted = (
            self.confusion.diagonal(),
            self.confusion.sum(1),
            self.confusion.sum(0),
        )
        if not true.any():
            return 1
        error, iou = (
            1 - correct.sum() / true.sum(),
            correct[true > 0] / (true + predicted - correct)[true > 0],
        )
        return float(np.sqrt(error * (1 - iou.mean()))) + _LOSS_FLOOR

    @property
    def grid(self) -> int:
        assert self.rulebase.image
        return self.rulebase.image.grid

    @property
    def steps(self) -> list[Recipe]:
        return [step for step in self.rulebase.levels[-1].steps if step.name != "interpolate"]

    def is_significantly_better(self, simpler: "Validation") -> bool:
        """Whether the loss is below the other's by more than luck."""
        examples = max(1, int(self.confusion.sum())) / _PIXELS_PER_EXAMPLE
        return self.loss + _CONFIDENCE * math.sqrt(simpler.loss / examples) < simpler.loss


def validate_rulebases(
    rulebases: Sequence[RuleBase], validation_set: Sequence[TrainingCrop]
) -> list[Validation]:
    """What the rule bases share is computed once."""
    engines, class_count = (
        [ImageEngine(r, closed_set=True) for r in rulebases],
        len(rulebases[0].classes),
    )
    class_indices = np.zeros(256, np.int32)
    class_indices[list(rulebases[0].class_numbers)] = range(class_count)

    def count_confusion(crop: TrainingCrop) -> Array:
        pixels, cache = crop.image.pixels, dict[object, object]()
        labelled = crop.labels > 0
        truth = (crop.labels[labelled].astype(np.int32) - 1) * class_count
        predicted = (
            engine.label_window(pixels, get_full_window(pixels), cache=cache).labels
            for engine in engines
        )
        return np.array(
            [
                np.bincount(truth + class_indices[g[labelled]], minlength=class_count**2)
                for g in predicted
            ]
        )

    counts = sum(
        map_parallel(count_confusion, validation_set), np.zeros((len(engines), class_count**2), int)
    )
    return [
        Validation(r, c.reshape(class_count, -1)) for r, c in zip(rulebases, counts, strict=True)
    ]


def select_simplest_model(validations: Iterable[Validation]) -> Validation:
    """Of validations in the order of their cost, the first that no other beats."""
    validations = list(validations)
    return next(
        validation
        for validation in validations
        if not any(competitor.is_significantly_better(validation) for competitor in validations)
    )


def set_final_steps(rulebase: RuleBase, grid: int, steps: Sequence[Recipe] | None) -> RuleBase:
    """The rule base on this grid, ending in these steps. None leaves it open for more levels."""
    assert rulebase.image
    steps = () if steps is None else (*steps, *[Recipe.from_call("interpolate")] * (grid > 1))
    levels = (*rulebase.levels[:-1], replace(rulebase.levels[-1], steps=steps))
    return replace(rulebase, levels=levels, image=replace(rulebase.image, grid=grid))
