"""Michalski's AQ algorithm, which covers each class with complexes that it selects from stars."""
