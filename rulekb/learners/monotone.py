"""Monotone constraints: columns whose larger values only raise, or only lower, a probability."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from rulekb.engine.explanation import softmax
from rulekb.errors import OptionError
from rulekb.language.printer import format_value
from rulekb.learners.examples import find_name_index, get_sample_weights
from rulekb.model import AttributeType
from rulekb.model.pixels import Array
from rulekb.model.training import Examples
from rulekb.names import format_suggestion

# In standard errors. Chance rarely reaches it, even with a free choice of the threshold.
_MIN_CONTRADICTION = 5


def apply_monotone_constraints(
    examples: Examples, raises: Mapping[str, str] | None, lowers: Mapping[str, str] | None
) -> Examples:
    """Record `raises` and `lowers`, which map columns to classes, in the examples' attributes."""
    attributes = list(examples.attributes)
    names = [attribute.name for attribute in attributes]
    for keyword, constraints in (("raises", raises), ("lowers", lowers)):
        for column, label in (constraints or {}).items():
            index = _require_index(column, names, f"`{keyword}` names no column to learn from")
            class_index = _require_index(
                str(label), examples.classes, f"`{keyword}` names no class"
            )
            attribute, class_name = attributes[index], examples.classes[class_index]
            if attribute.kind is AttributeType.NOMINAL:
                raise OptionError(
                    f"`{keyword}` needs an ordered column, but {attribute.name!r} holds "
                    "categories; declare their order with `ordered`"
                )
            classes = tuple(dict.fromkeys([*getattr(attribute, keyword), class_name]))
            attribute = replace(attribute, **{keyword: classes})  # type: ignore[arg-type]
            if class_name in attribute.raises and class_name in attribute.lowers:
                raise OptionError(f"{attribute.name!r} cannot both raise and lower {class_name!r}")
            attributes[index] = attribute
    return replace(examples, attributes=tuple(attributes))


def _require_index(name: str, names: Sequence[str], message: str) -> int:
    if (index := find_name_index(name, names)) is None:
        raise OptionError(f"{message}: {name!r}{format_suggestion(name, names)}")
    return index


def compute_permitted_sides(examples: Examples) -> Array:
    """Return whether a class's selectors may hold on low values, and on high ones.

    The result is (classes, attributes, 2). A class's probability rises with a value if its score
    never falls and no other score rises. A column that is derived from a constrained one could
    violate that, so it is excluded unless it has a constraint itself.
    """
    permitted = np.ones((len(examples.classes), len(examples.attributes), 2), bool)
    constrained = {a.name for a in examples.attributes if a.raises or a.lowers}
    excluded = {name for name, source in examples.column_dependencies if source in constrained}
    excluded -= constrained
    for index, attribute in enumerate(examples.attributes):
        permitted[:, index] = attribute.name not in excluded
        for side, class_names in enumerate((attribute.raises, attribute.lowers)):
            for class_name in class_names:
                is_class = np.array(examples.classes) == class_name
                permitted[is_class, index, side] = permitted[~is_class, index, 1 - side] = False
    return permitted


def describe_contradicted_constraints(examples: Examples, scores: Array) -> Iterator[str]:
    """Yield a message on each constraint that keeps the rules from fitting `examples`.

    `scores` are those of the learned rules, as (classes, samples). A constraint is contradicted
    if a forbidden step at some threshold would explain the residuals significantly.
    """
    for attribute, values in zip(examples.attributes, examples.values, strict=True):
        for keyword, direction in (("raises", 1), ("lowers", -1)):
            for class_name in getattr(attribute, keyword):
                index = examples.classes.index(class_name)
                residuals = direction * ((examples.target == index) - softmax(scores)[index])
                threshold = _find_excess_threshold(values, residuals * get_sample_weights(examples))
                if threshold is not None:
                    bound = format_value(attribute.decode_value(threshold), attribute)
                    yield (
                        f"The data contradicts the constraint that {attribute.name} {keyword} "
                        f"{class_name}: values up to {bound} "
                        f"make {class_name} {'more' if direction > 0 else 'less'} likely than "
                        "larger ones, which no rule may say. If some values are codes and not "
                        "measurements, leave those cells empty."
                    )


def _find_excess_threshold(values: Array, residuals: Array) -> float | None:
    """Return the value up to which `residuals` most exceed their mean, if that is significant."""
    is_known = ~np.isnan(values)
    distinct, ranks, counts = np.unique(values[is_known], return_inverse=True, return_counts=True)
    if len(distinct) < 2:
        return None
    centred = residuals[is_known] - residuals[is_known].mean()
    excess = np.bincount(ranks, centred).cumsum()[:-1]
    # The standard error of a sum over a fraction f of the samples is sqrt(f (1 - f) total).
    fractions = counts.cumsum()[:-1] / counts.sum()
    errors = np.sqrt(fractions * (1 - fractions) * (centred @ centred))
    margins = excess - _MIN_CONTRADICTION * errors
    return float(distinct[margins.argmax()]) if margins.max() > 0 else None
