"""Learners: examples in, rules out."""
