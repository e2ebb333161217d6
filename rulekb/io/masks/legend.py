"""Legends, which map mask numbers or colours to class names."""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from rulekb.errors import RulekbError
from rulekb.files import PathLike, atomic_write
from rulekb.io.images.class_areas import encode_legend_csv
from rulekb.io.masks.legend_formats import (
    LegendRow,
    LegendValue,
    parse_legend_value,
    read_legend_rows,
)
from rulekb.io.spreadsheets import unescape_formula

LegendSource = PathLike | Mapping[int, str] | Mapping[str, str]

ClassNames = dict[LegendValue, str | None]
"""The class name of each value, or None if it means unlabelled. Values may share a name."""

BACKGROUND = "background"
_UNLABELLED_NAMES = ("unlabelled", "unlabeled", "__ignore__")


@dataclass(frozen=True)
class Legend:
    """`source` names the legend in messages.

    If the file gives each class both a number and a colour, `alternative_names` is keyed by the
    form that `names` does not use.
    """

    source: str
    names: ClassNames
    alternative_names: ClassNames = field(default_factory=dict)


def read_legend(source: LegendSource) -> Legend:
    """Read a legend from the file `source`, or from a mapping of value to class name."""
    if isinstance(source, Mapping):
        file = "the legend"
        rows = [LegendRow(str(name), [str(value)]) for value, name in source.items()]
    else:
        file = str(source)
        rows = read_legend_rows(Path(source))
    names: ClassNames = {}
    alternative_names: ClassNames = {}
    for raw_name, (value_text, *alternatives), line_number in rows:
        value = parse_legend_value(value_text)
        if value is None:
            raise RulekbError(
                f"{value_text!r} is neither an integer nor a colour such as #3C1098",
                file,
                line_number,
            )
        name = unicodedata.normalize("NFC", unescape_formula(raw_name.strip()))
        if not name:
            raise RulekbError(f"the value {value_text.strip()} has no name", file, line_number)
        class_name = parse_class_name(name)
        if names.setdefault(value, class_name) != class_name:
            raise RulekbError(
                f"the value {value_text.strip()} is both {names[value] or 'unlabelled'} and {name}",
                file,
                line_number,
            )
        alternative_names |= {
            key: class_name for key in map(parse_legend_value, alternatives) if key is not None
        }
    if not any(names.values()):
        raise RulekbError("lists no classes", file)
    return Legend(file, names, alternative_names if len(alternative_names) == len(names) else {})


def write_legend(path: PathLike, classes: Iterable[tuple[int, str]]) -> None:
    """Write the number and name of each of `classes` as a CSV file."""
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(encode_legend_csv(classes))


def add_missing_classes(names: ClassNames, classes: Iterable[str]) -> tuple[ClassNames, list[str]]:
    """Give the lowest free numbers to the `classes` that `names` lacks.

    Returns the extended names, and a message that lists the added classes if there are any.
    """
    missing = [name for name in classes if name not in names.values()]
    free_numbers = (n for n in range(1, len(names) + len(missing) + 1) if n not in names)
    return (
        names | dict(zip(free_numbers, missing, strict=False)),
        [f"Not in the legend, so given free numbers: {', '.join(missing)}."] if missing else [],
    )


def parse_class_name(name: str) -> str | None:
    """Return the class that `name` stands for, or None if it means unlabelled."""
    return None if name.lower() in _UNLABELLED_NAMES else name.replace("_background_", BACKGROUND)


def match_spelling(name: str, class_names: Iterable[str]) -> str:
    """Return `name` as `class_names` spells it, ignoring case and Unicode normalisation."""

    def fold_name(text: str) -> str:
        return unicodedata.normalize("NFC", text).casefold()

    matches = [candidate for candidate in class_names if fold_name(candidate) == fold_name(name)]
    return matches[-1] if matches and name not in matches else name
