"""Persistence of rule bases: a SQLite file with revisions, or a rule file."""

from rulekb.store.access import (
    ConcurrentModificationError,
    find_last_source,
    get_author,
    is_rule_file,
    iter_authorship_records,
    list_revisions,
    load_existing,
    load_rulebase,
    save_rulebase,
)
from rulekb.store.database import is_database, is_knowledge_base
from rulekb.store.revision import Revision, Source, hash_rule_text
from rulekb.store.upgrade import list_rule_text_hashes

__all__ = [
    "ConcurrentModificationError",
    "Revision",
    "Source",
    "find_last_source",
    "get_author",
    "hash_rule_text",
    "is_database",
    "is_knowledge_base",
    "is_rule_file",
    "iter_authorship_records",
    "list_revisions",
    "list_rule_text_hashes",
    "load_existing",
    "load_rulebase",
    "save_rulebase",
]
