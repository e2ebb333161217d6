"""Connected regions of a label image: labelling, post-processing and measurement."""
