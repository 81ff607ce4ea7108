"""Plumbing that every layer uses: the cache, paths, progress, the clock and child processes."""
