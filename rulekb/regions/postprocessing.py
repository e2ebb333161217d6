"""Applies the region steps and region rules to one page, and explains what they changed."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from rulekb.engine.derived import match_chained_rules
from rulekb.engine.explanation import find_runner_up
from rulekb.engine.labels import WindowLabels
from rulekb.features.region_schema import REGION_STEPS, build_region_rulebase
from rulekb.model import Condition, Op, Recipe, Rule, RuleBase, Selector
from rulekb.model.dependencies import find_input_attributes
from rulekb.model.explanation import Contribution, Explanation, RegionTrace
from rulekb.model.pixels import Array, Pixels, Scale, Window
from rulekb.regions import protection, reshaping
from rulekb.regions.components import NODATA_CODE, UNLABELLED_CODE, Regions
from rulekb.regions.measurements import Measurements

if TYPE_CHECKING:
    from rulekb.engine.rows import RowEngine

_SIZE_MEASUREMENTS = "pixels", "area", "diameter"


class RegionPostprocessor:
    """Applies the region stage of `rulebase`, if it has one, to the `regions` of `image`.

    The steps produce the candidates, which the rules then relabel or dissolve. The attribute
    `regions` is the result, cropped to the pixels in any region of `crop`, if that is given.
    `dissolved_counts` counts the dissolved candidates by class number.

    `compute_always_labels` returns the class numbers that `always` rules give a window. No step or
    rule of the stage changes the class of those pixels.
    """

    def __init__(
        self,
        rulebase: RuleBase,
        regions: Regions,
        image: Pixels,
        scale: Scale,
        threads: int | None = None,
        crop: Regions | None = None,
        compute_always_labels: Callable[[Window], Array] | None = None,
    ) -> None:
        self._rulebase, self._image, self._threads = rulebase, image, threads
        protected = None
        if rulebase.regions and compute_always_labels and any(r.always for r in rulebase.rules):
            protected = protection.find_protected_pixels(regions, compute_always_labels, threads)
        for step in rulebase.regions.steps if rulebase.regions else ():
            regions = protection.restore_labels(
                self._apply_step(regions, step, scale.zoom), protected
            )
        self._candidates = regions
        self._measurements = Measurements(regions, rulebase, image, scale, threads)
        self._display_measurements = self._measurements
        self._firing_masks: dict[Rule, Array] = {}

        class_numbers = np.array(rulebase.class_numbers, regions.codes.dtype)
        verdicts = np.full(regions.count, -1)
        if rulebase.regions and rulebase.regions.rules:
            verdicts = _compile_engine(rulebase).classify(self._rule_inputs).index
            verdicts[
                (regions.labels == 0) | protection.find_covered_regions(regions, protected)
            ] = -1
        is_relabelled = (verdicts >= 0) & (verdicts < len(class_numbers))
        codes = regions.codes.copy()
        codes[is_relabelled] += (
            class_numbers[verdicts[is_relabelled]] - regions.labels[is_relabelled]
        )
        self._should_dissolve = verdicts == len(class_numbers)
        self._codes, is_dissolved = reshaping.dissolve_regions(
            regions, codes, self._should_dissolve
        )
        self._is_dissolved, self._is_decided = is_dissolved, is_relabelled | is_dissolved

        recoded = reshaping.recode_regions(regions, self._codes)
        self.regions = protection.restore_labels(recoded, protected)
        if crop:
            starts = np.union1d(self.regions.run_starts, crop.run_starts)
            codes = np.insert(self.regions.codes, 0, NODATA_CODE)[
                self.regions.lookup_numbers(starts)
            ]
            is_inside = crop.lookup_numbers(starts) > 0
            self.regions = Regions(regions.shape, starts, np.where(is_inside, codes, NODATA_CODE))
            starts = np.union1d(regions.run_starts, crop.run_starts)
            numbers = regions.lookup_numbers(starts[crop.lookup_numbers(starts) > 0])
            is_dissolved = is_dissolved & regions.build_region_mask(numbers)
        self.dissolved_counts = np.bincount(regions.labels[is_dissolved], minlength=256)
        self._labels_by_number = np.append(np.uint8(0), self.regions.labels)

    def _apply_step(self, regions: Regions, step: Recipe, zoom: float) -> Regions:
        options = REGION_STEPS[step.name].resolve_options(step)
        label = self._rulebase.class_numbers[
            self._rulebase.class_names.index(str(options["class"]))
        ]
        if step.name == "fill":
            return reshaping.fill_holes(regions, label, float(options["pixels"]) / zoom)
        line_radius = (float(options["dark"]) or -float(options["bright"])) / zoom**0.5
        return reshaping.split_by_watershed(
            regions, label, float(options["neck"]), line_radius, self._image, self._threads
        )

    @cached_property
    def _rule_inputs(self) -> Array:
        return self._measurements.build_table(_compile_engine(self._rulebase).attributes)

    def _match_rules(self, rules: Sequence[Rule]) -> Array:
        """Return bool (rules, candidates): where each of the region `rules` fires."""
        table_rulebase = build_region_rulebase(self._rulebase)
        inputs = find_input_attributes(table_rulebase, rules)
        values = self._measurements.build_table(inputs)
        return match_chained_rules(table_rulebase, rules, inputs, values)

    def render_firing(self, rule: Rule, window: Window) -> Array:
        """Return where in `window` the region `rule` fires and no earlier rule has decided."""
        if rule not in self._firing_masks:
            all_rules = self._rulebase.all_rules
            earlier = all_rules[: all_rules.index(rule)]
            deciding = [r for r in earlier if r.regional and r.affects_scores and not r.disabled]
            firing = self._match_rules([*deciding, rule])
            mask = firing[-1] & ~firing[:-1].any(axis=0) & (self._candidates.labels > 0)
            self._firing_masks[rule] = np.append(False, mask)
        return self._candidates.render_values(self._firing_masks[rule], window)

    def is_label_final(self, x: int, y: int) -> bool:
        """Return whether no unlabelled pixel can change the label at a pixel, or its reason."""
        candidates, labels = self._candidates, self._codes.astype(np.uint8)
        is_unlabelled = candidates.codes == UNLABELLED_CODE
        is_truncated = candidates.find_neighbours(is_unlabelled)
        is_uncertain = is_unlabelled | (self._could_fire(is_truncated) & (candidates.labels > 0))
        numbers, neighbour_numbers, border_lengths = candidates.find_contacts(self._should_dissolve)
        pending, visited = {candidates.get_number_at(x, y)} - {0}, set[int]()
        while pending:
            visited.add(number := pending.pop())
            contacts = slice(*np.searchsorted(numbers, [number, number + 1]))
            neighbours, lengths = neighbour_numbers[contacts] - 1, border_lengths[contacts]
            if is_uncertain[number - 1] or is_uncertain[neighbours].any():
                return False
            dissolves = self._should_dissolve[neighbours]
            can_absorb = ~dissolves & (candidates.labels[neighbours] > 0)
            if not can_absorb.any():
                pending |= {*(neighbours[dissolves] + 1).tolist()} - visited
                continue
            # Truncated neighbours may be parts of one region, of any size, which would win a tie.
            competes = (
                can_absorb & is_truncated[neighbours] & (labels[neighbours] != labels[number - 1])
            )
            if lengths[competes].sum() >= lengths[can_absorb].max():
                return False
        return True

    def _could_fire(self, is_truncated: Array) -> Array:
        """Return the candidates on which a rule could fire once truncated ones are complete."""
        table_rulebase = build_region_rulebase(self._rulebase)
        rules = [rule for rule in table_rulebase.enabled_rules if rule.conclusions]
        if any(a.name == "nearest" for a in find_input_attributes(table_rulebase, rules)):
            is_truncated = np.ones_like(is_truncated)
        relaxed = [replace(r, selectors=(*filter(_is_failure_final, r.selectors),)) for r in rules]
        return np.asarray(is_truncated & self._match_rules(relaxed).any(axis=0))

    def label_window(
        self, window: Window, pixel_labels: WindowLabels | None = None
    ) -> WindowLabels:
        """Return the final labels in `window`, with the probabilities of `pixel_labels`.

        Those are modified in place: where a label changed, the old and new class swap theirs.
        """
        labels = self.regions.render_values(self._labels_by_number, window)
        if pixel_labels is not None and (probabilities := pixel_labels.probabilities) is not None:
            class_indices = np.zeros(256, np.intp)
            class_indices[list(self._rulebase.class_numbers)] = range(len(probabilities))
            ys, xs = np.nonzero(labels != pixel_labels.labels)
            old, new = ((class_indices[a[ys, xs]], ys, xs) for a in (pixel_labels.labels, labels))
            winning = np.where(pixel_labels.labels[ys, xs] > 0, probabilities[old], 1)
            probabilities[old], probabilities[new] = probabilities[new], winning
        nodata_mask = None if labels.all() else self.regions.render_mask(0, window)
        nodata_mask = nodata_mask if nodata_mask is not None and nodata_mask.any() else None
        return WindowLabels(labels, nodata_mask, pixel_labels and pixel_labels.probabilities)

    def extend_explanation(
        self, explanation: Explanation, xs: Array, ys: Array, display_scale: Scale
    ) -> Explanation:
        """Add the region stage to the `explanation` of the pixels `xs, ys` of one region.

        Measurements are reported in the unit of `display_scale`.
        """
        rulebase, flat_indices = self._rulebase, ys * self.regions.shape[1] + xs
        label = self._labels_by_number[self.regions.lookup_numbers(flat_indices[0])]
        if not (rulebase.regions and label):
            return explanation
        class_name = rulebase.class_names[rulebase.class_numbers.index(label)]
        if explanation.override and class_name == explanation.label:
            return explanation
        numbers = self._candidates.lookup_numbers(flat_indices)
        surviving = numbers[~self._is_dissolved[numbers - 1]]
        index = np.bincount(surviving if len(surviving) else numbers).argmax() - 1
        trace = RegionTrace(explanation)
        if self._is_decided[index]:
            engine, measurements = _compile_engine(rulebase), self._measure_at_scale(display_scale)
            values = {a.name: float(measurements[a.name][index]) for a in engine.attributes}
            decision = engine.explain(self._rule_inputs[:, index])
            trace = RegionTrace(explanation, decision, values, display_scale.unit)
        elif class_name == explanation.label:
            return explanation
        return replace(_swap_with_best(explanation, class_name), region=trace)

    def _measure_at_scale(self, scale: Scale) -> Measurements:
        if scale.unit == self._measurements.scale.unit and self._measurements.scale.zoom == 1:
            return self._measurements
        if self._display_measurements.scale is not scale:
            self._display_measurements = Measurements(
                self._candidates, self._rulebase, self._image, scale, self._threads
            )
        return self._display_measurements


def _is_failure_final(condition: Condition) -> bool:
    """Return whether `condition` must fail on a region if it fails on a part of it."""
    return isinstance(condition, Selector) and (
        condition.attribute == "class"
        or (condition.attribute in _SIZE_MEASUREMENTS and condition.op in (Op.LT, Op.LE))
    )


@lru_cache(maxsize=8)
def _compile_engine(rulebase: RuleBase) -> "RowEngine":
    from rulekb.engine.rows import RowEngine

    return RowEngine(build_region_rulebase(rulebase))


def _swap_with_best(explanation: Explanation, class_name: str) -> Explanation:
    """Make `class_name` the label, with terms that swap its score with that of the best class."""
    best, probabilities = explanation.best, explanation.probabilities
    margin = explanation.scores[best] - explanation.scores[class_name]
    terms = [
        Contribution("regions", name, amount, len(explanation.levels), "spatial")
        for name, amount in ((class_name, margin), (best, -margin))
        if amount
    ]

    def swap_values(by_class: dict[str, float]) -> dict[str, float]:
        return by_class | {class_name: by_class[best], best: by_class[class_name]}

    scores = swap_values(explanation.scores)
    probabilities = probabilities and swap_values(probabilities)
    return replace(
        explanation,
        label=class_name,
        best=class_name,
        runner_up=find_runner_up(class_name, scores, probabilities),
        scores=scores,
        probabilities=probabilities,
        contributions=(*explanation.contributions, *terms),
        unknown=None,
        tie=(),
    )
