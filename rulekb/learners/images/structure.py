"""Rules for fine structure: brightness, colour and shape at every pixel, then levels of context."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rulekb.features import catalogue
from rulekb.learners.boosting.options import BoostingOptions
from rulekb.learners.images.augmentation import (
    BRIGHT,
    DIM,
    add_blur_and_noise,
    build_mosaics,
    change_exposure,
)
from rulekb.learners.images.crops import SYNTHETIC, TrainingCrop
from rulekb.learners.images.holdout import (
    Validation,
    select_simplest_model,
    set_final_steps,
    validate_rulebases,
)
from rulekb.learners.images.levels import CropSample, TrainingConfig, add_level
from rulekb.learners.images.novelty import add_structure_bounds
from rulekb.model import Recipe, Rule, RuleBase

_LEVEL_FRACTIONS = (0.4, 0.3, 0.3)  # of the conditions, for each level
_CONDITIONS_PER_CLASS = 20
_MIN_CONDITIONS_PER_LEVEL = 6  # conditions
_SMOOTHING = (2, 0, 4, 8, 16)  # the first, unless another does better
_SAMPLE_SIZE = 90_000
_COPIES, _FEW_LABELS = 3, 45_000  # of the images, each degraded anew, where the labels are few
_SAMPLES_PER_RIDGE = 4000  # the L2 penalty grows with the cases, as neighbouring ones say the same
_OPTIONS = BoostingOptions(
    max_selectors=3, length_penalty=0.4, min_lift=1.6, ramp_smoothing=30, attribute_fraction=0.5
)
_REEXPOSED_FRACTION = 0.2  # pixels that are shown at other exposures, for each that is not
_MIN_IMAGE_COUNT = 3  # images: fewer do not show what changes from one to the next
_FIXED_EXPOSURE_LOSS_RATIO = (
    0.8  # rules that trust the exposure must get below this share of the loss
)
_FINE_GRID_LOSS_RATIO = 0.9  # and so must those that take four times as long


class StructureLearner:
    """The examples in some crops, and the choices so far: the `grid`, in `sizes` each
    level's conditions, and `has_fixed_exposure` says whether the exposure is taken never to change.
    Later levels look above and below if `stacked`."""

    def __init__(
        self,
        config: TrainingConfig,
        crops: Sequence[TrainingCrop],
        template: "StructureLearner | None" = None,
    ) -> None:
        self.config, self._crops = config, crops
        self.grid: int = template.grid if template else 2 if config.label_statistics.is_dense else 1
        self.sizes: list[int] = (
            template.sizes if template else self._split_budget(len(_LEVEL_FRACTIONS))
        )
        self.sizes = [
            *self.sizes[:-1],
            self.sizes[-1] - config.count_excess_conditions(sum(self.sizes), _CONDITIONS_PER_CLASS),
        ]
        self.has_fixed_exposure: bool = bool(template and template.has_fixed_exposure)
        self.stacked: bool = bool(template and template.stacked)
        self.samples = self._draw_samples()

    def fit_and_validate(self, validation_set: Sequence[TrainingCrop]) -> Validation:
        """A first level, with the grid, trust and smoothing that do best on `validation_set`."""
        best = _select_smoothing(self.fit(1), validation_set, self.grid)
        if validation_set:
            augmented_samples, self.has_fixed_exposure = self.samples, True
            self.samples = self._draw_samples()
            trial = _select_smoothing(self.fit(1, best.rulebase), validation_set, self.grid)
            if (
                trial.is_significantly_better(best)
                and trial.loss < _FIXED_EXPOSURE_LOSS_RATIO * best.loss
            ):
                best = trial
            else:
                self.samples, self.has_fixed_exposure = augmented_samples, False
        if self.grid > 1 and validation_set:
            trial = _select_smoothing(best.rulebase, validation_set, 1)
            if (
                trial.is_significantly_better(best)
                and trial.loss < _FINE_GRID_LOSS_RATIO * best.loss
            ):
                best, self.grid = trial, 1
                self.samples = self._draw_samples()
        return best

    def select_size(
        self, validation: Validation, validation_set: Sequence[TrainingCrop]
    ) -> Validation:
        """Choose the fewest levels, then conditions, that do as well on `validation_set`."""
        validations = [validation]
        for self.stacked in sorted({False, any(crop.section for crop in validation_set)}):
            rulebase = set_final_steps(validation.rulebase, self.grid, None)
            for conditions in self.sizes[1:] if validation_set else ():
                rulebase = self._add_level(rulebase, conditions)
                validations.append(_select_smoothing(rulebase, validation_set, self.grid))
        best = select_simplest_model(validations)
        self.stacked = any(map(catalogue.get_section_radius, best.rulebase.levels))
        depth = len(best.rulebase.levels)
        self.sizes = self._split_budget(depth) if self.config.max_conditions else self.sizes[:depth]
        size, smallest = self.sizes[0] // 2, best
        while (
            depth == 1
            and validation_set
            and not self.config.max_conditions
            and size >= self.config.class_count
        ):
            rulebase = self._add_level(self._build_template(), size, smallest.rulebase.rules)
            if best.is_significantly_better(
                trial := _select_smoothing(rulebase, validation_set, self.grid)
            ):
                break
            self.sizes, size, smallest = [size], size // 2, trial
        return smallest

    def fit(self, depth: int | None = None, start: RuleBase | None = None) -> RuleBase:
        """The first `depth` levels, or all. Each goes on from its rules in `start`."""
        rulebase, initial_levels = self._build_template(), start.levels if start else ()
        sizes = [*self.sizes, *[0] * (len(self.config.locked.levels) - len(self.sizes))]
        for index, conditions in enumerate(sizes[:depth]):
            rules = initial_levels[index].rules if index < len(initial_levels) else ()
            rulebase = self._add_level(rulebase, conditions, rules)
        return rulebase

    def add_novelty_bounds(self, rulebase: RuleBase) -> RuleBase:
        return add_structure_bounds(self.config, rulebase, self._crops, self.samples)

    def _draw_samples(self) -> CropSample:
        config, crops = self.config, self._crops
        if config.label_statistics.is_single_class_patches:
            stitched = build_mosaics(
                crops, max(4, config.class_count // 16), 6, False, config.create_rng()
            )
            crops = [*stitched, *(crop for crop in crops if not crop.pure)]
        elif config.label_statistics.totals.sum() < _FEW_LABELS:
            crops = list(crops) * _COPIES
        rng, per_class = config.create_rng(), max(500, _SAMPLE_SIZE // config.class_count)
        crops = [add_blur_and_noise(crop, rng) for crop in crops]
        if not self.has_fixed_exposure:
            pixels = _REEXPOSED_FRACTION * sum(crop.labels.size for crop in crops)
            exposed_crops = change_exposure(crops, (DIM, BRIGHT), pixels, rng)
            crops += [replace(exposed_crop, origin=SYNTHETIC) for exposed_crop in exposed_crops]
        return CropSample(
            crops, config.get_image_spec(self.grid), config.class_count, per_class, config.seed
        )

    def _build_template(self) -> RuleBase:
        return replace(self.config.locked.template, image=self.config.get_image_spec(self.grid))

    def _split_budget(self, depth: int) -> list[int]:
        """All the conditions, over as many of these levels as get enough of them."""
        total, fractions = (
            self.config.get_budget(_CONDITIONS_PER_CLASS),
            np.array(_LEVEL_FRACTIONS[:depth]),
        )
        later = [int(total * fraction) for fraction in fractions[1:] / fractions.sum()]
        if later and min(later) < _MIN_CONDITIONS_PER_LEVEL:
            return self._split_budget(depth - 1)
        return [total - sum(later), *later]

    def _add_level(
        self, rulebase: RuleBase, conditions: int, start: Sequence[Rule] = ()
    ) -> RuleBase:
        if rulebase.levels:
            after = len(rulebase.levels)
            candidates = catalogue.list_context_features(rulebase.class_names, after, self.stacked)
        else:
            candidates = catalogue.list_structure_features(*self.config.colours)
            if (
                not self.has_fixed_exposure
                and len({c.origin for c in self.config.label_statistics.crops}) < _MIN_IMAGE_COUNT
            ):
                candidates = catalogue.filter_offset_invariant(candidates)
        candidates = catalogue.filter_by_radius(
            candidates, 2 * self.config.label_statistics.max_window
        )
        options = replace(_OPTIONS, l2=max(2, len(self.samples.target) / _SAMPLES_PER_RIDGE))
        return add_level(
            self.config, rulebase, candidates, self.samples, conditions, options, start
        )


def _select_smoothing(
    rulebase: RuleBase, validation_set: Sequence[TrainingCrop], grid: int
) -> Validation:
    steps = ([Recipe.from_call("smooth", window=window)] if window else [] for window in _SMOOTHING)
    return select_simplest_model(
        validate_rulebases(
            [set_final_steps(rulebase, grid, step) for step in steps], validation_set
        )
    )
