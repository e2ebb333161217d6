"""Metrics of a rule base against true labels, and checks that run the rules."""
