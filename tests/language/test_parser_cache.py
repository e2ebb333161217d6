"""The parser's tables are cached between runs, and are rebuilt if the cache is unusable."""

from rulekb.language import parse, syntax

TEXT = "attribute x: number\nclass a\nrule r: if [x > 1] then a +1\n"


def parse_with_new_parser(monkeypatch, bytecode_path):
    monkeypatch.setattr(syntax, "cache_from_source", lambda source: str(bytecode_path))
    syntax._load_parser.cache_clear()
    return parse(TEXT)


def test_a_valid_corrupt_or_unwritable_cache_gives_the_same_rules(monkeypatch, tmp_path):
    expected = parse_with_new_parser(monkeypatch, tmp_path / "syntax.pyc")
    (cache_path,) = tmp_path.iterdir()
    contents, inode = cache_path.read_bytes(), cache_path.stat().st_ino
    assert parse_with_new_parser(monkeypatch, tmp_path / "syntax.pyc") == expected
    assert cache_path.stat().st_ino == inode
    cache_path.write_bytes(contents[:100])
    assert parse_with_new_parser(monkeypatch, tmp_path / "syntax.pyc") == expected
    assert cache_path.stat().st_size > 100
    assert parse_with_new_parser(monkeypatch, cache_path / "not a directory") == expected
