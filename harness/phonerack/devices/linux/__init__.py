"""The devices that use the Python runner: this machine and Linux boards."""
