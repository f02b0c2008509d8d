"""The reading side: frames, filters and the choice of the best trial."""
