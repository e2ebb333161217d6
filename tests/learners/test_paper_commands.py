"""The methods of the two papers, run through the command line."""

import csv
import json

import numpy as np
import pytest
from PIL import Image

import rulekb
from rulekb.engine.images import ImageEngine
from rulekb.model.pixels import ArrayPixels, get_full_window

WEATHER = """\
outlook,humidity,windy,play
sunny,85,no,stay
sunny,90,yes,stay
overcast,86,no,go
rain,96,no,go
rain,70,yes,stay
overcast,65,yes,go
sunny,70,no,go
rain,?,no,go
"""


@pytest.fixture
def weather(tmp_path):
    (tmp_path / "weather.csv").write_text(WEATHER)
    return tmp_path / "weather.csv"


@pytest.fixture
def class_directories(tmp_path, textures):
    for name, array in textures.make_arrays(0).items():
        (tmp_path / "train" / name).mkdir(parents=True)
        Image.fromarray(array).save(tmp_path / "train" / name / "0.png")
    return tmp_path / "train"


def test_aq_learns_classifies_and_explains_a_csv_file(cli, weather, tmp_path):
    kb, output_path = tmp_path / "kb.db", tmp_path / "out.csv"
    cli("learn", weather, "--target", "play", "--method", "aq", "--maxstar", 10, "-o", kb)
    cli("classify", kb, weather, "--match", "strict", "-o", output_path)
    rows = list(csv.DictReader(output_path.read_text().splitlines()))
    assert [row["predicted"] for row in rows] == [row["play"] for row in rows]
    explanation = json.loads(cli("explain", kb, weather, "--row", 5, "--json").stdout)
    assert explanation["label"] == "stay"
    assert explanation["scores"]["go"] < explanation["scores"]["stay"] == 1
    assert json.loads(cli("evaluate", kb, weather, "--json").stdout)["accuracy"] == 1


@pytest.mark.parametrize(
    "method", ["--method=aq", "--method=itrule", "--preset=greenspan", "--preset=textral"]
)
def test_each_method_learns_from_class_directories(cli, class_directories, tmp_path, method):
    cli("learn", class_directories, method, "-o", tmp_path / "kb.db")
    assert (
        json.loads(cli("evaluate", tmp_path / "kb.db", class_directories, "--json").stdout)["error"]
        < 0.05
    )


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        (["--maxstar", 3], "--method aq"),
        (["--method", "aq", "--clusters", 3], "--preset greenspan"),
        (["--preset", "textral"], "--method aq"),
    ],
)
def test_inapplicable_option_names_the_method_that_takes_it(
    cli, weather, tmp_path, options, advice
):
    result = cli("learn", weather, "--target", "play", *options, "-o", tmp_path / "kb.db", status=2)
    assert advice in " ".join(result.stderr.split())
    assert not (tmp_path / "kb.db").exists()


def test_exported_greenspan_network_matches_the_engine(cli, class_directories, tmp_path, textures):
    onnxruntime = pytest.importorskip("onnxruntime")
    kb, network = tmp_path / "kb.db", tmp_path / "network.onnx"
    cli("learn", class_directories, "--preset", "greenspan", "--smooth", 0, "-o", kb)
    cli("export", kb, "--format", "onnx", "-o", network)
    engine = ImageEngine(rulekb.open(kb).rulebase, closed_set=True)
    pixels = engine.prepare_image(ArrayPixels(textures.make_stripes(20, 1)[None]))
    session = onnxruntime.InferenceSession(network, providers=["CPUExecutionProvider"])
    names = json.loads(session.get_modelmeta().custom_metadata_map["attributes"])
    values = np.array(
        [engine.compute_attribute_map(pixels, get_full_window(pixels), n).ravel() for n in names],
        float,
    )
    (probabilities,) = session.run(["probabilities"], {"values": values.T})
    expected = engine.label_window(
        pixels, get_full_window(pixels), probabilities=True
    ).probabilities
    assert probabilities == pytest.approx(expected.reshape(3, -1).T, abs=1e-4)
