"""Tables in CSV or JSON, as any tool or person saves them."""
