"""Tables: reading cells, binding columns by name, encoding values and writing results."""
