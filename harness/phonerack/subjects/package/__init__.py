"""The size of an app, or of the parts that a feature adds to one."""
