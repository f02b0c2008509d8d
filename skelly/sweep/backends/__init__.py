"""Where a sweep's jobs run."""
