"""The programs that load and time a model: how each gets onto its kind of device, and how it is launched."""
