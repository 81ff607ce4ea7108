"""What passes between this machine and a runner. device_apps/PROTOCOL.md is the specification."""
