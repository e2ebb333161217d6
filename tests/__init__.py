"""The test suite, with one file for each behaviour."""
