import pytest

from rulekb.engine.rows import RowEngine
from rulekb.language import parse

PLANT_RULES = """
rulebase "Plants"

attribute height: number
attribute "soil type": one of clay, sand, "dark loam"
attribute sown: date
attribute watered: one of false, true

class thrives
class wilts prior 0.25

rule tall:
  if [height > 12.5]
  then thrives +1

rule dry_sand:
  if ["soil type" = sand] [watered = false]
  then wilts +2

rule early:
  if [sown < 2024-03-05]
  then thrives +0.5

rule unmeasured:
  if [height = ?]
  then wilts +1
"""


@pytest.fixture(scope="session")
def plants():
    return parse(PLANT_RULES)


@pytest.fixture(scope="session")
def engine(plants):
    return RowEngine(plants)


@pytest.fixture
def rules_file(tmp_path):
    (tmp_path / "plants.rules").write_text(PLANT_RULES, encoding="utf-8")
    return tmp_path / "plants.rules"


@pytest.fixture
def write_file(tmp_path):
    """A function that writes text or bytes to a file, without newline translation."""

    def write_content(content, name="table.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content.encode(encoding) if isinstance(content, str) else content)
        return path

    return write_content


@pytest.fixture
def small_chunks(monkeypatch):
    """Split even a short file into many batches."""
    monkeypatch.setattr("rulekb.io.tables.delimited.CHUNK_CHARACTERS", 64)
