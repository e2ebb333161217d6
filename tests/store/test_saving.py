import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from rulekb import RulekbError, store
from rulekb.language import format_rulebase, read_rules
from rulekb.model import ClassDefinition
from rulekb.store import database
from tests.language.models import generate_rulebase


def test_any_rulebase_round_trips_through_the_tables(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "parse", None)  # Only a digest mismatch calls the parser.
    path = tmp_path / "kb.db"
    rulebases = [generate_rulebase(seed, extended=seed % 2) for seed in range(40)]
    for number, rulebase in enumerate(rulebases, 1):
        assert store.save_rulebase(path, rulebase, "message", validated=number % 2) == number
    assert [store.load_rulebase(path, number) for number in range(1, 41)] == rulebases


def test_import_then_export_gives_the_same_bytes(cli, rules_path):
    rules_path.write_bytes(format_rulebase(generate_rulebase(3)).encode())
    cli("import", rules_path, "-o", path := "new directory/a?b#c%20.db")
    assert cli("export", path).stdout_bytes == rules_path.read_bytes()
    assert os.listdir("new directory") == ["a?b#c%20.db"]


def test_rules_can_be_queried_with_sql(database_path, run_sql):
    page = (Path(__file__).parents[2] / "docs" / "history.md").read_text("utf-8")
    assert run_sql(database_path, page.split("```sql")[1].split("```")[0]) == [("hot_spot", 1.5)]
    assert run_sql(database_path, "SELECT count(*) FROM current_rules") == [(6,)]


def test_numpy_scalars_are_stored_as_numbers(rules_path, run_sql):
    rulebase = read_rules(rules_path)
    level = replace(rulebase.levels[0], priors=(("wait", np.float32(0.5)),))
    classes = (ClassDefinition("wait", np.int64(9)), *rulebase.classes[1:])
    store.save_rulebase("kb.db", replace(rulebase, levels=(level,), classes=classes), "message")
    assert run_sql("kb.db", "SELECT number FROM classes WHERE position = 1") == [(9,)]
    assert store.load_rulebase("kb.db").levels[0].priors == (("wait", 0.5),)


def test_an_invalid_rulebase_is_not_saved(rules_path):
    rulebase = read_rules(rules_path)
    with pytest.raises(RulekbError, match="undeclared class water"):
        store.save_rulebase("kb.db", replace(rulebase, classes=rulebase.classes[:1]), "message")
    assert os.listdir() == ["a.rules"]


def test_rows_that_another_program_changed_are_validated(cli, database_path, run_sql):
    run_sql(database_path, "UPDATE conclusions SET weight = 7 WHERE rule = 'dry_soil'")
    assert "then water +7" in cli("export", database_path).stdout
    run_sql(database_path, "UPDATE conclusions SET class = 'flood' WHERE rule = 'dry_soil'")
    assert "undeclared class flood" in cli("export", database_path, status=1).stderr
    run_sql(database_path, "UPDATE selectors SET operands = '['")
    assert "is damaged" in cli("export", database_path, status=1).stderr


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda path, run_sql: run_sql(path, "PRAGMA user_version = 3"), "is in format 3"),
        (lambda path, run_sql: run_sql(path, "PRAGMA application_id = 0"), "another program's"),
        (lambda path, run_sql: path.write_text("my notes"), "not a SQLite database"),
        (lambda path, run_sql: path.write_bytes(path.read_bytes()[:9000]), "damaged or truncated"),
    ],
    ids=["newer", "foreign", "text", "truncated"],
)
def test_an_unsupported_file_is_rejected_and_unchanged(
    cli, rules_path, database_path, run_sql, corrupt, message
):
    corrupt(database_path, run_sql)
    original_bytes = database_path.read_bytes()
    for command in (
        ("import", rules_path, "-o", database_path),
        ("export", database_path),
        ("log", database_path),
        ("revert", database_path, 1),
    ):
        assert message in cli(*command, status=1).stderr
    assert database_path.read_bytes() == original_bytes
    assert sorted(os.listdir()) == ["a.rules", "kb.db"]


def test_a_failed_import_changes_nothing(cli, rules_path, database_path):
    original_bytes = database_path.read_bytes()
    rules_path.write_text("class a b")
    for output in (database_path, "new/kb.db"):
        assert "a.rules:1:7" in cli("import", rules_path, "-o", output, status=1).stderr
    assert database_path.read_bytes() == original_bytes
    assert sorted(os.listdir()) == ["a.rules", "kb.db"]


