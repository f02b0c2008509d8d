"""What the framework loggers have in common."""
