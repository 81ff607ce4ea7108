"""`phonerack tune`: races the settings of one case, and chooses among those that pass it."""
