"""Rules, explanations and other results as text, Rich renderables, JSON and HTML.

`format_*` functions return strings, and `render_*` functions return Rich renderables.
"""
