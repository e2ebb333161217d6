"""The checksum (`stamp`) after a rule's statistics, which shows whether an edit made them stale.

In the model, it covers the rule's conditions and class. In a file, it also covers the recipes and
formulas of the rule's attributes, so that editing one of those makes the statistics stale too.
Users' files store these checksums, so the text that they cover must never change.
"""

import zlib
from collections.abc import Iterable, Mapping

from rulekb.model import Attribute, Condition, Formula, Recipe, flatten_conditions
from rulekb.model.rules import serialize_value


def toggle_definition_checksum(
    stamp: str, conditions: Iterable[Condition], attributes: Mapping[str, Attribute]
) -> str:
    """XOR `stamp` with the checksums of the attribute definitions that `conditions` test.

    This converts the model's stamp to the file's, and the file's back to the model's.
    """
    checksum = int(stamp, 16)
    for name in {selector.attribute for selector in flatten_conditions(conditions)}:
        attribute = attributes.get(name)
        if attribute and (definition := attribute.recipe or attribute.formula):
            checksum ^= zlib.crc32(f"{name}={_serialize_term(definition)}".encode()) & 0xFFFFF
    return f"{checksum:05x}"


def _serialize_term(term: Recipe | Formula | float | str) -> str:
    if isinstance(term, Recipe):
        options = sorted(f"{name}={serialize_value(value)}" for name, value in term.options)
        return f"{term.name}({','.join([*map(_serialize_term, term.inputs), *options])})"
    if isinstance(term, Formula):
        return f"{term.op}({','.join(map(_serialize_term, term.operands))})"
    return serialize_value(term)
