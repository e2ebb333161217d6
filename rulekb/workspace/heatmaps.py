"""Heatmaps of the open image: a rule's degree, a class's probability, an attribute, uncertainty."""

from dataclasses import dataclass
from enum import StrEnum

from rulekb.model import Match
from rulekb.model.pixels import Array
from rulekb.workspace.histograms import compute_display_range
from rulekb.workspace.images import ImageLabelling
from rulekb.workspace.rule_edits import find_rule

_SAMPLE_STRIDE = 7


class View(StrEnum):
    """The display modes of an image, in the order of their tabs. The values are the tab labels."""

    LABELS = "labels"
    MISCLASSIFIED = "mistakes"
    RULE = "rule"
    PROBABILITY = "probability"
    ATTRIBUTE = "attribute"
    IMAGE = "image"
    UNCERTAINTY = "unsure"


@dataclass(frozen=True, eq=False)
class Heatmap:
    """`values` has shape (height, width), and its colour scale runs from `low` to `high`.

    `key` contains the arguments of `compute_heatmap` that produced it.
    """

    key: tuple[ImageLabelling, View, str]
    title: str
    values: Array
    low: float = 0
    high: float = 1

    @property
    def view(self) -> View:
        return self.key[1]


def compute_heatmap(labelling: ImageLabelling, view: View, subject: str) -> Heatmap | None:
    """Return the heatmap of the rule, class or attribute called `subject`.

    Returns None if the labelling's rules, which may lag behind an edit, do not contain `subject`.
    """
    rulebase, key = labelling.rulebase, (labelling, view, subject)
    if view is View.RULE and (rule := find_rule(rulebase, subject)):
        return Heatmap(key, subject, labelling.compute_degrees(rule))
    if view is View.PROBABILITY and subject in rulebase.class_names:
        values = labelling.compute_probability(subject)
        if rulebase.match is Match.FLEXIBLE:
            return Heatmap(key, f"score of {subject}", values, *_estimate_range(values))
        quantity = "P" if rulebase.match is Match.EVIDENCE else "score"
        return Heatmap(key, f"{quantity}({subject})", values)
    if view is View.UNCERTAINTY:
        return Heatmap(key, "least sure", labelling.compute_uncertainty())
    if view is View.ATTRIBUTE and subject in rulebase.attributes_by_name:
        values = labelling.compute_attribute(subject)
        return Heatmap(key, subject, values, *_estimate_range(values))
    return None


def _estimate_range(values: Array) -> tuple[float, float]:
    return compute_display_range(values[::_SAMPLE_STRIDE, ::_SAMPLE_STRIDE])
