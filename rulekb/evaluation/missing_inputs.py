"""The inputs whose absence leaves a label unknown, for one case or for a whole rule base."""

from collections.abc import Iterator

import numpy as np

from rulekb.engine.rows import RowEngine
from rulekb.evaluation.samples import generate_samples
from rulekb.model import Rule, RuleBase
from rulekb.model.pixels import Array

_SAMPLE_COUNT = 4000


def find_needed_inputs(engine: RowEngine, values: Array) -> list[str]:
    """Return missing inputs of the case `values` that together give it a label.

    The missing values are sampled. An input is then left out if every sample that has a label
    still has one without it.
    """
    is_missing = np.isnan(values)
    if not is_missing.any():
        return []
    rules = engine.rulebase.enabled_rules
    samples = generate_samples(engine, rules, _SAMPLE_COUNT).values
    samples[~is_missing] = values[~is_missing, None]
    samples = samples[:, engine.classify(samples).index >= 0]
    needed_names = []
    for row in np.flatnonzero(is_missing).tolist() if samples.size else ():
        if (engine.classify(_remove_values(samples, row)).index < 0).any():
            needed_names.append(engine.attributes[row].name)
        else:
            samples[row] = np.nan
    return needed_names


def find_undeciding_inputs(
    rulebase: RuleBase, rules_by_input: dict[str, list[Rule]]
) -> Iterator[tuple[str, bool]]:
    """Yield the keys of `rules_by_input` whose absence alone may make a known label unknown.

    Each comes with whether a sample shows that. If none does, the samples were not exhaustive.
    """
    engine = RowEngine(rulebase)
    rules = list({rule.name: rule for group in rules_by_input.values() for rule in group}.values())
    samples, is_exhaustive = generate_samples(engine, rules, _SAMPLE_COUNT)
    samples = samples[:, engine.classify(samples).index >= 0]
    for row, attribute in enumerate(engine.attributes):
        if attribute.name in rules_by_input and samples.size:
            has_example = bool((engine.classify(_remove_values(samples, row)).index < 0).any())
            if has_example or not is_exhaustive:
                yield attribute.name, has_example


def _remove_values(samples: Array, row: int) -> Array:
    samples = samples.copy()
    samples[row] = np.nan
    return samples
