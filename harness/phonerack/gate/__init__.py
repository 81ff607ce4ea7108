"""One test, from its keys to its result: a loop over its checks, with retries and pools."""
