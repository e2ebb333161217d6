"""Disabled rules as vetoes, which no learner may learn again.

A candidate repeats a veto if it supports the same class, tests all of the veto's attributes, and
its selectors on those attributes hold on nearly the same samples. Neither a slightly different
threshold nor an additional selector therefore evades the veto, while a rule on other attributes is
never affected. Between two classes, a weighted rule is equivalent to its complement for the other
class, so the complement is vetoed too.
"""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from rulekb.learners.statistics import compute_firing_masks
from rulekb.model import Rule
from rulekb.model.pixels import Array
from rulekb.model.training import Examples

_MIN_OVERLAP = 0.8  # The intersection over union of the samples on which two rules fire.


class Veto(NamedTuple):
    """A class, the indices of the tested attributes, and the mask of the covered samples."""

    class_index: int
    attribute_indices: frozenset[int]
    fires: Array


def build_vetoes(rules: Sequence[Rule], examples: Examples, weighted: bool = True) -> list[Veto]:
    """Return the vetoes of the disabled `rules` whose attributes `examples` has.

    `weighted` is False if the candidates are covers.
    """
    indices = {attribute.name: index for index, attribute in enumerate(examples.attributes)}
    vetoes = []
    for rule in rules:
        names = {selector.attribute for selector in rule.leaf_selectors}
        if rule.disabled and names and names <= indices.keys():
            tested = frozenset(indices[name] for name in names)
            fires = compute_firing_masks([rule], examples)[0]
            classes = [k for k, name in enumerate(examples.classes) if _supports_class(rule, name)]
            vetoes += [Veto(class_index, tested, fires) for class_index in classes]
            if weighted and len(examples.classes) == 2:
                vetoes += [Veto(1 - class_index, tested, ~fires) for class_index in classes]
    return vetoes


def is_vetoed(
    vetoes: Sequence[Veto],
    class_index: int,
    attribute_indices: Collection[int],
    match_selectors: Callable[[frozenset[int]], Array],
) -> bool:
    """Return whether a candidate for a class that tests `attribute_indices` repeats a veto.

    `match_selectors` returns where the candidate's selectors on the given attributes all hold.
    """
    for veto in vetoes:
        if veto.class_index == class_index and veto.attribute_indices.issubset(attribute_indices):
            holds = match_selectors(veto.attribute_indices)
            if np.sum(veto.fires & holds) >= _MIN_OVERLAP * np.sum(veto.fires | holds):
                return True
    return False


def _supports_class(rule: Rule, class_name: str) -> bool:
    """Return whether `rule` supports `class_name`, or only has weights against other classes."""
    if rule.supported_classes:
        return class_name in rule.supported_classes
    return not rule.get_weight(class_name)
