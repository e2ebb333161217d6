import os
import subprocess
import sys

import pytest

from rulekb import RulekbError
from rulekb.files import (
    OutputFile,
    atomic_write,
    remove_stale_temporary_files,
    require_distinct_from_inputs,
)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "a").write_text("old")
    output = OutputFile(tmp_path / "a", force=True)
    with pytest.raises(KeyboardInterrupt), atomic_write(output) as temporary_path:  # noqa: PT012
        temporary_path.write_text("half of the new")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_replaced_file_keeps_its_permissions_and_links(tmp_path):
    (tmp_path / "a").touch(0o600)
    (tmp_path / "link").symlink_to("a")
    with atomic_write(tmp_path / "link") as temporary_path:
        temporary_path.write_text("new")
    assert (tmp_path / "a").read_text() == "new"
    assert (tmp_path / "a").stat().st_mode & 0o777 == 0o600


def test_an_input_is_recognised_through_a_hard_link(tmp_path):
    (tmp_path / "a").touch()
    (tmp_path / "b").hardlink_to(tmp_path / "a")
    with pytest.raises(RulekbError, match="also an input"):
        require_distinct_from_inputs(tmp_path / "b", [None, tmp_path / "a"])


def test_only_temporary_files_of_finished_processes_are_removed(tmp_path):
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as finished_process:
        pass
    for pid in (finished_process.pid, os.getpid()):
        (tmp_path / f".a.png.1.{pid}.partial").touch()
    remove_stale_temporary_files(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [f".a.png.1.{os.getpid()}.partial"]


def test_a_file_created_during_the_write_is_not_replaced(tmp_path):
    with (  # noqa: PT012
        pytest.raises(RulekbError, match="did not write"),
        atomic_write(tmp_path / "a") as temporary_path,
    ):
        temporary_path.write_text("output")
        (tmp_path / "a").write_text("user edit")
    assert (tmp_path / "a").read_text() == "user edit"
