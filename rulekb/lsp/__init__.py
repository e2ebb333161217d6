"""The language server, on pygls."""
