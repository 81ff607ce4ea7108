"""One launch and its samples."""
