"""One interface over phones and this machine."""
