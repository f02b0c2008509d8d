"""Model artifacts as checkpoints, tied to a row only where that cannot be mistaken."""
