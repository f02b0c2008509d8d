"""How an attempt ends, and which status that gives it."""
