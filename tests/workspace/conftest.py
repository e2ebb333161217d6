import pytest

from rulekb.workspace.workspace import Workspace


@pytest.fixture
def open_workspace(tmp_path, monkeypatch):
    """A function that opens paths in `tmp_path` and waits for the labels.

    The workspace accepts every default path, and a failed job fails the test.
    """
    monkeypatch.chdir(tmp_path)

    def open_paths(*paths):
        workspace = Workspace.open(paths)
        workspace.jobs.failed.connect(lambda task, error: pytest.fail(f"{task}: {error!r}"))
        workspace.notifier.path_requested.connect(lambda question, path, on_path: on_path(path))
        workspace.browser.load_inputs()
        workspace.jobs.wait_until_idle()
        return workspace

    return open_paths
