"""The public API. Each command of the command line wraps one of its calls."""
