"""What one timed run is: a single inference, or a decoder's whole token loop."""
