"""The panes of the main screen, and the widgets and dialogs that they are built from."""
