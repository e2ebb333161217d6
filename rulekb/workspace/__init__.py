"""The state of an editing session, without a UI toolkit. Start reading at `workspace.py`."""
