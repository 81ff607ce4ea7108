"""Holding a device for a test: retries, the phones of a pool, and quarantine."""
