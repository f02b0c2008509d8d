"""Which code a trial ran, as a short id. See docs/guides/comparing.md."""
