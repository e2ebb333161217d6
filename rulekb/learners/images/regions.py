"""Learning the stage over regions, from what the rules for pixels make of the labelled images.

Masks show which regions are real. Strokes show only how large a real one is.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rulekb.engine.images import ImageEngine
from rulekb.engine.scoring import evaluate_selector
from rulekb.features.region_schema import DISSOLVE, build_measurement_attributes
from rulekb.learners.binning import round_significant
from rulekb.learners.boosting.learner import boost_rules
from rulekb.learners.boosting.options import BoostingOptions
from rulekb.learners.images.crops import TrainingCrop
from rulekb.learners.images.levels import TrainingConfig
from rulekb.model import Conclusion, Op, Recipe, RegionStage, Rule, RuleBase, Selector
from rulekb.model.pixels import Array, ArrayPixels, Scale, get_full_window
from rulekb.model.training import Examples
from rulekb.regions.components import Regions
from rulekb.regions.measurements import Measurements
from rulekb.regions.objects import GroundTruth, count_matches, match_objects
from rulekb.regions.postprocessing import RegionPostprocessor
from rulekb.tiles import map_parallel

_MAX_PIXELS = 1_000_000, 3_000_000  # of strokes and of masks, which bounds the time
_CONDITIONS_PER_CLASS, _BUDGET_DIVISOR = (
    20,
    6,
)  # the stage takes at most one in so many of the conditions
_MEASURES = "pixels", "roundness", "solidity", "surroundings"  # no place, light or unit moves them
_NECKS = 0.95, 0.9
_LINE_WINDOW_RATIO = (
    0.5  # of the objects' radius: the window in which a line between two stands out
)
_OPTIONS = BoostingOptions(max_selectors=2, crisp=True, attribute_costs=(0, 0.3, 0.3, 0.3))
_PROPOSAL_CONDITIONS = 4  # conditions a class
_MIN_WRONG_REGIONS = 3  # wrong regions that a rule is learned from
_MIN_F1_GAIN = 0.01  # of a class's F1, for each condition or step
_MAX_ERROR_RATIO = 1.02  # the most by which the stage may multiply the wrong pixels
_SPECK_SIZE_RATIO = 0.5  # of the smallest region that was painted with its class
_MIN_PAINT_RATIO = 0.1  # of the usual paint on a region: with less, a stroke only passed by
_MAX_SPECK_AREA_FRACTION = (
    0.03  # of the class's area, and of the others': specks are many, and cover little
)
_MIN_SPECK_COUNT_FRACTION = (
    0.1  # of its regions: fewer small ones are as likely the real ones' own tail
)
_MAX_SPECK_PIXELS = 1000  # pixels
_OPPOSITES = {Op.LT: Op.GE, Op.GE: Op.LT, Op.GT: Op.LE, Op.LE: Op.GT, Op.EQ: Op.NE, Op.NE: Op.EQ}


class _CropRegions(NamedTuple):
    """A crop's regions, its truth, and where that is held out."""

    regions: Regions
    truth: GroundTruth
    validation_mask: Array
    image: ArrayPixels


