"""The test for unknown: a few ranges that each class keeps to."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from rulekb.engine.image_graph import ImageGraph
from rulekb.features import catalogue
from rulekb.features.signatures import FeatureDict
from rulekb.learners.binning import round_significant
from rulekb.learners.images.augmentation import BRIGHT, DIM, INVERTED, WASHED_OUT, change_exposure
from rulekb.learners.images.crops import SYNTHETIC, TrainingCrop
from rulekb.learners.images.levels import CropSample, TrainingConfig
from rulekb.model import (
    Attribute,
    NoveltyBounds,
    Op,
    Recipe,
    RuleBase,
    Selector,
    Span,
    UnknownTests,
)
from rulekb.model.pixels import Array
from rulekb.model.training import Examples

MAX_RANGES = 8  # of a class

_MIN_RANGE_WIDTHS = (
    0.1,
    0.01,
    1e-4,
)  # of a range: shares of the spread and of the value, and an amount
_SUFFICIENT_BLOCKS = 64  # labelled squares: fewer show only a part of what a class can look like

_TEXTURE_TAIL = 0.1  # of a class's cases, left out at each end of a range
_TEXTURE_TOLERANCE = 0.85  # in widths of a range, summed over the ranges
_TEXTURE_VOTE = Recipe.from_call("vote", window=48, share=0.65)  # lets borders of known ones pass

_STRUCTURE_TAIL = 0.005
_IMAGE_TAIL = 0.001
_MARGINS, _DEFAULT_MARGIN = (0.05, 0.15, 0.5, 1.5), 0.15  # of its width, at each end of a range
_UNSEEN_MISS_RATE = 3e-4  # over the margin: the share lost in images unlike any that were labelled
_STRUCTURE_VOTE = Recipe.from_call(
    "vote", window=32, share=0.35
)  # a wrong exposure fails in patches
_IMAGE_VOTE = Recipe.from_call("vote", window=24, share=0.5)
_FALSE_ALARM_COST = (
    0.6  # wrong labels that a range must catch for each right one that it loses in other images
)
_EXPOSURES = (1, 0), DIM, BRIGHT, WASHED_OUT, INVERTED
_HARMLESS_ERROR_RISE = 0.05  # the rise of the error under a change whose labels are to be kept
_REEXPOSED_PIXELS, _REEXPOSED_SAMPLES = 6_000_000, 20_000
_MIN_DETECTED_FRACTION = (
    0.002  # the share of all re-exposed cases for which a range is worth its room
)
_MISS_RATE = (
    0.15  # of the cases that one range catches here, the share that pass it in other images
)


def add_texture_bounds(
    config: TrainingConfig,
    rulebase: RuleBase,
    candidates: FeatureDict,
    samples: CropSample,
    jitter: Callable[[Array], Array],
) -> RuleBase:
    """The same attributes for every class. `samples` lie inside samples, and `jitter` as images do.

    No range is narrower, for its values, than that of the median class.
    """
    candidates = _exclude_conflicting_names(candidates, rulebase)
    values = jitter(samples.compute_recipes(candidates.values()))
    present = np.unique(samples.target).tolist()
    ends = np.array([_compute_ranges(values, samples.target == k, _TEXTURE_TAIL) for k in present])
    widths, sizes = np.diff(ends), np.abs(ends).mean(axis=2, keepdims=True)
    min_widths = sizes * np.median(widths / (sizes + 1e-20), axis=0)
    ends += np.maximum(min_widths - widths, 0) * [-0.5, 0.5]
    ranges = {
        k: dict(zip(candidates, class_ranges, strict=True))
        for k, class_ranges in zip(present, ends, strict=True)
    }
    return _add_bounds(config, rulebase, candidates, ranges, _TEXTURE_TOLERANCE, _TEXTURE_VOTE)


def add_structure_bounds(
    config: TrainingConfig, rulebase: RuleBase, crops: Sequence[TrainingCrop], samples: CropSample
) -> RuleBase:
    """Ranges on a class's appearance, and those that best catch the labels that go wrong when the
    images are exposed in other ways."""
    standard, additional = catalogue.list_novelty_features(*config.colours)
    candidates = _exclude_conflicting_names(standard | additional, rulebase)
    names, values = list(candidates), samples.compute_recipes(candidates.values())
    changed = change_exposure(crops, _EXPOSURES, _REEXPOSED_PIXELS, config.create_rng())
    exposed_samples = CropSample(
        changed,
        samples.spec,
        config.class_count,
        _REEXPOSED_SAMPLES // config.class_count,
        config.seed,
    )
    best = ImageGraph(rulebase, rulebase.match, closed_set=True).inference.outcome.scores
    exposed_values, predicted = (
        exposed_samples.compute_recipes(candidates.values()),
        exposed_samples.compute_planes([], best).argmax(axis=0),
    )
    wrong, weights = (
        predicted != exposed_samples.target,
        exposed_samples.weights / exposed_samples.weights.sum(),
    )
    errors = np.bincount(exposed_samples.origin, wrong * weights) / np.bincount(
        exposed_samples.origin, weights
    )
    harmful = (errors > errors[0] + _HARMLESS_ERROR_RISE)[exposed_samples.origin]
    sample_rewards = np.where(harmful, 0.5 + 0.5 * wrong, wrong - 1.0) * weights

    ranges, initial = {}, [a for a, name in enumerate(names) if name in standard]
    for k in np.unique(samples.target).tolist():
        class_mask, core = (
            samples.target == k,
            _compute_ranges(values, samples.target == k, _STRUCTURE_TAIL),
        )
        ends = np.array([_widen_ranges(core, margin) for margin in _MARGINS])
        risks = (
            _FALSE_ALARM_COST
            * config.label_statistics.class_fractions[k]
            * _estimate_miss_rates(values, class_mask, samples.origin)
        )
        selected = _select_bounds(
            _is_outside(exposed_values[:, predicted == k], ends),
            sample_rewards[predicted == k],
            risks,
            initial,
        )
        ranges[k] = {names[a]: ends[m, a] for a, m in selected.items()}
    return _add_bounds(config, rulebase, candidates, ranges, 0, _STRUCTURE_VOTE)


def add_image_bounds(config: TrainingConfig, rulebase: RuleBase, examples: Examples) -> RuleBase:
    """Ranges that hold all that the images show, as strokes show too little of any one class."""
    standard = _exclude_conflicting_names(
        catalogue.list_novelty_features(*config.colours)[0], rulebase
    )
    rows = {a.name: row for row, a in enumerate(examples.attributes) if a.name in standard}
    values = examples.values[list(rows.values())]
    ends = _widen_ranges(_compute_ranges(values, examples.target >= 0, _IMAGE_TAIL))
    ranges = {k: dict(zip(rows, ends, strict=True)) for k in np.unique(examples.target).tolist()}
    return _add_bounds(config, rulebase, standard, ranges, 0, _IMAGE_VOTE)


def _select_bounds(
    outside: Array, sample_rewards: Array, risks: Array, start: list[int]
) -> dict[int, int]:
    """Add the range that catches the most stakes for its risk, and repeat.

    `outside` is (margins, attributes, cases). Returns each chosen attribute's margin.
    """
    selected = dict.fromkeys(start, _MARGINS.index(_DEFAULT_MARGIN))
    for _ in range(MAX_RANGES - len(start)):
        detection_counts = outside[list(selected.values()), list(selected)].sum(axis=0)
        gains = outside @ (sample_rewards * _MISS_RATE**detection_counts) - risks
        gains[:, list(selected)] = 0
        if gains.max() < _MIN_DETECTED_FRACTION:
            break
        margin, attribute = divmod(int(gains.argmax()), gains.shape[1])
        selected[attribute] = margin
    return selected


def _estimate_miss_rates(values: Array, members: Array, origins: Array) -> Array:
    """By margin and attribute, the share of a class that other images are expected to have outside
    the range: what each half of these images has outside the other's, and a little more."""
    members = members & (origins != SYNTHETIC)
    odd = np.isin(origins, np.unique(origins[members])[1::2])
    halves = members & odd, members & ~odd
    missed = (
        np.zeros((len(_MARGINS), len(values))) + _UNSEEN_MISS_RATE / np.array(_MARGINS)[:, None]
    )
    for half, other_half in (halves, halves[::-1]) if odd.any() else ():
        core = _compute_ranges(values, half, _STRUCTURE_TAIL)
        ends = np.array([_widen_ranges(core, margin) for margin in _MARGINS])
        missed += _is_outside(values[:, other_half], ends).sum(axis=2) / members.sum()
    return np.asarray(missed)


