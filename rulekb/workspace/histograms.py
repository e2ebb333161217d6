"""The distribution of an attribute's values in each class."""

from dataclasses import dataclass

import numpy as np

from rulekb.model import Attribute, Rule, Selector
from rulekb.model.pixels import Array
from rulekb.workspace.labelling import Labelling
from rulekb.workspace.rule_edits import list_breakpoints

_SAMPLE_SIZE = 200_000


@dataclass(frozen=True)
class ClassHistograms:
    """Histograms with equal bins from `low` to `high`.

    Attributes:
        counts: For each class name, the sample count of each bin, with shape (bins,).
        degrees: The selector's degree at the centre of each bin, with shape (bins,).
        match_fractions: For each class name, the fraction of its samples that match the selector.
    """

    low: float
    high: float
    counts: dict[str, Array]
    degrees: Array
    match_fractions: dict[str, float]

    def get_bin_index(self, value: float) -> int:
        fraction, bin_count = (value - self.low) / (self.high - self.low), len(self.degrees)
        return int(np.clip(fraction * bin_count, 0, bin_count - 1))


def compute_display_range(values: Array) -> tuple[float, float]:
    """Return the 1st and 99th percentiles of the finite `values`, widened if they are equal."""
    finite_values = values[np.isfinite(values)]
    low, high = np.percentile(finite_values, (1, 99)).tolist() if len(finite_values) else (0, 1)
    return (low, high) if low < high else (low - 0.5, high + max(0.5, abs(high) * 1e-6))


def compute_histograms(
    labelling: Labelling, attribute: Attribute, selector: Selector | None, bin_count: int
) -> ClassHistograms:
    """Count a sample of the values of `attribute` by true class, or else by predicted class.

    The range includes the thresholds of `selector`. A categorical attribute gets one bin for each
    category, regardless of `bin_count`.
    """
    from rulekb.engine.matching import compute_rule_degrees, match_rules

    samples = _sample_by_class(labelling, attribute.name)
    if attribute.is_categorical:
        low, high, bin_count = -0.5, len(attribute.values) - 0.5, len(attribute.values)
    else:
        low, high = compute_display_range(np.concatenate([np.empty(0), *samples.values()]))
        breakpoints = list_breakpoints(selector) if selector else []
        low, high = min([low, *breakpoints]), max([high, *breakpoints])
    edges = np.linspace(low, high, bin_count + 1)
    counts = {
        name: np.histogram(values if attribute.is_categorical else values.clip(low, high), edges)[0]
        for name, values in samples.items()
    }
    rules = [Rule("", (selector,) if selector else (), ())]
    degrees = compute_rule_degrees(rules, [attribute], (edges[None, :-1] + edges[1:]) / 2)[0]
    match_fractions = {
        name: float(match_rules(rules, [attribute], values[None]).mean())
        for name, values in samples.items()
    }
    return ClassHistograms(low, high, counts, degrees, match_fractions)


def _sample_by_class(labelling: Labelling, attribute_name: str) -> dict[str, Array]:
    # The stride is odd, so that it does not align with the grid on which features are computed.
    stride = 1 + labelling.labels.size // _SAMPLE_SIZE // 2 * 2
    values = labelling.compute_attribute(attribute_name).ravel()[::stride]
    labels = (labelling.labels if labelling.truth is None else labelling.truth).ravel()[::stride]
    classes = zip(labelling.rulebase.class_names, labelling.rulebase.class_numbers, strict=True)
    return {name: sample for name, number in classes if len(sample := values[labels == number])}
