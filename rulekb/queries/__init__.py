"""Queries on a rule base: find, what-if, counterfactuals and proposed edits."""
