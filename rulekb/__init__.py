"""Learn readable rules from labelled images and tables, apply them, and explain every label."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rulekb import display
from rulekb.errors import OptionError, RulekbError

if TYPE_CHECKING:
    from rulekb.api.checks import check, format_file
    from rulekb.api.fitting import cross_validate
    from rulekb.api.history import diff, import_rules, log, revert
    from rulekb.api.knowledge_base import KnowledgeBase, open
    from rulekb.api.learning import learn
    from rulekb.io.images.options import Reading
    from rulekb.io.tables.sources import TableFile
    from rulekb.language.tokens import GRAMMARS

__all__ = [
    "GRAMMARS",
    "KnowledgeBase",
    "OptionError",
    "Reading",
    "RulekbError",
    "TableFile",
    "check",
    "cross_validate",
    "diff",
    "format_file",
    "import_rules",
    "learn",
    "log",
    "open",
    "revert",
]

_HOMES = {
    "GRAMMARS": "language.tokens",
    "KnowledgeBase": "api.knowledge_base",
    "open": "api.knowledge_base",
    "Reading": "io.images.options",
    "TableFile": "io.tables.files",
    "learn": "api.learning",
    "cross_validate": "api.fitting",
    "check": "api.checks",
    "format_file": "api.checks",
    "diff": "api.history",
    "import_rules": "api.history",
    "log": "api.history",
    "revert": "api.history",
}

if not TYPE_CHECKING:
    display.presenter = lambda: import_module("rulekb.api.presenter")

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'rulekb' has no attribute {name!r}")
        return getattr(import_module(f"rulekb.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
