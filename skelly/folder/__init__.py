"""A project on disk: the only code that knows its files' names and contents."""
