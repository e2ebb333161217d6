import re
from importlib import import_module
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "papers.md"


def test_every_symbol_that_the_page_names_exists():
    text = PAGE.read_text(encoding="utf-8")
    references = re.findall(r"`((?:features|engine|learners|export)(?:\.\w+)+)\.(\w+)`", text)
    assert len(references) > 20
    assert [
        name for module, name in references if not hasattr(import_module(f"rulekb.{module}"), name)
    ] == []
