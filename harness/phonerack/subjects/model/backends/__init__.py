"""The inference runtimes. All that is particular to one of them is in its own folder."""
