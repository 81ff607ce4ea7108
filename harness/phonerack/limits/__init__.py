"""`phonerack limits`: the limits that a run or a history suggests."""
