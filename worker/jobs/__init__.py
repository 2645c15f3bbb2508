"""One module per job kind, with its specification, its result and its handler."""
