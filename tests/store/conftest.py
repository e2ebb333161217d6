import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest


@pytest.fixture
def rules_path(tmp_path, monkeypatch):
    """A rule file in the working directory, which is otherwise empty."""
    monkeypatch.chdir(tmp_path)
    return Path(shutil.copy(Path(__file__).parents[2] / "rulebases" / "watering.rules", "a.rules"))


@pytest.fixture
def database_path(cli, rules_path):
    """A knowledge base whose only revision is the file at `rules_path`."""
    cli("import", rules_path, "-o", "kb.db")
    return Path("kb.db")


@pytest.fixture
def run_sql():
    """Runs and commits one statement with its own connection, as another program would."""

    def run(path, statement, *parameters):
        with closing(sqlite3.connect(path)) as connection, connection:
            return connection.execute(statement, parameters).fetchall()

    return run
