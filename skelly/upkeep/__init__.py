"""Looking after a project: finding damage, relabelling trials, and deleting safely."""
