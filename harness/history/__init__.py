"""Earlier nights, accepted references, and the old side of a pull request."""