def test_no_output_overwrites_rules_or_history(cli, rules_path, database_path):
    cli("import", rules_path, "-o", "other.db")
    original_contents = [path.read_bytes() for path in sorted(Path().iterdir())]
    cli("import", rules_path, "-o", rules_path, status=1)
    cli("import", database_path, "-o", rules_path, status=1)
    cli("export", database_path, "-o", database_path, status=1)
    cli("export", database_path, "-o", "other.db", status=1)
    assert [path.read_bytes() for path in sorted(Path().iterdir())] == original_contents


@pytest.mark.parametrize("path", ["kb.db", "b.rules"])
def test_saving_detects_a_concurrent_modification(rules_path, path):
    original = read_rules(rules_path)
    store.save_rulebase(path, original, "first")
    store.save_rulebase(path, replace(original, title="second"), "second", expected=original)
    with pytest.raises(store.ConcurrentModificationError):
        store.save_rulebase(path, replace(original, title="third"), "third", expected=original)
    assert store.load_rulebase(path).title == "second"


WRITER_SCRIPT = """
import sys
from rulekb import store
import rulekb.store.transaction
rulebase = store.load_rulebase("a.rules")
print(flush=True)
sys.stdin.read()
for index in range(10):
    store.save_rulebase("kb.db", rulebase, f"{sys.argv[1]}{index}", validated=True)
"""


def test_concurrent_writers_lose_no_revision(rules_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen([sys.executable, "-c", WRITER_SCRIPT, "a"], **pipes) as first,
        subprocess.Popen([sys.executable, "-c", WRITER_SCRIPT, "b"], **pipes) as second,
    ):
        assert first.stdout.readline() == second.stdout.readline()
        first.stdin.close()
        second.stdin.close()
        assert (first.wait(), second.wait()) == (0, 0)
    revisions = store.list_revisions("kb.db")
    assert [revision.number for revision in revisions] == list(range(1, 21))
    expected_messages = {f"{writer}{index}" for writer in "ab" for index in range(10)}
    assert {revision.message for revision in revisions} == expected_messages


CRASH_SCRIPT = """
import os, sqlite3
connection = sqlite3.connect("kb.db")
connection.executescript(
    "PRAGMA cache_size = 1; BEGIN; DELETE FROM rules; CREATE TABLE t AS SELECT zeroblob(200000)"
)
os._exit(0)
"""


def test_a_writer_that_crashes_is_rolled_back(cli, rules_path, database_path):
    subprocess.run([sys.executable, "-c", CRASH_SCRIPT], check=True)
    assert Path("kb.db-journal").exists()
    assert cli("export", database_path).stdout == rules_path.read_text()


def test_saving_works_without_hard_links(cli, rules_path, monkeypatch):
    def deny_link(*paths):
        raise PermissionError

    monkeypatch.setattr(os, "link", deny_link)
    cli("import", rules_path, "-o", "kb.db")
    assert store.load_rulebase("kb.db") == read_rules(rules_path)
    assert sorted(os.listdir()) == ["a.rules", "kb.db"]


def test_a_lock_timeout_is_reported(cli, rules_path, database_path, monkeypatch):
    monkeypatch.setattr(database, "LOCK_TIMEOUT_SECONDS", 0)
    with closing(sqlite3.connect(database_path)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        assert "locked" in cli("import", rules_path, "-o", database_path, status=1).stderr


def test_the_source_is_a_path_and_a_hash(rules_path):
    source = store.Source.from_path(rules_path, masks=Path("m"), zero=None, seed=0)
    store.save_rulebase("kb.db", read_rules(rules_path), "message", source=source)
    assert store.list_revisions("kb.db")[0].source == source
    assert source.options == {"masks": os.path.abspath("m"), "seed": 0}
    rules_path.write_text("other data")
    assert store.Source.from_path(rules_path).sha256 != source.sha256


def test_a_new_knowledge_base_cannot_have_the_suffix_of_an_export(cli, rules_path):
    for options in (), ("--force",):
        result = cli("import", rules_path, "-o", "kb.json", *options, status=1)
        assert "saved as .db or .rules" in result.stderr
