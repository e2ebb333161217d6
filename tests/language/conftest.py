from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def watering_text():
    return (ROOT / "rulebases" / "watering.rules").read_text("utf-8")
