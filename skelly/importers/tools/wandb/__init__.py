"""W&B's run folders, and the tables that its site and its API export."""
