"""Why a test is slow or wrong, and what is in a model. Nothing here changes a verdict."""
