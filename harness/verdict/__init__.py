"""From the values so far to a decision. Pure: no clock, file or device."""
