"""The kinds of subject that a test can measure. Each has a folder, and `kinds.py` lists them."""
