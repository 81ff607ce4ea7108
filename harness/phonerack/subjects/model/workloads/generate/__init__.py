"""The key `generate`: a decoder's token loop, with the encoder that may run before it."""
