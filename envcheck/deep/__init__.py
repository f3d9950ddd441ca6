"""--deep: what the framework really did, set against the prediction."""
