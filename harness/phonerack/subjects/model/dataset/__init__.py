"""The key `dataset`: running its samples on the device, and scoring them."""
