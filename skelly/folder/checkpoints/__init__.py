"""Checkpoints as they are stored: their records, which must stay, and holding them for a copy."""
