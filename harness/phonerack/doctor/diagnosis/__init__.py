"""From what a device answered to what that means. Nothing here does any I/O."""
