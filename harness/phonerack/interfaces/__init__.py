"""All that the gate knows of what it tests. docs/development.md says how to add a kind of subject, or a check."""
