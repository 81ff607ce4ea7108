"""From evidence to a verdict. It is pure: it uses no clock, file or device."""
