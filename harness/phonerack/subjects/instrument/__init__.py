"""An app's own benchmark as a subject: its APKs, their instrumentation, and androidx.benchmark's results."""
