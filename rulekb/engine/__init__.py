"""Applies a rule base to pixels or rows, and explains the labels."""
