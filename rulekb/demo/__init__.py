"""The data and knowledge bases of `rulekb demo`."""
