"""How long a run takes: its plan, its budget, and the progress that it shows."""
