"""One module for each family of recipes. Each defines `FAMILY`, which `catalogue` collects.

The name of a recipe function and of its options are part of the rule language.
"""
