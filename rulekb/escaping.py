"""Escaping of untrusted text for display in a terminal."""

_CONTROL_ESCAPES = {
    code: f"\\x{code:02x}" for code in (*range(0x20), *range(0x7F, 0xA0)) if chr(code) not in "\n\t"
}


def escape_control_characters(text: object) -> str:
    """Replace the control characters in `str(text)`, except newline and tab, by hex escapes.

    The result cannot start a terminal escape sequence.
    """
    return str(text).translate(_CONTROL_ESCAPES)
