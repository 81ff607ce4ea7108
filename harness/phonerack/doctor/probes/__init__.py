"""One file for each topic. A probe asks a device something, and pure functions beside it diagnose the answer."""
