"""From results to text. Never touches a device."""
