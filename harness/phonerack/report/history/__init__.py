"""What all the nights of a history show: each test's trend, its steps, and the health of the rack."""
