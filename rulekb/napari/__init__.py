"""The napari plug-in, a Qt front end for `rulekb.workspace`."""
