"""The distinction between statements that a user wrote and statements that a learner produced.

The rule text has no marker for it. Instead, a learned revision stores an authorship record: a
checksum of each learned statement, under a key such as "rule hot" that is called its subject. A
statement that no longer matches the record, or that was added or deleted, counts as edited.

The keys and the checksums are stored in databases, so their format must not change.
"""

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import replace

from rulekb.language.printer import (
    format_attribute,
    format_condition,
    format_image,
    format_misclassification,
    format_recipe,
    format_rule,
    get_testable_attributes,
)
from rulekb.model import Condition, Cost, RuleBase

AuthorshipRecord = Mapping[str, str]

PARAMETER_TYPES = ("weights", "prior", "carry", "class", "image", "cost")
"""The first words of the subjects that the records of earlier releases lack."""


def build_authorship_record(rulebase: RuleBase) -> dict[str, str]:
    """Return the record that attributes every statement of `rulebase` to the learner."""
    attributes = rulebase.attributes_by_name
    unknown, image = rulebase.unknown, rulebase.image

    def format_conditions(conditions: Iterable[Condition]) -> list[str]:
        return [format_condition(condition, attributes) for condition in conditions]

    contents: dict[str, object] = {
        "match": rulebase.match.value,
        "range": image and (float(image.low), float(image.high)),
        "image": image and format_image(image),
        "no evidence": unknown.no_evidence,
        "unknown steps": [*map(format_recipe, unknown.steps)],
    }
    for name, attribute in attributes.items():
        contents[f"attribute {name}"] = format_attribute(replace(attribute, seen=None))
    for definition, number in zip(rulebase.classes, rulebase.class_numbers, strict=True):
        contents[f"class {definition.name}"] = number if image else True
        contents[f"colour {definition.name}"] = definition.colour
    for rule in rulebase.rules:
        contents[f"rule {rule.name}"] = format_conditions(rule.selectors), rule.subject
        weights = [(c.class_name, float(c.weight or 0)) for c in rule.conclusions]
        contents[f"weights of {rule.name}"] = weights, float(rule.tie_break_rank)
    for cost in rulebase.costs:
        contents[get_cost_subject(cost)] = [float(cost.amount)]
    for bounds in unknown.envelopes:
        conditions = format_conditions(bounds.selectors)
        contents[f"guard {bounds.class_name}"] = conditions, float(bounds.tolerance)
    for index, level in enumerate(rulebase.levels):
        level_key = get_level_key(rulebase, index)
        contents[f"steps {level_key}"] = [*map(format_recipe, level.steps)]
        contents[f"final {level_key}"] = [(name, float(score)) for name, score in level.final]
        suffix = f" on level {index + 1}" if index else ""
        contents[f"carry{suffix}"] = float(level.carry)
        contents |= {f"prior of {name}{suffix}": float(prior) for name, prior in level.priors}
    if stage := rulebase.regions:
        measurements = get_testable_attributes(rulebase, regional=True)
        contents["regions"] = (
            stage.unit,
            (*map(format_recipe, stage.steps), *map(format_attribute, stage.attributes)),
            [format_rule(rule, measurements) for rule in stage.rules],
        )
    return {
        subject: f"{zlib.crc32(ascii(content).encode()):08x}"
        for subject, content in contents.items()
        if content
    }


def update_authorship_record(
    record: AuthorshipRecord, old: RuleBase, refitted: RuleBase
) -> AuthorshipRecord:
    """Return `record`, the record of `old`, with what a refit changed attributed to the learner."""
    new_record = build_authorship_record(refitted)
    changed = find_edited_subjects(old, new_record)
    retained = {subject: record[subject] for subject in record if subject not in changed}
    return retained | {subject: new_record[subject] for subject in new_record if subject in changed}


def get_cost_subject(cost: Cost) -> str:
    return f"cost {format_misclassification(cost)}"


def get_subject_type(subject: str) -> str:
    """Return the first word of `subject`, such as "rule"."""
    return subject.partition(" ")[0]


def get_level_key(rulebase: RuleBase, level_index: int) -> str:
    """Return a level's number as text, or "last", which does not depend on the level count."""
    return "last" if level_index == len(rulebase.levels) - 1 else str(level_index + 1)


def find_edited_subjects(rulebase: RuleBase, record: AuthorshipRecord) -> set[str]:
    """Return the subjects that were added to, changed in or deleted from `rulebase`."""
    return {subject for subject, _ in build_authorship_record(rulebase).items() ^ record.items()}


def find_nearest_record(
    rulebase: RuleBase, records: Iterable[AuthorshipRecord]
) -> AuthorshipRecord:
    """Return the first of `records` that matches the most statements of `rulebase`."""
    entries = build_authorship_record(rulebase).items()
    return max(records, key=lambda record: len(entries & record.items()), default={})
