"""Export of a rule base to formats that other programs read."""
