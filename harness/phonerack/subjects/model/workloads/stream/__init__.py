"""The key `state`: calls that each get some of their inputs from the call before."""
