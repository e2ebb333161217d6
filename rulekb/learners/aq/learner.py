"""The AQ learners, which produce one level of covers from a table or from pyramid attributes."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from rulekb.learners.aq.cover import generate_trimmed_cover
from rulekb.learners.aq.events import Events, SelectorMasks, encode_events
from rulekb.learners.aq.star import EventSpace, pack_bits
from rulekb.learners.aq.truncation import Cover, reduce_to_budget
from rulekb.learners.examples import get_sample_weights, select_examples
from rulekb.learners.locked import extract_locked_rules, extract_table_rules
from rulekb.learners.options import AQOptions
from rulekb.learners.pyramid import build_pyramid_level, sample_windows
from rulekb.learners.rules import name_rules
from rulekb.learners.statistics import compute_firing_masks
from rulekb.learners.threads import limit_blas_threads
from rulekb.learners.vetoes import Veto, build_vetoes, is_vetoed
from rulekb.model import Conclusion, Level, Match, Recipe, Rule, RuleBase
from rulekb.model.pixels import Array, ImageSet
from rulekb.model.rulebase import filter_tested_attributes
from rulekb.model.training import Examples, ProgressCallback, TrainingResult, ignore_progress

DEFAULT_AQ_OPTIONS = AQOptions()

# The limits on the examples if the option `events` is not set. On noisy data, the number of rules
# grows in proportion to the number of examples.
_MAX_TABLE_EXAMPLES = 40_000
_WINDOWS_PER_CLASS = 500

_MAJORITY_STEP = Recipe.from_call("majority", window=24)  # 3×3 windows of 8×8 pixels.
_AMBIGUITY_DESCRIPTIONS = {
    "majority": "count for the commoner class",
    "positive": "count for each of their classes",
    "negative": "count against each of their classes",
    "ignore": "were left out",
}


def learn_aq(
    examples: Examples,
    options: AQOptions = DEFAULT_AQ_OPTIONS,
    *,
    max_conditions: int | None = None,
    seed: int = 0,
    keep: RuleBase | None = None,
    progress: ProgressCallback = ignore_progress,
) -> TrainingResult:
    """Learn a table's covers for flexible matching, in addition to the locked rules of `keep`."""
    locked = extract_table_rules("AQ covers", examples, keep, max_conditions, Match.FLEXIBLE)
    examples = locked.bind_examples(examples)
    level, messages = learn_covers(
        examples, options, max_conditions, locked_rules=locked.rules, seed=seed, progress=progress
    )
    return TrainingResult(replace(locked.template, levels=(level,)), messages=messages)


def learn_aq_images(
    images: ImageSet,
    options: AQOptions = DEFAULT_AQ_OPTIONS,
    *,
    max_conditions: int | None = None,
    seed: int = 0,
    keep: RuleBase | None = None,
    progress: ProgressCallback = ignore_progress,
) -> TrainingResult:
    """Learn covers of 8×8 windows for flexible matching, followed by a vote of the neighbours."""
    spec, level = build_pyramid_level(images.spec, include_ratios=True)
    template = RuleBase("AQ covers", images.classes, (), Match.FLEXIBLE, spec)
    locked = extract_locked_rules(keep, template, max_conditions)
    draft = locked.append_level(locked.template, level)
    progress("Measuring attributes", 0)
    examples = sample_windows(draft, images, options.events or _WINDOWS_PER_CLASS, seed)
    examples = replace(examples, weights=None)
    level, messages = learn_covers(
        examples, options, max_conditions, locked_rules=locked.rules, seed=seed, progress=progress
    )
    level = replace(level, steps=(_MAJORITY_STEP,))
    return TrainingResult(replace(draft, levels=(level,)), messages=messages)


