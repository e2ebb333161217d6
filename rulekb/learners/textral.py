"""TEXTRAL (Bala and Michalski, 1991): AQ on texture energies, and then on its own labels."""

from dataclasses import replace

import numpy as np

from rulekb.learners.aq.learner import learn_covers
from rulekb.learners.binning import round_significant
from rulekb.learners.locked import extract_locked_rules
from rulekb.learners.options import TextralOptions
from rulekb.learners.sampling import sample_level
from rulekb.model import Attribute, AttributeType, Level, Match, Recipe, RuleBase
from rulekb.model.pixels import Array, ImageSet
from rulekb.model.rulebase import filter_tested_attributes
from rulekb.model.training import Examples, ProgressCallback, TrainingResult, ignore_progress

DEFAULT_TEXTRAL_OPTIONS = TextralOptions()

_EVENTS_PER_CLASS = 100  # Drawn anew on each level.
_PIXELS_PER_CLASS = 10_000  # The size of the sample that represents a class's training area.
_MAJORITY_STEP = Recipe.from_call("majority", window=5)
_ENERGY_LEVELS = 55
_LAWS_MASKS = {
    "spots": "R5R5",
    "horizontal_edges": "E5L5",
    "vertical_edges": "L5E5",
    "horizontal_vees": "E5S5",
    "vertical_vees": "S5E5",
    "vertical_lines": "L5S5",
    "horizontal_lines": "S5L5",
}
_NEIGHBOUR_OFFSETS = {
    "north_west": (-2, -2),
    "north": (0, -2),
    "north_east": (2, -2),
    "east": (2, 0),
    "south_east": (2, 2),
    "south": (0, 2),
    "south_west": (-2, 2),
    "west": (-2, 0),
}


def learn_textral(
    images: ImageSet,
    options: TextralOptions = DEFAULT_TEXTRAL_OPTIONS,
    *,
    max_conditions: int | None = None,
    seed: int = 0,
    keep: RuleBase | None = None,
    progress: ProgressCallback = ignore_progress,
) -> TrainingResult:
    """Learn the paper's rule matrix: levels of covers for the classes that are not yet finished.

    All levels together have at most `max_conditions` conditions. Each locked rule of `keep` stays
    on its level, so learning continues at least to the last level that has one.
    """
    spec = replace(images.spec, grid=1, equalise=True)
    template = RuleBase("TEXTRAL", images.classes, (), Match.FLEXIBLE, spec)
    locked = extract_locked_rules(keep, template, max_conditions, options.levels)
    images = replace(images, classes=locked.template.classes)
    aq_options = replace(options.aq, events=options.aq.events or _EVENTS_PER_CLASS)
    progress("Measuring texture energy", 0)
    draft = locked.append_level(locked.template, build_energy_level(locked.template, images, seed))
    examples = sample_level(draft, 0, images, _PIXELS_PER_CLASS, seed).examples

    finished_classes: list[str] = []
    later_locked_rules, messages = list(locked.rules), []
    for number in range(1, options.levels + 1):
        progress(f"Learning level {number}", number / (options.levels + 1))
        level = draft.levels[-1]
        later_locked_rules = [rule for rule in later_locked_rules if rule not in level.rules]
        other_rules = [r for r in (*draft.rules, *later_locked_rules) if r not in level.rules]
        used_conditions = sum(len(rule.selectors) for rule in other_rules)
        covers, _ = learn_covers(
            _select_level_attributes(examples, level),
            aq_options,
            None if max_conditions is None else max_conditions - used_conditions,
            locked_rules=level.rules,
            finished_classes=finished_classes,
            other_rules=other_rules,
            seed=seed + number,
        )
        # AQ declares a range, which flexible matching needs, for a user's attribute that has none.
        tested = {attribute.name: attribute for attribute in covers.attributes}
        attributes = tuple(tested.get(attribute.name, attribute) for attribute in level.attributes)
        level = replace(level, attributes=attributes, rules=covers.rules, steps=(_MAJORITY_STEP,))
        rulebase = _replace_last_level(draft, level)

        # Sampling the next level's attributes also gives the scores of this level.
        next_level = build_symbolic_level(rulebase)
        extended = locked.append_level(rulebase, next_level)
        examples, scores = sample_level(extended, number, images, _PIXELS_PER_CLASS, seed + number)
        assert scores is not None
        recalls = _compute_recalls(scores.argmax(axis=0), examples)
        newly_finished = [
            name
            for name, recall in recalls.items()
            if recall > options.finish and name not in finished_classes
        ]
        finished_classes += newly_finished
        messages.append(_describe_level(number, recalls, newly_finished))
        unfinished_count = len(recalls) - len(finished_classes)
        is_over_budget = (
            max_conditions is not None
            and rulebase.condition_count + unfinished_count > max_conditions
        )
        if (is_over_budget or not unfinished_count) and not later_locked_rules:
            break
        final = tuple(
            (name, _find_final_threshold(name, scores, examples)) for name in newly_finished
        )
        draft = locked.append_level(
            _replace_last_level(draft, replace(level, final=final)), next_level
        )

    levels = (
        replace(level, attributes=filter_tested_attributes(level.attributes, rulebase.rules))
        for level in rulebase.levels
    )
    return TrainingResult(replace(rulebase, levels=tuple(levels)), messages=tuple(messages))


