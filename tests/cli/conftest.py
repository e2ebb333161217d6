from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from rulekb.demo import walkthrough

FRUIT_RULES = """\
rulebase "Fruit"
match evidence

attribute grams: number
attribute skin: one of smooth, "[red] fuzz"

class apple prior -0.5
class "[b]peach"

rule heavy:
  if [grams >= 150]
  then apple +2

rule fuzzy:
  if [skin = "[red] fuzz"]
  then "[b]peach" +1.5, apple -1

rule light_and_smooth:
  if [grams < 100] [skin = smooth]
  then "[b]peach" +0.25
"""
FRUIT_ROWS = """\
grams,skin,kind
180,smooth,apple
120,[red] fuzz,[b]peach
160,[red] fuzz,[b]peach
140,smooth,apple
"""


@pytest.fixture
def fruit(tmp_path):
    """The paths of a rule file and a table. The rules predict apple, peach, peach, peach."""
    (tmp_path / "fruit.rules").write_text(FRUIT_RULES)
    (tmp_path / "fruit.csv").write_text(FRUIT_ROWS)
    return tmp_path / "fruit.rules", tmp_path / "fruit.csv"


@pytest.fixture
def orchard(tmp_path):
    """A table whose class is apple exactly where grams is over 150."""
    grams = np.random.default_rng(0).integers(50, 250, 200)
    rows = (f"{g},{'ab'[g % 2]},{'apple' if g > 150 else 'plum'}\n" for g in grams)
    (tmp_path / "orchard.csv").write_text("grams,crate,kind\n" + "".join(rows))
    return tmp_path / "orchard.csv"


@pytest.fixture
def samples(tmp_path):
    """Class directories with one small photograph each."""
    for name in ("brick", "grass"):
        (tmp_path / "samples" / name).mkdir(parents=True)
        image = Image.fromarray(walkthrough.load_photograph(name)[:96, :96])
        image.save(tmp_path / "samples" / name / "a.png")
    return tmp_path / "samples"


@pytest.fixture(scope="session")
def demo(cli, tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo") / "a new directory"
    return SimpleNamespace(
        stdout=cli("demo", directory).stdout,
        directory=directory,
        kb=directory / "textures.db",
        mosaic=directory / "mosaic.png",
        labels=np.asarray(Image.open(directory / "labels" / "mosaic.png")),
        truth=np.asarray(Image.open(directory / "truth.png")),
    )
