"""`phonerack doctor`: tries everything that tests need of a device, and says what to fix."""