def _replace_last_level(rulebase: RuleBase, level: Level) -> RuleBase:
    return replace(rulebase, levels=(*rulebase.levels[:-1], level))


def _select_level_attributes(examples: Examples, level: Level) -> Examples:
    """Return unweighted examples with the attributes that `level` declares or tests."""
    tested = filter_tested_attributes(examples.attributes, level.rules)
    attributes = tuple(dict.fromkeys(level.attributes + tested))
    values = examples.values[[examples.attributes.index(attribute) for attribute in attributes]]
    return replace(examples, attributes=attributes, values=values, weights=None)


def _compute_recalls(predicted: Array, examples: Examples) -> dict[str, float]:
    classes, target = examples.classes, examples.target
    correct_counts = np.bincount(target[predicted == target], minlength=len(classes))
    totals = np.bincount(target, minlength=len(classes))
    return dict(zip(classes, (correct_counts / totals.clip(1)).tolist(), strict=True))


def _find_final_threshold(class_name: str, scores: Array, examples: Examples) -> float:
    """Return the score from which a class's label is final, chosen to minimise the wrong pixels."""
    class_index = examples.classes.index(class_name)
    is_predicted = scores.argmax(axis=0) == class_index
    class_scores = scores[class_index, is_predicted].astype(float).round(2)
    thresholds, threshold_indices = np.unique(class_scores, return_inverse=True)
    rewards = np.where(examples.target[is_predicted] == class_index, 1, -1)
    gains = np.bincount(threshold_indices, rewards)
    return float(thresholds[gains[::-1].cumsum()[::-1].argmax()])


def _describe_level(number: int, recalls: dict[str, float], newly_finished: list[str]) -> str:
    worst = min(recalls, key=recalls.__getitem__)
    return (
        f"Level {number} recognises {np.mean(list(recalls.values())):.0%} of a training area on "
        f"average, and {recalls[worst]:.0%} at worst ({worst})."
    ) + (f" Finished: {', '.join(newly_finished)}." if newly_finished else "")


def build_energy_level(template: RuleBase, images: ImageSet, seed: int) -> Level:
    """Declare the energy under each Laws mask, quantised to 55 levels of its range in `images`."""
    energies = {name: Recipe.from_call("laws", mask=mask) for name, mask in _LAWS_MASKS.items()}
    raw_level = Level(tuple(Attribute(name, recipe=energy) for name, energy in energies.items()))
    draft = replace(template, levels=(raw_level,))
    values = sample_level(draft, 0, images, _PIXELS_PER_CLASS, seed).examples.values
    attributes = []
    for (name, energy), column in zip(energies.items(), values, strict=True):
        low, high = round_significant(column.min(), 3), round_significant(column.max(), 3)
        recipe = Recipe.from_call(
            "quantise", energy, low=low, high=high if high > low else 2 * low + 1
        )
        attributes.append(
            Attribute(name, AttributeType.INTEGER, low=0, high=_ENERGY_LEVELS - 1, recipe=recipe)
        )
    return Level(tuple(attributes))


def build_symbolic_level(rulebase: RuleBase) -> Level:
    """Declare the labels that the last level of `rulebase` gives to eight neighbours in 5×5."""
    attributes = (
        Attribute(
            f"{direction}_{len(rulebase.levels)}",
            AttributeType.NOMINAL,
            rulebase.class_names,
            recipe=Recipe.from_call("neighbour", dx=dx, dy=dy),
        )
        for direction, (dx, dy) in _NEIGHBOUR_OFFSETS.items()
    )
    return Level(tuple(attributes))