def _is_outside(values: Array, ends: Array) -> Array:
    return np.asarray((values < ends[..., :1]) | (values > ends[..., 1:]))


def _widen_ranges(ends: Array, margin: float = _DEFAULT_MARGIN) -> Array:
    """A range of positive values stays positive, as it widens downwards by a factor."""
    low, high = ends.T
    extension, factor = margin * (high - low), (np.abs(low) / np.maximum(high, 1e-20)) ** margin
    return np.column_stack([np.where(low > 0, low * factor, low - extension), high + extension])


def _compute_ranges(values: Array, members: Array, tail: float) -> Array:
    """(attributes, 2). Even a flat sample gets a range, as wide as a part of the whole spread."""
    low, high = np.quantile(values[:, members], [tail, 1 - tail], axis=1)
    of_spread, of_value, min_width = _MIN_RANGE_WIDTHS
    magnitudes = np.abs(values).max(axis=1)
    min_widths = min_width * np.where(magnitudes > 0, np.minimum(magnitudes, 1), 1)
    narrowest = of_spread * values.std(axis=1) + of_value * np.abs(high) + min_widths
    padding = np.maximum(narrowest - (high - low), 0) / 2
    return np.column_stack([low - padding, high + padding])


def _exclude_conflicting_names(candidates: FeatureDict, rulebase: RuleBase) -> FeatureDict:
    """Without those whose names mean something else in the rule base."""
    declared = {a.name: a.recipe for a in rulebase.attributes}
    return {name: r for name, r in candidates.items() if declared.get(name, r) == r}


def _add_bounds(
    config: TrainingConfig,
    rulebase: RuleBase,
    candidates: FeatureDict,
    ranges: Mapping[int, Mapping[str, Array]],
    tolerance: float,
    step: Recipe,
) -> RuleBase:
    first, declared = rulebase.levels[0], {a.name for a in rulebase.attributes}
    new = (Attribute(name, recipe=r) for name, r in candidates.items() if name not in declared)
    levels = (replace(first, attributes=(*first.attributes, *new)), *rulebase.levels[1:])
    widening = np.sqrt(
        np.maximum(
            1, _SUFFICIENT_BLOCKS / np.maximum(1, config.label_statistics.count_labelled_blocks(16))
        )
    )
    envelopes = (
        NoveltyBounds(
            rulebase.class_names[k],
            tuple(
                Selector(
                    name, Op.EQ, (Span(round_significant(low, 3), round_significant(high, 3)),)
                )
                for name, (low, high) in class_ranges.items()
            ),
            round_significant(tolerance * widening[k], 2),
        )
        for k, class_ranges in ranges.items()
    )
    return replace(
        rulebase, levels=levels, unknown=UnknownTests(envelopes=tuple(envelopes), steps=(step,))
    )
