"""Each probe asks a device something, and leaves the meaning of the answer to `diagnosis`."""
