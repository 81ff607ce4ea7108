"""Launching: plans, the launch loop, readiness, energy, the check of outputs and the proof of a provider."""
