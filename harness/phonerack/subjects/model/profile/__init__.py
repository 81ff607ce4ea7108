"""Which operators a model's time went to, and how that changed."""
