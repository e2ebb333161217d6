"""The coverage of each rule on some data and, if the data has true classes, its precision."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from rulekb.engine.derived import match_chained_rules
from rulekb.engine.matching import match_rules
from rulekb.model import Match, Rule, RuleBase
from rulekb.model.dependencies import find_input_attributes
from rulekb.model.pixels import Array
from rulekb.model.training import ProgressCallback, ignore_progress
from rulekb.prediction.datasets import Batch, open_dataset
from rulekb.prediction.inputs import Data, LabelOptions
from rulekb.tiles import SMALL_TILE_SIZE

_MAX_CHUNK_CELLS = 1 << 24  # Rules times samples.


class RulePerformance(NamedTuple):
    """`precision` is None if the rule concludes no class, or fires on no labelled sample."""

    rule: Rule
    fire_count: int
    coverage: float
    precision: float | None


@dataclass(frozen=True)
class RuleStatistics:
    """The performance of each enabled rule on `sample_count` rows, pixels or grid points."""

    sample_count: int
    unit: str
    rules: tuple[RulePerformance, ...]
    notes: tuple[str, ...]


def compute_rule_statistics(
    rulebase: RuleBase,
    data: Data,
    label_options: LabelOptions,
    progress: ProgressCallback = ignore_progress,
) -> RuleStatistics:
    """Measure each rule on `data`. If it has true classes, only the labelled samples count."""
    # A row's values do not depend on weights, so strict matching lets rules without weights run.
    runnable = rulebase if rulebase.image else replace(rulebase, match=Match.STRICT)
    dataset = open_dataset(
        runnable, data, label_options, closed_set=True, tile=SMALL_TILE_SIZE, postprocess=False
    )
    rules, class_names = rulebase.enabled_rules, rulebase.class_names
    attributes = find_input_attributes(rulebase, rules)
    rule_classes = np.array(  # Encoded like `Batch.truth`.
        [class_names.index(rule.class_name) + 1 if rule.conclusions else 0 for rule in rules],
        np.uint8,
    )
    is_chained = any(attribute.is_derived for attribute in rulebase.attributes)
    compute_firing = partial(match_chained_rules, rulebase) if is_chained else match_rules
    chunk_size = max(4096, _MAX_CHUNK_CELLS // max(1, len(rules)))

    def count_batch(batch: Batch) -> tuple[Array, Array]:
        """Count the samples by true class, and each rule's firings and correct firings."""
        values, truth = batch.compute_values(attributes)
        truth = np.zeros(values.shape[1], np.uint8) if truth is None else truth
        rule_counts = np.zeros((2, len(rules)), np.int64)
        for start in range(0, len(truth) if rules else 0, chunk_size):
            fires = compute_firing(rules, attributes, values[:, start : start + chunk_size])
            rule_counts[0] += np.count_nonzero(fires, axis=1)
            fires &= truth[start : start + chunk_size] == rule_classes[:, None]
            rule_counts[1] += np.count_nonzero(fires, axis=1)
        return np.bincount(truth, minlength=256), rule_counts

    class_totals, rule_totals = np.zeros(256, np.int64), np.zeros((2, len(rules)), np.int64)
    for class_counts, rule_counts in dataset.map_batches(count_batch, progress, only_labelled=True):
        class_totals += class_counts
        rule_totals += rule_counts
    if dataset.has_truth:
        dataset.require_truth(class_totals[1 : len(dataset.classes) + 1])
    sample_count = int(class_totals.sum())
    performances = tuple(
        RulePerformance(
            rule,
            fire_count,
            fire_count / max(1, sample_count),
            correct / fire_count if fire_count and dataset.has_truth and rule.conclusions else None,
        )
        for rule, (fire_count, correct) in zip(rules, rule_totals.T.tolist(), strict=True)
    )
    unit = "grid point" if rulebase.image and rulebase.image.grid > 1 else dataset.unit
    advice = [f"For precision, {dataset.advice}."] if dataset.advice else []
    return RuleStatistics(sample_count, unit, performances, (*dataset.notes, *advice))
