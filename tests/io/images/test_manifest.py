import os
import sqlite3
from contextlib import closing

import pytest

from rulekb import KnowledgeBase, RulekbError
from rulekb.errors import RulekbWarning
from rulekb.files import OutputFile, atomic_write
from tests.io.images.helpers import make_noise, make_threshold_rules, save_image


@pytest.mark.parametrize("entry", ["json_remove(entry, '$[6]')", "'not JSON'"])
def test_unreadable_record_is_reported_and_outputs_are_unchanged(tmp_path, entry):
    kb = KnowledgeBase(make_threshold_rules())
    image = save_image(tmp_path / "a.png", make_noise(9, 9))
    kb.classify_files([image], tmp_path / "out")
    labels = (tmp_path / "out/a.png").read_bytes()
    with closing(sqlite3.connect(tmp_path / "out/.rulekb-ledger")) as database, database:
        database.execute(f"update results set entry = {entry}")
    save_image(image, make_noise(9, 9, seed=1))
    with pytest.raises(RulekbError, match="rulekb-ledger: has a record in an unsupported format"):
        kb.classify_files([image], tmp_path / "out")
    assert (tmp_path / "out/a.png").read_bytes() == labels
    kb.classify_files([image], tmp_path / "out", force=True)
    assert (tmp_path / "out/a.png").read_bytes() != labels


@pytest.mark.parametrize("byte_count", [10, 100, 5000, 20000])
def test_force_replaces_a_truncated_manifest(tmp_path, byte_count):
    kb = KnowledgeBase(make_threshold_rules())
    image = save_image(tmp_path / "a.png", make_noise(9, 9))
    kb.classify_files([image], tmp_path / "out")
    os.truncate(tmp_path / "out/.rulekb-ledger", byte_count)
    with pytest.raises(RulekbError, match=r"ledger: is damaged.*`force=True` replaces it"):
        kb.classify_files([image], tmp_path / "out")
    for force in True, False:
        assert kb.classify_files([image], tmp_path / "out", force=force).done


def test_damaged_manifest_among_the_inputs_does_not_block(tmp_path):
    image = save_image(tmp_path / "a.png", make_noise(9, 9))
    (tmp_path / ".rulekb-ledger").write_text("not a database")
    with pytest.warns(RulekbWarning, match="ledger: is damaged"):
        assert KnowledgeBase(make_threshold_rules()).classify_files([image], tmp_path / "out").done


def test_forced_output_file_replaces_a_damaged_manifest(tmp_path):
    (tmp_path / ".rulekb-ledger").write_text("not a database")
    for force in True, False:
        with atomic_write(OutputFile(tmp_path / "a.csv", force=force)) as path:
            path.write_text(str(force))
    assert (tmp_path / "a.csv").read_text() == "False"