@limit_blas_threads()
def learn_covers(
    examples: Examples,
    options: AQOptions,
    max_conditions: int | None = None,
    *,
    locked_rules: Sequence[Rule] = (),
    finished_classes: Collection[str] = (),
    other_rules: Sequence[Rule] = (),
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
) -> tuple[Level, tuple[str, ...]]:
    """Learn a cover, for each class, of the examples that its `locked_rules` do not cover.

    `finished_classes` get no cover and only supply negatives. `max_conditions` includes the locked
    rules. New rules avoid the names of `other_rules`, which are on other levels, and repeat no
    disabled rule.

    Returns a level, with the locked rules first and the tested attributes, and messages.
    """
    examples = select_examples(examples, np.flatnonzero(get_sample_weights(examples)))
    rng, total_count = np.random.default_rng(seed), len(examples.target)
    examples = _sample_examples(examples, options.events, rng)
    events, event_indices = encode_events(examples)
    class_fractions = events.weights.sum(axis=1) / events.weights.sum()
    vetoes = build_vetoes([*locked_rules, *other_rules], examples, weighted=False)
    covers, veto_tests = {}, {}
    for index, class_name in enumerate(examples.classes):
        if class_name in finished_classes:
            continue
        class_rules = [r for r in locked_rules if r.class_name == class_name and not r.disabled]
        is_precovered = np.zeros(events.codes.shape[1], bool)
        is_precovered[event_indices[compute_firing_masks(class_rules, examples).any(axis=0)]] = True
        positive, negative = events.split_by_class(index, options.ambiguous)
        codes = np.hstack([events.codes[:, positive], events.codes[:, negative]])
        space = EventSpace(events.domains, codes, int(positive.sum()))
        uncovered = pack_bits(~is_precovered[positive])
        covers[class_name] = cover = Cover(events, index, is_precovered)
        veto_tests[cover] = partial(_is_complex_vetoed, vetoes, index, events, event_indices)
        veto_test = veto_tests[cover] if vetoes else None
        for selectors, fraction in generate_trimmed_cover(
            space, uncovered, options, rng, veto_test
        ):
            if not (veto_test and veto_test(selectors)):
                cover.add_complex(selectors)
            total_fraction = class_fractions[:index].sum() + fraction * class_fractions[index]
            progress(f"Covering {class_name}", total_fraction)
        cover.truncate_members(options)
    if max_conditions is not None:
        locked_count = sum(len(rule.selectors) for rule in locked_rules)
        reduce_to_budget(list(covers.values()), max(0, max_conditions - locked_count))
        for cover in covers.values():  # A class's last complex may have lost selectors.
            if len(cover.members) == 1 and veto_tests[cover](cover.members[0].selectors):
                cover.remove_member(cover.members[0])

    used_names = {rule.name for rule in (*locked_rules, *other_rules)}
    rules = (*locked_rules, *name_rules(_convert_to_rules(covers, events), used_names))
    messages = list(_describe_covers(covers, events, options))
    if (used_count := len(examples.target)) < total_count and options.events is None:
        message = f"AQ learned from {used_count:,} of the {total_count:,} examples; see `events`."
        messages.insert(0, message)
    attributes = filter_tested_attributes((domain.attribute for domain in events.domains), rules)
    return Level(attributes, rules), tuple(messages)


def _is_complex_vetoed(
    vetoes: Sequence[Veto],
    class_index: int,
    events: Events,
    event_indices: Array,
    selectors: SelectorMasks,
) -> bool:
    def match_selectors(attribute_indices: frozenset[int]) -> Array:
        covered = events.find_covered({index: selectors[index] for index in attribute_indices})
        return np.isin(event_indices, covered)

    return is_vetoed(vetoes, class_index, selectors, match_selectors)


def _sample_examples(
    examples: Examples, per_class: int | None, rng: np.random.Generator
) -> Examples:
    if per_class is None:
        if len(examples.target) <= _MAX_TABLE_EXAMPLES:
            return examples
        per_class = _MAX_TABLE_EXAMPLES // len(examples.classes)
    class_rows = (np.flatnonzero(examples.target == k) for k in range(len(examples.classes)))
    sampled_rows = [rng.permutation(rows)[:per_class] for rows in class_rows]
    return select_examples(examples, np.concatenate(sampled_rows))


def _convert_to_rules(covers: dict[str, Cover], events: Events) -> Iterator[Rule]:
    """Yield the unnamed rules of each class's cover, by descending t-weight."""
    for class_name, cover in covers.items():
        for member in sorted(cover.members, key=lambda member: -member.t):
            selectors = (
                events.domains[attribute].build_selector(allowed)
                for attribute, allowed in member.selectors.items()
            )
            rule = Rule("", tuple(selectors), (Conclusion(class_name),))
            u = cover.compute_u_weight(member)
            yield rule.with_statistics(t=round(member.t, 2), u=round(u, 2))


def _describe_covers(covers: dict[str, Cover], events: Events, options: AQOptions) -> Iterator[str]:
    if ambiguous := events.weights[:, events.is_ambiguous].sum():
        yield (
            f"{ambiguous:,.0f} examples have the same values as an example of another class. "
            f"They {_AMBIGUITY_DESCRIPTIONS[options.ambiguous]}; see `ambiguous`."
        )
    if uncovered := sum(cover.uncovered_weight for cover in covers.values()):
        yield f"The covers leave out {uncovered:,.6g} of the {events.weights.sum():,.6g} examples."
    if empty_classes := [name for name, cover in covers.items() if cover.is_empty]:
        yield f"No rule was learned for {', '.join(empty_classes)}."
