# This machine, and every phone that is attached. docs/devices.md has the other keys.
discover: true
devices:
  host: {kind: host}
