"""Invalid input gives one message that names the file and exit status 1, and changes no file."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

IMAGE_RULES = """\
image bands grey range 0..255 grid 1
attribute level = brightness()
class dark
class light
rule bright: if [level > 128] then light +1
"""


def read_all_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def working_directory(tmp_path, monkeypatch, samples, fruit):
    monkeypatch.chdir(tmp_path)
    halves = np.repeat(np.uint8([1, 2]), 48)[None].repeat(96, axis=0)
    masks = {"mask": halves, "small": halves[:50], "empty": halves * 0, "one": halves // 2}
    for name, mask in masks.items():
        Image.fromarray(mask).save(f"{name}.png")
    (tmp_path / "image.png").write_bytes((samples / "brick" / "a.png").read_bytes())
    (tmp_path / "cut.png").write_bytes((tmp_path / "image.png").read_bytes()[:2000])
    (tmp_path / "image.rules").write_text(IMAGE_RULES)
    (tmp_path / "broken.rules").write_text(IMAGE_RULES.replace("128]", "128"))
    with closing(sqlite3.connect("other.db")) as connection:
        connection.execute("create table accounts (name)")
    return tmp_path


@pytest.mark.parametrize(
    ("command", "fragments"),
    [
        ("learn absent -o k.db", ["absent"]),
        ("learn cut.png --masks mask.png -o k.db", ["cut.png"]),
        ("learn image.png --masks small.png -o k.db", ["small.png", "96", "50"]),
        ("learn image.png --masks one.png --zero unlabelled -o k.db", ["one.png", "one class"]),
        ("learn image.png --masks empty.png --zero unlabelled -o k.db", ["empty.png", "labelled"]),
        ("learn samples -o other.db", ["other.db"]),
        ("learn samples -o fruit.csv", ["fruit.csv"]),
        ("learn samples -o samples/brick/a.png", ["a.png"]),
        ("learn image.png --masks mask.png -o mask.png", ["mask.png", "input"]),
        ("learn samples -o samples", ["samples"]),
        ("info other.db", ["other.db"]),
        ("info absent.db", ["absent.db"]),
        ("rules broken.rules", ["broken.rules:5:"]),
        ("rules fruit.rules --class aple", ["did you mean 'apple'"]),
        ("rules fruit.rules --attribute size", ["grams", "skin"]),
        ("classify image.rules fruit.csv -o out", ["fruit.csv", "for images"]),
        ("classify fruit.rules image.png -o out.csv", ["image.png", "for a table"]),
        ("classify fruit.rules fruit.csv -o fruit.csv", ["fruit.csv", "input"]),
        ("classify fruit.rules fruit.csv -o fruit.rules", ["fruit.rules", "input"]),
        ("explain image.rules cut.png --at 1,1", ["cut.png"]),
        ("explain image.rules image.png --at 96,0", ["image.png", "0 to 95"]),
        ("explain image.rules image.png --region 9999", ["image.png", "no region"]),
        ("explain fruit.rules fruit.csv --row 5", ["fruit.csv", "no row 5"]),
        ("evaluate image.rules image.png --masks small.png", ["small.png"]),
    ],
)
def test_invalid_input_exits_with_status_1(cli, working_directory, command, fragments):
    original_files = read_all_files(working_directory)
    result = cli(*command.split(), status=1)
    assert result.stderr.count("Error:") == 1
    assert all(fragment in result.stderr for fragment in fragments), result.stderr
    assert (result.stdout, read_all_files(working_directory)) == ("", original_files)


@pytest.mark.parametrize(
    ("command", "fragment"),
    [
        ("lern samples", "learn"),
        ("learn samples", "--output"),
        ("learn fruit.csv -o k.db", "grams, skin, kind"),
        ("learn samples --target kind -o k.db", "only for a table"),
        ("learn samples --ignore x -o k.db", "--ignore is only for a table"),
        ("explain image.rules image.png", "--at X,Y"),
        ("explain image.rules image.png --at 1", "120,45"),
        ("explain image.rules image.png --row 1", "--at X,Y"),
        ("explain fruit.rules fruit.csv --at 1,1", "--row"),
        ("evaluate image.rules samples --folds 3", "only for a table"),
    ],
)
def test_a_usage_error_exits_with_status_2(cli, working_directory, command, fragment):
    assert fragment in cli(*command.split(), status=2).stderr
