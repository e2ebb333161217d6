"""Rules for textures: ratios of local measures on a coarse grid, and regions that agree."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from rulekb.features import catalogue
from rulekb.features.families.texture import build_ratio_name, is_interpretable_ratio
from rulekb.features.signatures import FeatureDict
from rulekb.learners.boosting.options import BoostingOptions
from rulekb.learners.images.augmentation import augment_crops, build_mosaics
from rulekb.learners.images.crops import SYNTHETIC, TrainingCrop
from rulekb.learners.images.holdout import (
    Validation,
    select_simplest_model,
    set_final_steps,
    validate_rulebases,
)
from rulekb.learners.images.levels import CropSample, TrainingConfig, add_level
from rulekb.learners.images.novelty import MAX_RANGES, add_texture_bounds
from rulekb.learners.images.ratios import Moments, choose_ratios
from rulekb.model import Recipe, RuleBase
from rulekb.model.pixels import Array

_GRID = 4
_WINDOW = 8  # small, so that borders stay sharp; the spatial steps gather evidence from farther
_SMOOTH = Recipe.from_call("smooth", window=8)
_STEPS = (
    (_SMOOTH,),
    (Recipe.from_call("agree", window=24, strength=4, rounds=2), _SMOOTH),
    (Recipe.from_call("agree", window=24, strength=8, rounds=2), _SMOOTH),
    (Recipe.from_call("agree", window=48, strength=8, rounds=3), _SMOOTH),
    (Recipe.from_call("agree", window=48, strength=16, rounds=3), _SMOOTH),
)
_CONDITIONS_PER_CLASS = 12
_SAMPLE_SIZE = 60_000
_OPTIONS = BoostingOptions(max_selectors=3, length_penalty=0.3, attribute_fraction=0.5, l2=5)
_MAX_ATTRIBUTES = 64
_WIDE_WINDOW = 16  # over which attributes are chosen, and tested for unknown
_MAX_ORIGINS = 64  # images whose drifts are mixed, which bounds the time
_STRIDE = 16  # every so many cases are enough for a median or a quantile
_OUTLIER_FRACTION = (
    0.002  # the share at each end that is clipped, lest it pass for an image's drift
)
_JITTER = 1.4  # a texture under new light strays farther than its samples do


class TextureLearner:
    """The examples in some crops, and the attributes that tell their classes apart best."""

    def __init__(
        self,
        config: TrainingConfig,
        crops: Sequence[TrainingCrop],
        template: "TextureLearner | None" = None,
    ) -> None:
        self.config, stitched, class_count = config, [], config.class_count
        self.size: int = template.size if template else config.get_budget(_CONDITIONS_PER_CLASS)
        self.size -= config.count_excess_conditions(self.size, _CONDITIONS_PER_CLASS)
        if config.label_statistics.is_single_class_patches:
            stitched = build_mosaics(
                crops, min(max(6, class_count), 20), 4, config.rotation, config.create_rng()
            )
        varied = augment_crops(crops, config.rotation, config.create_rng())
        counts = np.sum([crop.count_labels(class_count) for crop in crops], axis=0)
        spec = config.get_image_spec(_GRID if counts[counts > 0].min() >= 100 * _GRID**2 else 1)
        per_class = min(6000, max(600, _SAMPLE_SIZE // class_count))
        self.samples = CropSample(
            [*crops, *stitched, *varied], spec, class_count, per_class, config.seed
        )

        narrow = catalogue.list_texture_features(config.colours[0], _WINDOW, config.rotation)
        self._names = list(catalogue.filter_by_radius(narrow, config.label_statistics.max_window))
        self._interior_samples = CropSample([*crops, *varied], spec, class_count, 1000, config.seed)
        self._candidate_features = self._select_discriminative_features(
            min(_MAX_ATTRIBUTES, 24 + 4 * class_count), _WINDOW
        )

    def fit(self, start: RuleBase | None = None) -> RuleBase:
        config, rulebase = (
            self.config,
            replace(self.config.locked.template, image=self.config.get_image_spec(_GRID)),
        )
        candidates, size, rules = self._candidate_features, self.size, start.rules if start else ()
        for _ in range(max(1, len(config.locked.levels))):
            rulebase = add_level(
                config,
                rulebase,
                candidates,
                self.samples,
                size,
                _OPTIONS,
                rules,
                partial(self._jitter_values, self.samples),
            )
            candidates, size, rules = {}, 0, ()
        return rulebase

    def fit_and_validate(
        self, validation_set: Sequence[TrainingCrop], start: RuleBase | None = None
    ) -> Validation:
        """A fit with the spatial steps that do best on `validation_set`."""
        rulebase = self.fit(start)
        return select_simplest_model(
            validate_rulebases(
                [set_final_steps(rulebase, _GRID, steps) for steps in _STEPS], validation_set
            )
        )

    def select_size(
        self, validation: Validation, validation_set: Sequence[TrainingCrop]
    ) -> Validation:
        """The fewest conditions that do as well on `validation_set`."""
        if not validation_set or self.config.max_conditions:
            return validation
        # The shorter lists gain from a second round of learning, so their rival gets one too.
        smallest = validation = select_simplest_model(
            [validation, self.fit_and_validate(validation_set, validation.rulebase)]
        )
        while self.size >= 2 * self.config.class_count:
            size, self.size = self.size, self.size // 2
            rulebase = set_final_steps(self.fit(smallest.rulebase), _GRID, validation.steps)
            if validation.is_significantly_better(
                trial := validate_rulebases([rulebase], validation_set)[0]
            ):
                self.size = size
                break
            smallest = trial
        return smallest

    def add_novelty_bounds(self, rulebase: RuleBase) -> RuleBase:
        candidates, samples = (
            self._select_discriminative_features(MAX_RANGES, _WIDE_WINDOW),
            self._interior_samples,
        )
        return add_texture_bounds(
            self.config, rulebase, candidates, samples, partial(self._jitter_values, samples)
        )

    def _select_discriminative_features(self, count: int, window: int) -> FeatureDict:
        """The measures and ratios that part the classes best, over a window."""
        wide, features = self._list_measures(_WIDE_WINDOW), {}
        moments = Moments.from_samples(
            self._interior_samples.compute_recipes(wide.values()), self._interior_samples.target
        )
        costs = np.array([catalogue.compute_feature_cost(recipe) for recipe in wide.values()])
        allowed = np.array([[is_interpretable_ratio(a, b) for b in wide] for a in wide])
        measures = list(self._list_measures(window).items())
        for numerator, denominator in choose_ratios(moments, count, costs, allowed):
            name, recipe = measures[numerator]
            if denominator is not None:
                name = build_ratio_name(name, measures[denominator][0])
                recipe = Recipe.from_call("ratio", recipe, measures[denominator][1])
            features[name if window == _WINDOW else f"{name}_{window}px"] = recipe
        return features

    def _jitter_values(self, samples: CropSample, values: Array) -> Array:
        """The values, each case scaled as if it came from another image that shows its class.

        Rules then lean on what stays the same from image to image, not on a light or a pose.
        """
        rng = self.config.create_rng(0)
        real = samples.origin != SYNTHETIC
        origins, target = (
            np.unique(samples.origin[real], return_inverse=True)[1],
            samples.target[real],
        )
        shows = np.zeros((self.config.class_count, origins.max(initial=0) + 1), bool)
        shows[target, origins] = True
        if shows.sum(axis=1).max() < 2:
            return values
        scales = np.maximum(np.median(np.abs(values[:, ::_STRIDE]), axis=1, keepdims=True), 1e-20)
        log_values = np.log(np.abs(values[:, real]) + scales / 100)
        log_values = log_values.clip(
            *np.quantile(
                log_values[:, ::_STRIDE],
                [_OUTLIER_FRACTION, 1 - _OUTLIER_FRACTION],
                axis=1,
                keepdims=True,
            )
        )
        sizes = np.maximum(np.bincount(target), 1)
        residuals = (row - (np.bincount(target, row) / sizes)[target] for row in log_values)
        drift = np.array([np.bincount(origins, row) for row in residuals]) / np.bincount(origins)
        moves = np.zeros(values.shape[::-1], np.float32)
        for k in np.flatnonzero(shows.sum(axis=1) > 1):
            class_drift, members = (
                drift[:, shows[k]][:, :_MAX_ORIGINS],
                np.flatnonzero(samples.target == k),
            )
            noise = rng.standard_normal((len(members), class_drift.shape[1]), np.float32)
            moves[members] = noise @ (class_drift.T / np.sqrt(class_drift.shape[1] - 1)).astype(
                np.float32
            )
        return np.asarray(values * np.exp(_JITTER * np.ascontiguousarray(moves.T)))

    def _list_measures(self, window: int) -> FeatureDict:
        measures = catalogue.list_texture_features(
            self.config.colours[0], window, self.config.rotation
        )
        return {name: measures[name] for name in self._names}
