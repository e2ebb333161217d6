"""Describing, explaining and writing the regions of one page."""

import json

import numpy as np
import pytest
import rasterio
from rasterio.features import rasterize
from rasterio.warp import transform_geom

from rulekb import KnowledgeBase, RulekbError
from rulekb.io.images.region_files import write_regions
from rulekb.model.pixels import Window
from rulekb.prediction.image_prediction import ImagePrediction
from rulekb.prediction.regions import describe_regions, select_regions
from rulekb.queries.find import find_regions
from tests.io.images.helpers import load_image, make_threshold_rules
from tests.io.images.test_outlines import compute_signed_area
from tests.prediction.test_outputs import write_geotiff

RULES = make_threshold_rules()

# A light frame around a dark hole, on a dark background.
FRAME = np.zeros((50, 70), np.uint8)
FRAME[10:40, 10:50] = 255
FRAME[20:25, 20:40] = 0


@pytest.mark.parametrize("tile", [16, None])
def test_regions_are_joined_across_tiles_and_name_their_rules(tile):
    regions = describe_regions(ImagePrediction(RULES, FRAME, tile=tile))
    assert [
        (region.number, region.class_name, region.pixels, region.rules) for region in regions
    ] == [
        (1, "dark", 2300, ("dim",)),
        (2, "light", 1100, ("lit",)),
        (3, "dark", 100, ("dim",)),
    ]
    assert regions[1].confidence == pytest.approx(1 / (1 + np.exp(-2)), abs=1e-4)
    assert regions[2].box == Window(20, 20, 25, 40)


def test_finding_selecting_and_explaining_regions():
    prediction = ImagePrediction(RULES, FRAME)
    numbers, fractions = find_regions(prediction, None, "dim", decided=False)
    assert (numbers.tolist(), fractions.tolist()) == ([1, 3], [1, 1])
    assert select_regions(prediction, "dark", min_pixels=101).tolist() == [1]
    assert prediction.explain_region(2).scores == {"dark": 0, "light": 2}
    assert prediction.explain_at(69, 49).label == "dark"
    with pytest.raises(RulekbError, match="no region 4: it has 3"):
        prediction.explain_region(4)
    with pytest.raises(RulekbError, match="X runs from 0 to 69"):
        prediction.explain_at(70, 0)
    with pytest.raises(RulekbError, match="the nearest is 'lit'"):
        find_regions(prediction, None, "lite", decided=False)


def test_an_image_without_data_has_no_regions(tmp_path):
    prediction = ImagePrediction(RULES, np.full((5, 5), np.nan))
    write_regions(prediction, describe_regions(prediction), tmp_path / "r.geojson")
    assert json.loads((tmp_path / "r.geojson").read_text())["features"] == []


def test_regions_are_written_as_geojson_csv_and_png(tmp_path):
    outputs = [tmp_path / name for name in ("r.geojson", "r.csv", "r.png")]
    KnowledgeBase(RULES).regions(FRAME, outputs, class_name="dark")
    _, feature = json.loads((tmp_path / "r.geojson").read_text())["features"]
    assert feature["geometry"]["coordinates"] == [
        [[20, 20], [40, 20], [40, 25], [20, 25], [20, 20]]
    ]
    assert feature["properties"]["classification"] == {"name": "dark", "color": [16, 32, 48]}
    assert (
        (tmp_path / "r.csv")
        .read_text()
        .splitlines()[2]
        .startswith("3,dark,100,100.0,px²,0.7311,30,22,dim,")
    )
    assert load_image(tmp_path / "r.png").shape[0] >= 500


def test_georeferenced_regions_are_in_longitude_and_latitude(tmp_path):
    transform = rasterio.Affine(30, 0, 500000, 0, -30, 4000000)
    prediction = ImagePrediction(
        RULES, write_geotiff(tmp_path / "a.tif", FRAME, "EPSG:32617", transform)
    )
    write_regions(prediction, describe_regions(prediction, [2]), tmp_path / "r.geojson")
    (feature,) = json.loads((tmp_path / "r.geojson").read_text())["features"]
    shell = feature["geometry"]["coordinates"][0]
    assert shell[0][0] == pytest.approx(-81, abs=0.05)
    assert compute_signed_area(shell) > 0
    on_map = transform_geom("EPSG:4326", "EPSG:32617", feature["geometry"])
    assert (rasterize([on_map], FRAME.shape, transform=transform) == (FRAME > 0)).all()
    assert feature["properties"]["area"] == 1100 * 900
