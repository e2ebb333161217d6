"""The largest inputs that are accepted. docs/limits.md states each limit."""

MAX_CLASSES = 255
MAX_BANDS = 512

MAX_IMAGE_SIDE = 1_000_000
MAX_DECODED_BYTES = 2**30
"""The largest unit of decoding: a strip or tile of a TIFF, or a whole file of another format."""
MAX_PIXELS_PER_BYTE = 500
"""The highest compression ratio, which guards against decompression bombs."""
UNCHECKED_PIXELS = 100_000_000
"""An image of up to this many pixels is exempt from `MAX_PIXELS_PER_BYTE`."""
UNCHECKED_TIFF_PIXELS = 2_000_000_000
"""The same exemption for a TIFF that can be read one tile or strip at a time."""
MAX_ZOOM = 4
"""The largest ratio, in either direction, between the pixel sizes of an image and of the rules."""
MAX_LEGEND_BYTES = 2**20
MAX_SHAPE_BYTES = 2**29

MAX_COLUMNS = 20_000
MAX_LINE_CHARACTERS = 2**24
MAX_CATEGORIES = 10_000
MAX_GROUPS = 1000
MAX_REASONS = 100
MAX_LOADED_CELLS = 250_000_000
"""The size of a table that is loaded whole, as for learning. Classification streams its rows."""
MAX_RUNS = 50_000_000
"""The number of runs in the run-length encoding of a label image whose regions are computed."""
MAX_THREADS = 1024

MAX_RULE_FILE_BYTES = 32 * 2**20
MAX_RULES = 100_000
MAX_STATEMENTS = 150_000
MAX_STATEMENT_TOKENS = 100_000
MAX_RECIPE_DEPTH = 16
"""The nesting depth of brackets in a recipe, a formula or a group of selectors."""
MAX_FORMULA_DEPTH = 100
MAX_CHAIN_DEPTH = 100
MAX_LEVELS = 16
MAX_ERRORS = 1000

TUI_SIDE = 4096
"""The terminal UI splits an image of more than `TUI_SIDE**2` pixels into tiles of this side."""
MAX_REPORT_PIXELS = 100_000_000
MAX_REPORT_SIDE = 32_000
MAX_REPORT_ROWS = 10_000
MAX_REPORT_EXPLANATIONS = 2_500
MAX_REPORT_RULES = 24_000
"""The number of fired rules, summed over all explanations in a report."""
