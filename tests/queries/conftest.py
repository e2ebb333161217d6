import pytest

import rulekb


@pytest.fixture
def kb(engine):
    """The pump rules, through the public API."""
    return rulekb.KnowledgeBase(engine.rulebase)
