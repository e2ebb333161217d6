"""Image files: reading them window by window, and writing labels, previews and regions."""
