"""Labelling on a local Dask cluster."""

import pickle
import socket

import psutil
import pytest
from distributed import LocalCluster

from rulekb import Reading, RulekbError
from rulekb.engine.images import ImageEngine
from rulekb.io.images.preprocessing import preprocess_page
from rulekb.language import format_rulebase, parse
from rulekb.model import ImageSpec, PixelSize
from rulekb.model.pixels import Window
from rulekb.prediction import cluster
from rulekb.prediction.classify_images import classify_images
from tests.io.images.helpers import (
    load_image,
    make_noise,
    make_threshold_rules,
    open_page,
    save_image,
)

RULES = make_threshold_rules(window=6)


def local_cluster(workers):
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        silence_logs=50,
    )


def classify_losing_a_worker(rules, image, output_directory, tile):
    """Label `image` on two workers, kill one halfway, and return the path of the labels."""
    with local_cluster(2) as dask:
        workers_to_kill = [psutil.Process(dask.workers[0].pid)]

        def kill_worker_halfway(stage, fraction):
            if fraction >= 0.5 and workers_to_kill:
                workers_to_kill.pop().kill()

        options = {
            "scheduler": dask.scheduler_address,
            "tile": tile,
            "progress": kill_worker_halfway,
        }
        batch = classify_images(rules, [image], output_directory, **options)
    assert not batch.failed, batch.failed[0]
    assert not workers_to_kill
    return batch.done[0].labels


def test_two_workers_one_killed_halfway_give_the_local_labels(tmp_path):
    image = save_image(tmp_path / "a.tif", make_noise(512, 640))
    rules = parse(format_rulebase(RULES) + "region rule speck: if [pixels < 60] then dissolve")
    (local,) = classify_images(rules, [image], tmp_path / "local").done
    assert sum(area.dissolved for area in local.areas)
    remote_labels = classify_losing_a_worker(rules, image, tmp_path / "remote", tile=128)
    assert (load_image(remote_labels) == load_image(tmp_path / "local/a.tif")).all()


@pytest.mark.parametrize("size", ["4nm", "30nm"])
def test_the_crop_of_a_resampled_image_contains_all_that_its_tile_needs(size):
    spec = ImageSpec(equalise=True, pixel_size=PixelSize(10, 10, "nm"))
    engine = ImageEngine(make_threshold_rules(window=4, spec=spec))
    pixels = engine.prepare_image(
        preprocess_page(open_page(make_noise(70, 1200)), spec, Reading(pixel_size=size))
    )
    window = Window(16, 592, 48, 624)
    sent = pickle.loads(pickle.dumps(cluster._crop_pixels(pixels, window, engine.halo, engine)))
    assert (
        engine.label_window(sent, window).labels == engine.label_window(pixels, window).labels
    ).all()


def test_a_cluster_without_workers(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_WORKER_TIMEOUT_SECONDS", 0)
    with local_cluster(0) as dask, pytest.raises(RulekbError, match="has no workers"):
        classify_images(RULES, ["a.png"], tmp_path / "out", scheduler=dask.scheduler_address)


def test_an_invalid_scheduler_address(tmp_path):
    with pytest.raises(RulekbError, match="unknown address scheme"):
        classify_images(RULES, ["a.png"], tmp_path / "out", scheduler="htp://127.0.0.1:1")


def test_a_scheduler_address_where_nothing_listens(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unlistening_socket.getsockname()[1]}"
        with pytest.raises(RulekbError, match="no Dask scheduler answers"):
            classify_images(RULES, ["a.png"], tmp_path / "out", scheduler=address)
    assert not (tmp_path / "out").exists()
