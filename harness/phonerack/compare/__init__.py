"""Finding a test's old sides, and comparing it with each."""
