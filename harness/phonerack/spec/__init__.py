"""devices.yaml and SLO files, as frozen and validated objects."""
