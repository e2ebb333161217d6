"""ITRULE on images: the system of Greenspan, Goodman, Chellappa and Anderson (1994)."""

from dataclasses import replace
from functools import partial

import numpy as np

from rulekb.learners.binning import Binning, round_significant
from rulekb.learners.examples import select_examples
from rulekb.learners.itrule import (
    Variable,
    compute_class_fractions,
    finalise_rules,
    generate_rules,
)
from rulekb.learners.kmeans import compute_kmeans
from rulekb.learners.locked import extract_locked_rules
from rulekb.learners.options import GreenspanOptions
from rulekb.learners.pyramid import build_pyramid_level, sample_windows
from rulekb.learners.rules import round_weight
from rulekb.model import Attribute, Level, Recipe, RuleBase, UnknownTests
from rulekb.model.pixels import ImageSet
from rulekb.model.rulebase import filter_tested_attributes
from rulekb.model.training import Examples, ProgressCallback, TrainingResult, ignore_progress

DEFAULT_GREENSPAN_OPTIONS = GreenspanOptions()

_WINDOWS_PER_CLASS = 1024  # Four of the paper's training patches.
_EDGE_DIGITS = 3
_UNKNOWN_SAMPLES_PER_EXAMPLE = 4
_MAX_UNKNOWN_SAMPLES = 4096


def learn_greenspan(
    images: ImageSet,
    options: GreenspanOptions = DEFAULT_GREENSPAN_OPTIONS,
    *,
    max_conditions: int | None = None,
    seed: int = 0,
    keep: RuleBase | None = None,
    progress: ProgressCallback = ignore_progress,
    include_ratios: bool = False,
) -> TrainingResult:
    """Learn a rule network that labels each 8×8 window and reports unknown textures.

    The rules test the paper's 15 pyramid attributes and, with `include_ratios`, 14 ratios of them.
    They have at most `max_conditions` conditions, including the locked rules of `keep`.
    """
    spec, level = build_pyramid_level(images.spec, include_ratios)
    # Along a border, a wide average of the evidence is negative for both classes. The test for
    # unknown therefore averages over a small window, and then votes over the full one.
    unknown_steps = (
        *_build_steps("smooth", round(options.smooth / 3, 2)),
        *_build_steps("vote", options.smooth),
    )
    unknown = UnknownTests(no_evidence=True, steps=unknown_steps)
    template = RuleBase("Rule network", images.classes, (), image=spec, unknown=unknown)
    locked = extract_locked_rules(keep, template, max_conditions)
    draft = locked.append_level(locked.template, level)
    progress("Measuring attributes", 0)
    examples = sample_windows(draft, images, _WINDOWS_PER_CLASS, seed)
    classes = examples.classes

    progress("Clustering each attribute", 0.1)
    balanced = _balance_classes(examples)
    variables = [
        _cluster_attribute(balanced, index, options.clusters or len(classes))
        for index in range(len(balanced.attributes))
    ]
    uniform_priors = np.full(len(classes), 1 / len(classes))
    training_set = _append_unknown_samples(balanced, seed)
    selected = generate_rules(
        training_set, variables, uniform_priors, locked.rules, options, progress
    )
    rules = (*locked.rules, *finalise_rules(selected, examples, locked, max_conditions))

    attributes = filter_tested_attributes(draft.attributes, rules)
    log_priors = map(round_weight, np.log(compute_class_fractions(examples)))
    priors = tuple(zip(classes, log_priors, strict=True))
    level = Level(attributes, rules, priors, _build_steps("smooth", options.smooth))
    return TrainingResult(
        replace(draft, levels=(level,)),
        messages=(_describe_used_attributes(attributes, len(draft.attributes)),),
    )


learn_itrule_images = partial(learn_greenspan, include_ratios=True)
"""The ITRULE method on images. It has the same 29 attributes as the AQ method."""


def _build_steps(name: str, window: float) -> tuple[Recipe, ...]:
    return (Recipe.from_call(name, window=window),) if window else ()


def _balance_classes(examples: Examples) -> Examples:
    """Return unweighted examples, repeated until all classes are equally large, as in the paper.

    No rule can give much evidence for a class that has most of the examples, so without this step
    that class would be reported as unknown.
    """
    class_rows = [np.flatnonzero(examples.target == k) for k in np.unique(examples.target)]
    max_size = max(map(len, class_rows))
    rows = np.concatenate([np.resize(rows, max_size) for rows in class_rows])
    return select_examples(replace(examples, weights=None), rows)


def _append_unknown_samples(examples: Examples, seed: int) -> Examples:
    """Append samples of the unknown class, which draw each attribute from a different example.

    A sum of ITRULE weights estimates the log odds of a class against exactly such a mixture.
    """
    count = min(_UNKNOWN_SAMPLES_PER_EXAMPLE * len(examples.target), _MAX_UNKNOWN_SAMPLES)
    rng = np.random.default_rng(seed)
    mixtures = np.array([rng.choice(column, count) for column in examples.values])
    target = np.pad(examples.target, (0, count), constant_values=len(examples.classes))
    return replace(examples, values=np.hstack([examples.values, mixtures]), target=target)


def _cluster_attribute(examples: Examples, index: int, cluster_count: int) -> Variable:
    """Discretise the attribute at `index` by k-means. Clusters meet halfway between their means."""
    means = compute_kmeans(examples.values[index], cluster_count)
    edges = [round_significant(edge, _EDGE_DIGITS) for edge in (means[1:] + means[:-1]) / 2]
    binning = Binning(examples.attributes[index], np.unique(edges), is_integer=False)
    return Variable(index, binning, np.arange(binning.size + 1))


def _describe_used_attributes(attributes: tuple[Attribute, ...], candidate_count: int) -> str:
    if not attributes:
        return "No rule was worth its description length: the classes look alike to these features."
    names = ", ".join(attribute.name for attribute in attributes)
    return f"The rules need {len(attributes)} of the {candidate_count} features: {names}."
