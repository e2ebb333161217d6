"""From candidate attributes to one more level of rules."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rulekb.features import catalogue
from rulekb.features.signatures import FeatureDict
from rulekb.learners.boosting.learner import boost_rules
from rulekb.learners.boosting.options import BoostingOptions
from rulekb.learners.images.crops import LabelStatistics, TrainingCrop
from rulekb.learners.images.ratios import Moments, choose_ratios
from rulekb.learners.importance import ValidationFit
from rulekb.learners.locked import LockedRules
from rulekb.learners.rules import name_rules
from rulekb.learners.sampling import PixelSample
from rulekb.learners.statistics import compute_evidence
from rulekb.model import (
    Attribute,
    ImageSpec,
    Level,
    Recipe,
    Rule,
    RuleBase,
)
from rulekb.model.pixels import Array
from rulekb.model.rulebase import filter_tested_attributes
from rulekb.model.training import Examples

_MIN_RELATIVE_COVERAGE = (
    0.005  # of the rarest class: a rule that covers less was fitted to the variation
)
_MAX_BANDS, _MAX_COLOUR_RATIOS = (
    12,
    5,
)  # that the rules are offered; a colour is a ratio of two bands
_BAND_SAMPLES_PER_CLASS = 2000
_VALIDATION_SAMPLES_PER_CLASS = 1000


class CropSample(PixelSample):
    """Labelled places of crops, which know the image that each comes from."""

    def __init__(
        self,
        crops: Sequence[TrainingCrop],
        spec: ImageSpec,
        class_count: int,
        per_class: int,
        seed: int,
    ) -> None:
        super().__init__([crop.image for crop in crops], spec, class_count, per_class, seed)
        self.origin = np.array([crop.origin for crop in crops])[self.image_indices]


@dataclass(frozen=True)
class TrainingConfig:
    """What the learner was asked for, and what it was given."""

    locked: LockedRules
    label_statistics: LabelStatistics
    max_conditions: int | None
    rotation: bool
    seed: int
    crisp: bool = False
    reserved: int = 0

    @property
    def class_count(self) -> int:
        return len(self.locked.template.classes)

    @cached_property
    def colours(self) -> tuple[ImageSpec, list[tuple[str, str]]]:
        """The bands, and the pairs of them for ratios, that tell the classes apart best."""
        spec = self.get_image_spec(1)
        if len(bands := spec.bands) == 1:
            return spec, []
        samples = CropSample(
            self.label_statistics.crops, spec, self.class_count, _BAND_SAMPLES_PER_CLASS, self.seed
        )
        values = samples.compute_recipes(
            Recipe.from_call("brightness", band=band) for band in bands
        )
        ratios = choose_ratios(
            Moments.from_samples(values - min(0, values.min()), samples.target), _MAX_BANDS
        )
        ranked_bands = dict.fromkeys(
            [*(k for pair in ratios for k in pair if k is not None), *range(len(bands))]
        )
        band_indices = sorted(list(ranked_bands)[:_MAX_BANDS])
        pairs = [
            (bands[a], bands[b])
            for a, b in ratios
            if a in band_indices and b is not None and b in band_indices
        ]
        return replace(spec, bands=tuple(bands[k] for k in band_indices)), pairs[
            :_MAX_COLOUR_RATIOS
        ]

    def get_image_spec(self, grid: int) -> ImageSpec:
        assert self.locked.template.image
        return replace(self.locked.template.image, grid=grid)

    def get_budget(self, default_per_class: int) -> int:
        """The conditions for all levels, beside those of the locked rules."""
        return self.locked.get_remaining_budget(
            self.max_conditions or default_per_class * self.class_count
        )

    def count_excess_conditions(self, conditions: int, default_per_class: int) -> int:
        """How many of these must go to leave those that are `reserved` for the regions."""
        return max(0, conditions + self.reserved - self.get_budget(default_per_class))

    def create_rng(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *purpose])


def add_level(
    config: TrainingConfig,
    rulebase: RuleBase,
    candidates: FeatureDict,
    samples: CropSample,
    conditions: int,
    options: BoostingOptions,
    initial_rules: Sequence[Rule] = (),
    jitter: Callable[[Array], Array] | None = None,
) -> RuleBase:
    """The rule base with one more level, of at most `conditions` beside its locked rules.

    `jitter` alters the values as other images might. Training starts from `initial_rules`.
    """
    draft = add_candidate_level(config, rulebase, candidates)
    attributes, values, previous_scores = samples.compute_level(draft, len(rulebase.levels))
    sizes = np.maximum(np.bincount(samples.target, minlength=config.class_count), 1)
    weights = (config.label_statistics.class_fractions / sizes)[samples.target]
    if jitter:
        values = np.where([[a.is_categorical] for a in attributes], values, jitter(values))
    examples = Examples(attributes, values, draft.class_names, samples.target, weights)
    return fit_last_level(
        config, draft, examples, conditions, options, initial_rules, previous_scores
    )


def add_candidate_level(
    config: TrainingConfig, rulebase: RuleBase, candidates: FeatureDict
) -> RuleBase:
    """The rule base with one more level, which has attributes but no rules yet."""
    locked_level = config.locked.get_level(len(rulebase.levels))
    declared = {
        a.name for level in (*rulebase.levels, *config.locked.levels) for a in level.attributes
    }
    new = (Attribute(name, recipe=r) for name, r in candidates.items() if name not in declared)
    return replace(rulebase, levels=(*rulebase.levels, Level((*locked_level.attributes, *new))))


def fit_last_level(
    config: TrainingConfig,
    draft: RuleBase,
    examples: Examples,
    conditions: int,
    options: BoostingOptions,
    initial_rules: Sequence[Rule],
    previous_scores: Array | None = None,
) -> RuleBase:
    """The draft with rules on its last level.

    An attribute's first use loses a share of its gain, and less if an earlier level computes it.
    """
    rulebase, level = replace(draft, levels=draft.levels[:-1]), draft.levels[-1]
    locked_level, attributes = config.locked.get_level(len(rulebase.levels)), examples.attributes
    used = {
        s.attribute for rule in (*rulebase.rules, *locked_level.rules) for s in rule.leaf_selectors
    }
    costs = [
        catalogue.compute_feature_cost(a.recipe) if a.recipe and a.name not in used else 0
        for a in attributes
    ]
    boosted_level = boost_rules(
        examples,
        conditions + sum(len(rule.leaf_selectors) for rule in locked_level.rules),
        previous_scores=previous_scores,
        locked_rules=locked_level.rules,
        vetoes=config.locked.rules,
        initial_rules=[rule for rule in initial_rules if not rule.locked],
        seed=config.seed,
        options=replace(options, attribute_costs=tuple(costs), crisp=config.crisp),
    )
    reserved_names = {
        rule.name for earlier in (*rulebase.levels, *config.locked.levels) for rule in earlier.rules
    }
    rules, locked_count = boosted_level.rules, len(locked_level.rules)
    min_coverage = (
        _MIN_RELATIVE_COVERAGE
        * config.label_statistics.class_fractions[config.label_statistics.class_fractions > 0].min()
    )
    new_rules = (
        rule
        for rule in rules[locked_count:]
        if min_coverage < (rule.get_statistic("coverage") or 0) < 1
    )
    level = replace(
        level,
        rules=(*rules[:locked_count], *name_rules(new_rules, reserved_names)),
        priors=boosted_level.priors,
        carry=boosted_level.carry,
    )
    return replace(rulebase, levels=(*rulebase.levels, level))


def remove_unused_attributes(rulebase: RuleBase) -> RuleBase:
    tests = rulebase.rules + rulebase.unknown.envelopes
    levels = tuple(
        replace(level, attributes=filter_tested_attributes(level.attributes, tests))
        for level in rulebase.levels
    )
    return replace(rulebase, levels=levels)


def score_validation_levels(
    rulebase: RuleBase, crops: Sequence[TrainingCrop]
) -> Iterator[ValidationFit]:
    """Yield each level's scores, before its spatial steps, on a sample of held-out `crops`."""
    rulebase = remove_unused_attributes(rulebase)
    assert rulebase.image
    grid = rulebase.image.grid
    if not any(crop.labels[::grid, ::grid].any() for crop in crops):
        return
    classes = rulebase.class_names
    sample = CropSample(crops, rulebase.image, len(classes), _VALIDATION_SAMPLES_PER_CLASS, seed=0)
    for index, level in enumerate(rulebase.levels):
        if not level.rules:
            continue
        attributes, values, previous_scores = sample.compute_level(rulebase, index)
        examples = Examples(attributes, values, classes, sample.target, sample.weights)
        priors = np.array([[dict(level.priors).get(name, 0)] for name in classes])
        scores = priors + compute_evidence(level.rules, examples)
        if previous_scores is not None:
            scores += level.carry * previous_scores
        yield ValidationFit(level.rules, examples, scores)
