"""Derived attributes presented to a learner as ordinary columns of the table."""

from dataclasses import replace

import numpy as np

from rulekb.learners.examples import find_name_index
from rulekb.model import Attribute, Origin, RuleBase
from rulekb.model.dependencies import resolve_dependencies
from rulekb.model.training import Examples


def declare_as_inputs(rulebase: RuleBase) -> RuleBase:
    """Return `rulebase` with each derived attribute declared as an input."""
    levels = (
        replace(level, attributes=tuple(map(_convert_to_input, level.attributes)))
        for level in rulebase.levels
    )
    return replace(rulebase, levels=tuple(levels))


def add_derived_columns(examples: Examples, rulebase: RuleBase) -> Examples:
    """Compute each derived attribute of `rulebase` whose inputs `examples` has, as a column.

    A column of the table that has the name of a derived attribute is dropped.
    """
    dependencies = {
        attribute.name: resolve_dependencies(rulebase, [attribute.name])
        for attribute in rulebase.attributes
        if attribute.is_derived
    }
    if not dependencies:
        return examples
    from rulekb.engine.derived import compute_columns

    input_indices = [
        index
        for index, attribute in enumerate(examples.attributes)
        if find_name_index(attribute.name, list(dependencies)) is None
    ]
    inputs = [examples.attributes[index] for index in input_indices]
    input_names = {attribute.name for attribute in inputs}
    values = examples.values[input_indices]
    derived = [
        attribute
        for attribute in rulebase.attributes
        if attribute.is_derived
        and all(a.is_derived or a.name in input_names for a in dependencies[attribute.name])
    ]
    if derived:
        columns = compute_columns(rulebase, derived, inputs, values)
        values = np.vstack([values, columns], dtype=values.dtype)
    return replace(
        examples,
        attributes=(*inputs, *map(_convert_to_input, derived)),
        values=values,
        column_dependencies=tuple(
            (attribute.name, source.name)
            for attribute in derived
            for source in dependencies[attribute.name]
            if source != attribute
        ),
    )


def _convert_to_input(attribute: Attribute) -> Attribute:
    return replace(attribute, formula=None, origin=Origin.INPUT, default=None)
