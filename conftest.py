pytest_plugins = ["phonerack.plugin", "pytester"]
