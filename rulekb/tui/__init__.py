"""The terminal UI, a Textual front end for `rulekb.workspace`."""
