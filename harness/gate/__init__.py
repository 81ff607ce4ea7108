"""One test from start to result. Every loop is here."""
