"""The preparation of examples for a learner: binding to declarations, weighting and sampling."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from rulekb.errors import OptionError, RulekbError
from rulekb.learners.binning import round_significant
from rulekb.model import Attribute, AttributeType, Cost
from rulekb.model.intervals import UNSEEN_CODE
from rulekb.model.pixels import Array
from rulekb.model.training import Examples
from rulekb.names import format_suggestion

ClassWeights = Mapping[str, float] | Literal["balanced"] | None


def find_name_index(name: str, names: Sequence[str]) -> int | None:
    """Return the index of `name` in `names`, ignoring letter case if there is no exact match."""
    if name in names:
        return names.index(name)
    matches = (i for i, candidate in enumerate(names) if candidate.casefold() == name.casefold())
    return next(matches, None)


def merge_names(declared: Sequence[str], observed: Sequence[str]) -> tuple[tuple[str, ...], Array]:
    """Append the new `observed` names to `declared`; also return each observed name's index.

    An observed name matches a declared name in another letter case, unless both are observed.
    """
    declared_set, observed_set = set(declared), set(observed)
    by_casefold = {name.casefold(): name for name in declared if name not in observed_set}
    resolved = [
        name if name in declared_set else by_casefold.get(name.casefold(), name)
        for name in observed
    ]
    indices = {name: i for i, name in enumerate(dict.fromkeys([*declared, *resolved]))}
    return tuple(indices), np.array([indices[name] for name in resolved], np.intp)


def bind_attributes(examples: Examples, declared: Sequence[Attribute]) -> Examples:
    """Replace the examples' attributes by the `declared` ones of the same names, and recode them.

    A nominal attribute gains the values that only the examples have. A column that is absent or of
    another type raises `RulekbError`.
    """
    attributes, values = list(examples.attributes), examples.values
    names = [attribute.name for attribute in attributes]
    for attribute in declared:
        index = find_name_index(attribute.name, names)
        if index is None:
            hint = format_suggestion(attribute.name, names)
            raise RulekbError(f"the rules test the column {attribute.name!r}, not found{hint}")
        observed, attributes[index] = attributes[index], attribute
        if _get_value_type(observed) != _get_value_type(attribute):
            raise RulekbError(
                f"the column {observed.name!r} holds {_get_value_type(observed)}, "
                f"but the rules declare {_get_value_type(attribute)}"
            )
        if observed.values != attribute.values:
            values = values.copy() if values is examples.values else values
            attributes[index], values[index] = _recode_column(values[index], observed, attribute)
    return replace(examples, attributes=tuple(attributes), values=values)


def _get_value_type(attribute: Attribute) -> Literal["categories", "dates", "numbers"]:
    if attribute.is_categorical:
        return "categories"
    return "dates" if attribute.kind is AttributeType.DATE else "numbers"


def _recode_column(
    codes: Array, observed: Attribute, declared: Attribute
) -> tuple[Attribute, Array]:
    names, indices = merge_names(declared.values, observed.values)
    if declared.kind is AttributeType.ORDERED and len(names) > len(declared.values):
        raise RulekbError(
            f"the column {observed.name!r} holds {names[len(declared.values)]!r}, which is not "
            f"in its declared order ({', '.join(declared.values)}); add it to the declaration"
        )
    lookup = np.r_[indices, np.nan, UNSEEN_CODE]
    return replace(declared, values=names), lookup[np.nan_to_num(codes, nan=-2).astype(np.intp)]


def bind_classes(examples: Examples, declared: Sequence[str]) -> Examples:
    """Reorder the examples' classes so that the `declared` ones come first."""
    classes, indices = merge_names(declared, examples.classes)
    return replace(examples, classes=classes, target=indices[examples.target])


def get_sample_weights(examples: Examples) -> Array:
    """Return the weight of each example, which is 1 if the examples are unweighted."""
    return np.ones(len(examples.target)) if examples.weights is None else examples.weights


def apply_class_weights(examples: Examples, class_weights: ClassWeights) -> Examples:
    """Multiply each row's weight by its class's. "balanced" gives every class the same total."""
    if class_weights is None:
        return examples
    factors = _compute_class_factors(examples, class_weights)
    return replace(examples, weights=get_sample_weights(examples) * factors[examples.target])


def apply_class_costs(examples: Examples, class_weights: ClassWeights) -> Examples:
    """Record each class's weight as the cost of missing that class, with a minimum cost of 1.

    Costs change the labels as weights would, but keep the probabilities calibrated (Elkan, 2001).
    """
    if class_weights is None:
        return examples
    factors = _compute_class_factors(examples, class_weights).tolist()
    min_factor = min(filter(None, factors), default=1)
    costs = (
        Cost(class_name, None, round_significant(factor / min_factor, 3))
        for class_name, factor in zip(examples.classes, factors, strict=True)
    )
    return replace(examples, costs=tuple(cost for cost in costs if cost.amount != 1))


def _compute_class_factors(examples: Examples, class_weights: ClassWeights) -> Array:
    classes = examples.classes
    factors = np.ones(len(classes))
    if class_weights == "balanced":
        totals = np.bincount(examples.target, get_sample_weights(examples), len(classes))
        np.divide(totals.sum() / np.count_nonzero(totals), totals, out=factors, where=totals > 0)
    elif isinstance(class_weights, Mapping):
        for name, factor in class_weights.items():
            if (index := find_name_index(name, classes)) is None:
                raise OptionError(
                    f"{name!r} has a weight but is not one of the classes: {', '.join(classes)}"
                )
            if not 0 <= factor < np.inf:
                raise OptionError(f"the weight of {name!r} must be 0 or more, not {factor}")
            factors[index] = factor
    else:
        raise OptionError(
            f"class weights must be 'balanced' or a weight for each class, not {class_weights!r}"
        )
    return factors


def create_rng(seed: int) -> np.random.Generator:
    """Return a generator for `seed` whose stream differs from that of `default_rng(seed)`.

    Otherwise, samples would be correlated with synthetic data that was made with the same seed.
    """
    return np.random.default_rng([seed, 1994, 1991])


def select_examples(examples: Examples, rows: Array) -> Examples:
    """Return the examples at the indices `rows`."""
    return replace(
        examples,
        values=examples.values.take(rows, axis=1),
        target=examples.target[rows],
        weights=None if examples.weights is None else examples.weights[rows],
        groups=None if examples.groups is None else examples.groups[rows],
    )


def subsample_examples(examples: Examples, max_size: int, rng: np.random.Generator) -> Examples:
    """Return up to about `max_size` rows of non-zero weight, reweighted to represent all rows.

    Rows of rare classes and rows of high weight are the most likely to be drawn.
    """
    if examples.weights is not None and not examples.weights.all():
        examples = select_examples(examples, np.flatnonzero(examples.weights))
    if not len(examples.target):
        raise RulekbError("no row has a weight above zero")
    if len(examples.target) <= max_size:
        return examples
    weights = get_sample_weights(examples)
    priorities = weights / np.sqrt(np.bincount(examples.target, weights)[examples.target])
    probabilities = np.minimum(priorities * (max_size / priorities.sum()), 1)
    rows = np.flatnonzero(rng.random(len(probabilities)) < probabilities)
    return replace(select_examples(examples, rows), weights=weights[rows] / probabilities[rows])


def split_stratified_folds(target: Array, shuffled: Array, fold_count: int) -> list[Array]:
    """Return each fold's rows. Each class's rows go to the folds in turn, in `shuffled` order."""
    order = shuffled[np.argsort(target[shuffled], kind="stable")]
    return [np.sort(order[fold::fold_count]) for fold in range(fold_count)]
