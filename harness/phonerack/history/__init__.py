"""Earlier nights, the sides that were accepted, and files as they were at a merge base."""
