"""Launching any subject: readiness, the launch loop, the vote on limits, and energy."""