def learn_stage(
    config: TrainingConfig, rulebase: RuleBase, validation_set: Sequence[TrainingCrop]
) -> RegionStage | None:
    """A stage for these rules, if one helps. Samples of one class each show no regions."""
    statistics, budget = config.label_statistics, config.get_budget(_CONDITIONS_PER_CLASS)
    if statistics.is_single_class_patches:
        return None
    engine = ImageEngine(rulebase, closed_set=True)
    table = np.array([0, *rulebase.class_numbers], np.uint8)
    size = sum(crop.labels.size for crop in statistics.crops)
    crops = statistics.crops[:: 1 + size // _MAX_PIXELS[statistics.is_dense]]

    def find_regions(crop: TrainingCrop) -> Regions:
        return Regions.from_labels(
            *engine.label_window(crop.image.pixels, get_full_window(crop.image.pixels))[:2]
        )

    def build_crop_regions(crop: TrainingCrop) -> _CropRegions:
        image, validation_crops = (
            ArrayPixels(crop.pixels),
            (h for h in validation_set if h.pixels is crop.pixels),
        )
        truth = GroundTruth(crop.image.labels, crop.image.objects, table, "the image")
        withheld = next(
            (validation_crop.labels > 0 for validation_crop in validation_crops),
            np.zeros(image.shape, bool),
        )
        return _CropRegions(find_regions(crop), truth, withheld.ravel(), image)

    if statistics.is_dense:
        steps, rules = _learn_from_masks(
            rulebase,
            map_parallel(build_crop_regions, crops),
            budget // _BUDGET_DIVISOR,
            config.seed,
        )
    else:
        remaining = budget + config.locked.condition_count - rulebase.condition_count
        max_rules = max(0, remaining if statistics.is_scribbles else budget // _BUDGET_DIVISOR) // 2
        marks = [table[crop.labels] for crop in crops]
        steps, rules = (
            [],
            [*_learn_from_strokes(rulebase, map_parallel(find_regions, crops), marks)][:max_rules],
        )
    return RegionStage(rules=tuple(rules), steps=tuple(steps)) if steps or rules else None


def _learn_from_strokes(
    rulebase: RuleBase, crop_regions: Sequence[Regions], strokes: Sequence[Array]
) -> Iterator[Rule]:
    """Dissolve what is smaller than the regions that were painted, class by class."""

    def count_painted_pixels(regions: Regions, marks: Array) -> Array:
        owners = regions.lookup_numbers(indices := np.flatnonzero(marks))
        right = np.append(0, regions.labels)[owners] == marks.ravel()[indices]
        return np.bincount(owners[right], minlength=regions.count + 1)[1:]

    labels = np.concatenate([entry.labels for entry in crop_regions])
    sizes = np.concatenate([entry.pixels for entry in crop_regions])
    paint = np.concatenate([*map(count_painted_pixels, crop_regions, strokes)])
    speck_limits = []
    for name, number in zip(rulebase.class_names, rulebase.class_numbers, strict=True):
        if len(painted := np.flatnonzero((paint > 0) & (labels == number))):
            min_size = sizes[
                painted[paint[painted] >= _MIN_PAINT_RATIO * np.median(paint[painted])]
            ].min()
            class_sizes = np.sort(sizes[labels == number])
            area = _MAX_SPECK_AREA_FRACTION * min(
                class_sizes.sum(), sizes.sum() - class_sizes.sum()
            )
            max_size = class_sizes[np.searchsorted(class_sizes.cumsum(), area)]
            limit = round_significant(
                min(_SPECK_SIZE_RATIO * min_size, max_size, _MAX_SPECK_PIXELS), 1
            )
            if (count := np.count_nonzero(class_sizes < limit)) >= max(
                _MIN_WRONG_REGIONS, _MIN_SPECK_COUNT_FRACTION * len(class_sizes)
            ):
                speck_limits.append((count, name, limit))
    for _, name, limit in sorted(speck_limits, reverse=True):
        yield _build_rule(name, [Selector("pixels", Op.LT, (limit,))], DISSOLVE)


def _learn_from_masks(
    rulebase: RuleBase, crop_regions: Sequence[_CropRegions], budget: int, seed: int
) -> tuple[list[Recipe], list[Rule]]:
    """The steps and then the rules that find more of the objects, in all and where held out."""
    best, steps, rules = _StageScore.from_crops(crop_regions), list[Recipe](), list[Rule]()

    def evaluate_stage(
        stage: RegionStage, start: Sequence[_CropRegions]
    ) -> tuple[_StageScore, list[_CropRegions]]:
        staged = replace(rulebase, regions=stage)
        after = map_parallel(
            lambda p: p._replace(
                regions=RegionPostprocessor(staged, p.regions, p.image, Scale(), 1).regions
            ),
            start,
        )
        return _StageScore.from_crops(after), after

    numbered = {
        int(n)
        for entry in crop_regions
        for n in entry.truth.regions.labels[entry.truth.is_numbered]
    }
    for name, number in zip(rulebase.class_names, rulebase.class_numbers, strict=True):
        fill = Recipe("fill", options=(("class", name),))
        for choices in (
            ([fill], _propose_splits(fill, number, crop_regions)) if number in numbered else ()
        ):
            trials = [
                (*evaluate_stage(RegionStage(steps=(step,)), crop_regions), step)
                for step in choices
            ]
            score, after, step = max(trials, key=lambda trial: trial[0].f1[0])
            if score.is_better_than(best, 1):
                best, crop_regions, steps = score, after, [*steps, step]
    gains = {}
    for rule in _propose_rules(rulebase, crop_regions, seed):
        score, size = (
            evaluate_stage(RegionStage(rules=(rule,)), crop_regions)[0],
            len(rule.leaf_selectors),
        )
        if score.is_better_than(best, size):
            gains[rule] = (score.f1[0] - best.f1[0]) / size
    for rule in sorted(gains, key=gains.__getitem__, reverse=True):
        if (size := len(rule.leaf_selectors)) <= budget:
            longer = [*rules, _make_name_unique(rule, rules)]
            if (
                score := evaluate_stage(RegionStage(rules=(*longer,)), crop_regions)[0]
            ).is_better_than(best, size):
                best, rules, budget = score, longer, budget - size
    return steps, rules


def _propose_splits(
    fill: Recipe, number: int, crop_regions: Sequence[_CropRegions]
) -> list[Recipe]:
    """By shape alone, or also along lines that are shaded as the objects' surroundings are."""
    sizes, contrast = [], 0.0
    for _, truth, _, image in crop_regions:
        is_object = truth.is_numbered & (truth.regions.labels == number)
        shades = np.nan_to_num(image.array).mean(0)
        sizes += truth.regions.pixels[is_object].tolist()
        contrast += (shades - shades.mean())[
            truth.regions.render_values(np.append(False, is_object), get_full_window(image))
        ].sum()
    window = float(np.clip(round(_LINE_WINDOW_RATIO * np.sqrt(np.median(sizes) / np.pi)), 2, 32))
    lines = ("dark" if contrast > 0 else "bright", window)
    return [
        Recipe("split", options=(*fill.options, ("neck", neck), *line_options))
        for line_options in ((), (lines,))
        for neck in _NECKS
    ]


class _StageScore(NamedTuple):
    """The sum of the classes' F1 less their miscount, in all and where held out; wrong pixels."""

    f1: tuple[float, float]
    errors: float

    @classmethod
    def from_crops(cls, crop_regions: Sequence[_CropRegions]) -> "_StageScore":
        counts, errors = np.zeros((2, 3, 256)), 0.0
        for regions, truth, validation_mask, _ in crop_regions:
            matched, true = match_objects(regions, truth), truth.regions
            for totals, sides in zip(
                counts, (np.broadcast_to(True, validation_mask.shape), validation_mask), strict=True
            ):
                totals += count_matches(
                    regions, matched, truth, sides[regions.first_pixels], sides[true.first_pixels]
                )
            errors += true.pixels[true.labels > 0].sum() - matched.correct_pixels.sum()
        hits, predicted, actual = counts.swapaxes(0, 1)
        f1 = ((2 * hits - abs(predicted - actual)) / np.maximum(predicted + actual, 1)).sum(axis=1)
        return cls((f1[0], f1[1]), errors)

    def is_better_than(self, other: "_StageScore", cost: int) -> bool:
        gains = np.subtract(self.f1, other.f1)
        helps = gains[0] > _MIN_F1_GAIN * cost and gains[1] > 0
        return bool(helps and self.errors <= _MAX_ERROR_RATIO * other.errors)


def _propose_rules(
    rulebase: RuleBase, crop_regions: Sequence[_CropRegions], seed: int
) -> Iterator[Rule]:
    """What the learner for tables says of each class's regions: which are something else."""
    names, numbers = rulebase.class_names, rulebase.class_numbers
    attributes = tuple(a for a in build_measurement_attributes(names, ()) if a.name in _MEASURES)
    matched = [match_objects(entry.regions, entry.truth) for entry in crop_regions]
    judged, partners, right = map(np.concatenate, zip(*matched, strict=True))
    labels = np.concatenate([entry.regions.labels for entry in crop_regions])
    is_training = judged & ~np.concatenate(
        [entry.validation_mask[entry.regions.first_pixels] for entry in crop_regions]
    )
    measured = (
        Measurements(entry.regions, rulebase, entry.image, Scale(), 1) for entry in crop_regions
    )
    values = np.hstack(map_parallel(lambda selection: selection.build_table(attributes), measured))
    class_indices = np.full(256, len(names))
    class_indices[list(numbers)] = range(len(names))
    # A large region that is mostly right, and yet no object, holds several: no rule mends that.
    merged = (partners == 0) & (2 * right > values[0]) & (values[0] >= np.median(values[0]))
    for class_index, (name, number) in enumerate(zip(names, numbers, strict=True)):
        selection = is_training & (labels == number) & ~merged
        target = class_indices[partners[selection]]
        if (
            np.count_nonzero(target != class_index) < _MIN_WRONG_REGIONS
            or class_index not in target
        ):
            continue
        examples = Examples(attributes, values[:, selection], (*names, DISSOLVE), target)
        claims: set[tuple[Selector, ...]] = set()
        for rule in boost_rules(examples, _PROPOSAL_CONDITIONS, seed=seed, options=_OPTIONS).rules:
            opposites = ((replace(s, op=_OPPOSITES[s.op]),) for s in rule.leaf_selectors)
            claims |= {*opposites} if rule.class_name == name else {rule.leaf_selectors}
        for selectors in sorted(claims, key=repr):
            yield from _build_bounded_rule(name, selectors, examples)


def _build_bounded_rule(
    name: str, selectors: Sequence[Selector], examples: Examples
) -> Iterator[Rule]:
    """The rule for what these selectors mostly find. It dissolves nothing far larger than that."""
    rows = {attribute.name: row for row, attribute in enumerate(examples.attributes)}
    fires = np.ones(len(examples.target), bool)
    for s in selectors:
        fires &= evaluate_selector(
            s, examples.attributes[rows[s.attribute]], examples.values[rows[s.attribute]]
        )
    counts = np.bincount(examples.target[fires], minlength=len(examples.classes))
    if (
        predicted := examples.classes[counts.argmax()]
    ) == name or counts.max() < _MIN_WRONG_REGIONS:
        return
    if predicted == DISSOLVE:
        largest = examples.values[0, fires & (examples.target == counts.argmax())].max()
        below = [s for s in selectors if s.attribute == "pixels" and s.op in (Op.LT, Op.LE)]
        bounds = [*below, Selector("pixels", Op.LT, (round_significant(3 * largest, 1),))]
        selectors = [min(bounds, key=lambda s: s.values), *(s for s in selectors if s not in below)]
    yield _build_rule(name, selectors, predicted)


def _build_rule(name: str, selectors: Sequence[Selector], predicted: str) -> Rule:
    title = f"{name} speck" if predicted == DISSOLVE else f"{name} to {predicted}"
    tests = Selector("class", Op.EQ, (name,)), *selectors
    return Rule("_".join(title.split()), tests, (Conclusion(predicted),), regional=True)


def _make_name_unique(rule: Rule, others: Sequence[Rule]) -> Rule:
    conflict_count = sum(other.name.startswith(rule.name) for other in others)
    return replace(rule, name=f"{rule.name}_{conflict_count + 1}") if conflict_count else rule
