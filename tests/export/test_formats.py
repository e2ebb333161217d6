"""The suffix of an export never names another format than its contents."""

import pytest

import rulekb
from rulekb.errors import OptionError
from rulekb.language import parse

KB = rulekb.KnowledgeBase(parse("attribute x: number class a rule r: if [x < 1] then a +1"))


@pytest.mark.parametrize(
    ("format", "name", "message"),
    [
        (None, "model.pmml", "the formats are rules, json, sql, onnx"),
        (None, "model.json.gz", "'.gz' is not an export format"),
        ("sql", "model.JSON", "is sql, but the suffix says json"),
        ("json", "model.rules", "is json, but the suffix says rules"),
    ],
)
def test_a_misleading_suffix_is_refused(tmp_path, format, name, message):
    with pytest.raises(OptionError, match=message):
        KB.export(format, tmp_path / name)
    assert not (tmp_path / name).exists()


@pytest.mark.parametrize(("format", "name"), [(None, "model"), (None, "a.txt"), ("sql", "a.psql")])
def test_a_neutral_suffix_or_an_explicit_format_is_accepted(tmp_path, format, name):
    KB.export(format, tmp_path / name)
    assert (tmp_path / name).read_bytes() == KB.export(format)
