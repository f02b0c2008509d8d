"""Training scripts that come with skelly, written on its public API."""
