"""Checks that an input and its options match the type of a rule base: images or a table."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rulekb.errors import OptionError, RulekbError
from rulekb.io.images.options import DEFAULT_READ_OPTIONS, Reading
from rulekb.io.tables.sources import is_table
from rulekb.model import Match, RuleBase

if TYPE_CHECKING:
    from rulekb.io.masks.legend import LegendSource
    from rulekb.io.masks.mask import ZeroMode

Data = Any
"""A path or a list of paths, an array, a data frame, or another form that docs/api.md lists."""


@dataclass(frozen=True)
class LabelOptions:
    """How to read data with its true classes. `target` is for a table, and the rest for images."""

    masks: Data = None
    classes: "LegendSource | None" = None
    zero: "ZeroMode | None" = None
    reading: Reading = DEFAULT_READ_OPTIONS
    target: str | None = None

    def reject_image_options(self) -> None:
        """Raise `OptionError` if an option for images is set."""
        reject_options(
            "images", masks=self.masks, classes=self.classes, zero=self.zero, reading=self.reading
        )


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def is_image_path(source: Data) -> bool:
    """Return whether `source` is a directory, or a path with the suffix of an image."""
    if not is_path(source) or is_table(source):
        return False
    from rulekb.io.images.discovery import is_image

    return os.path.isdir(source) or is_image(source)


def require_images(source: Data) -> None:
    """Raise if `source` is a table. A mapping passes, because it may map classes to images."""
    if is_table(source) and not isinstance(source, Mapping):
        name = source if is_path(source) else "the data"
        raise RulekbError("is a table, but these rules are for images", name)


def require_table(source: Data) -> None:
    """Raise if `source` is the path of an image or of a directory."""
    if is_image_path(source):
        description = "a directory" if os.path.isdir(source) else "an image"
        raise RulekbError(f"is {description}, but these rules are for a table", source)


def check_input_type(rulebase: RuleBase, source: Data) -> None:
    """Raise if `rulebase` is for images and `source` is a table, or the reverse."""
    if rulebase.image:
        require_images(source)
    else:
        require_table(source)


def drop_defaults(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `options` that are set: not None, False, (), {} or the default `reading`."""
    return {
        name: value
        for name, value in options.items()
        if not (value is None or value is False or (type(value) in (tuple, dict) and not value))
        and not (name == "reading" and value == DEFAULT_READ_OPTIONS)
    }


def reject_options(purpose: str, **options: object) -> None:
    """Raise `OptionError` if any of `options` is set, saying that it is only for `purpose`."""
    for name in drop_defaults(options):
        keyword = "`range`, `bands`, `pixel_size` or `within`" if name == "reading" else f"`{name}`"
        raise OptionError(f"{keyword} is only for {purpose}")


def parse_match(name: str | None) -> Match | None:
    """Convert the value of the keyword `match`. None selects the mode that the rules declare."""
    if name is not None and name not in list(Match):
        raise OptionError(f"`match` must be one of {', '.join(Match)}, not {name!r}")
    return None if name is None else Match(name)
