"""What a trial ran with: its command, code, packages and machine. See docs/guides/tracking.md."""
