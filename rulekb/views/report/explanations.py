"""Lay out as many explanations as the limits of a report allow."""

from collections.abc import Iterable

from rulekb import limits
from rulekb.language.analysis import pause_garbage_collection
from rulekb.model import RuleBase
from rulekb.model.explanation import Explanation
from rulekb.model.training import ProgressCallback
from rulekb.views.layout import Layout, build_layout


@pause_garbage_collection()
def build_layouts(
    explanations: Iterable[tuple[int, Explanation]],
    rulebase: RuleBase,
    progress: ProgressCallback,
    budget: float = 1,
) -> dict[int, Layout]:
    """Return the layouts of the first `explanations`, keyed by their row or region number.

    It stops when the explanations, or the rules traced in them, reach the fraction `budget` of
    their limit. Traced rules are counted because they determine the time and the file size.
    """
    layouts, rule_count = {}, 0
    for number, explanation in explanations:
        layouts[number] = build_layout(explanation, rulebase, len(rulebase.rules))
        rule_count += sum(len(level.rules) for level in explanation.levels)
        used = max(
            len(layouts) / limits.MAX_REPORT_EXPLANATIONS, rule_count / limits.MAX_REPORT_RULES
        )
        progress("Explaining", min(1, used / budget))
        if used >= budget:
            break
    return layouts
