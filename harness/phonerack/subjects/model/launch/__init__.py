"""Launching a model: its files on the device, its run counts, its reference, and who is to blame for a failure."""
