"""Files that earlier releases wrote. The fixtures in `formats/` must never change."""

import hashlib
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from rulekb import RulekbError, store
from rulekb.language import format_rulebase, parse, read_rules
from rulekb.store import database, rows, transaction
from tests.language.models import generate_rulebase

FIXTURES = Path(__file__).parent / "formats"
FIXTURE_NAMES = ["1-table", "1-image", "2-table", "2-image"]


def copy_database(name, directory):
    return Path(shutil.copy(FIXTURES / f"{name}.db", directory))


@pytest.mark.parametrize("name", FIXTURE_NAMES)
def test_each_format_loads_completely_without_changing_the_file(tmp_path, monkeypatch, name):
    monkeypatch.setattr(database, "parse", None)  # Only a digest mismatch calls the parser.
    path, rules_path = copy_database(name, tmp_path), FIXTURES / f"{name}.rules"
    rulebase = store.load_rulebase(path)
    assert rulebase == read_rules(rules_path) == parse(format_rulebase(rulebase))
    assert [rule.stale for rule in rulebase.rules if rule.stamp] == [False, True]
    assert [revision.number for revision in store.list_revisions(path)] == [1, 2]
    assert path.read_bytes() == (FIXTURES / f"{name}.db").read_bytes()
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "added_text"),
    [("1-table", "format 2\n"), ("1-image", "format 2\n\n"), ("2-table", ""), ("2-image", "")],
)
def test_printing_adds_only_the_format_line_and_old_hashes_still_match(name, added_text):
    path = FIXTURES / f"{name}.rules"
    rulebase = read_rules(path)
    text = format_rulebase(rulebase)
    assert "format 2" in text.splitlines()
    assert text.replace(added_text, "", 1).encode() == path.read_bytes()
    hashes = store.list_rule_text_hashes(rulebase)
    assert hashes >= {hashlib.sha256(path.read_bytes()).hexdigest(), store.hash_rule_text(rulebase)}


@pytest.mark.parametrize("name", FIXTURE_NAMES)
def test_a_new_revision_brings_a_file_to_the_current_schema(tmp_path, monkeypatch, run_sql, name):
    monkeypatch.setattr(database, "parse", None)  # The old rows keep their digests.
    original_path, path = FIXTURES / f"{name}.db", copy_database(name, tmp_path)
    history = [store.load_rulebase(path, number) for number in (1, 2)]
    new_rulebase = generate_rulebase(1, extended=True)
    with pytest.raises(store.ConcurrentModificationError):
        store.save_rulebase(path, new_rulebase, "rejected", expected=new_rulebase)
    assert path.read_bytes() == original_path.read_bytes()

    assert store.save_rulebase(path, new_rulebase, "accepted", expected=history[-1]) == 3
    assert [store.load_rulebase(path, number) for number in (1, 2, 3)] == [*history, new_rulebase]
    *old_revisions, new_revision = store.list_revisions(path)
    assert old_revisions == store.list_revisions(original_path)
    assert new_revision.author
    store.save_rulebase(fresh_path := tmp_path / "fresh.db", new_rulebase, "first")
    columns = "SELECT m.name, c.name, c.type FROM sqlite_master m, pragma_table_info(m.name) c"
    for query in (f"{columns} ORDER BY 1, c.cid", "PRAGMA user_version"):
        assert run_sql(path, query) == run_sql(fresh_path, query)


def test_a_failed_migration_leaves_the_file_unchanged(tmp_path, monkeypatch):
    path = copy_database("1-table", tmp_path)
    monkeypatch.setattr(transaction, "read_latest_number", lambda connection: 1)  # 2 exists.
    with pytest.raises(RulekbError, match="nothing was changed"):
        store.save_rulebase(path, generate_rulebase(1), "fails")
    assert path.read_bytes() == (FIXTURES / "1-table.db").read_bytes()


def test_authorship_is_rebuilt_for_the_learned_revisions_of_format_1(tmp_path, run_sql):
    def build_record(rulebase):
        return {f"rule {rule.name}": "digest" for rule in rulebase.rules}

    path = copy_database("1-image", tmp_path)
    run_sql(path, "UPDATE revisions SET message = 'Import a.rules'")
    assert list(store.iter_authorship_records(path, build_record)) == []

    source = json.dumps({"path": "data.csv", "sha256": "", "options": {}})
    run_sql(path, "UPDATE revisions SET message = 'Learn with aq', source = ? WHERE id = 2", source)
    rulebase = store.load_rulebase(path)
    store.save_rulebase(path, rulebase, "Learn with aq", learned={"rule new": "stored"})
    stored_record, rebuilt_record = store.iter_authorship_records(path, build_record)
    assert stored_record == {"rule new": "stored"}
    assert {rule.locked for rule in rulebase.rules} == {False, True}
    for rule in rulebase.rules:
        assert rebuilt_record[f"rule {rule.name}"] == ("written" if rule.locked else "digest")


def test_the_obsolete_stacks_flag_is_ignored(tmp_path, monkeypatch):
    rulebase, path = read_rules(FIXTURES / "1-image.rules"), tmp_path / "kb.db"
    encode = rows.image_spec_to_dict
    monkeypatch.setattr(rows, "image_spec_to_dict", lambda spec: encode(spec) | {"stacks": True})
    monkeypatch.setattr(database, "parse", None)
    store.save_rulebase(path, rulebase, "with the flag")
    assert store.load_rulebase(path) == rulebase


@pytest.mark.parametrize(
    ("stored_options", "expected_options"),
    [
        ({"method": "itrule", "seed": 1}, {"seed": 1}),
        ({"method": "itrule", "preset": "greenspan"}, {"method": "itrule", "preset": "greenspan"}),
        ({"method": "aq"}, {"method": "aq"}),
    ],
)
def test_only_an_old_itrule_option_means_the_default_learner(
    tmp_path, run_sql, stored_options, expected_options
):
    path = copy_database("1-table", tmp_path)
    source_json = json.dumps({"path": "data.csv", "sha256": "", "options": stored_options})
    run_sql(path, "UPDATE revisions SET source = ?", source_json)
    old_source = store.find_last_source(path)
    assert old_source.options == expected_options

    new_source = replace(old_source, options=stored_options)
    store.save_rulebase(path, store.load_rulebase(path), "new", source=new_source)
    assert store.find_last_source(path) == new_source
