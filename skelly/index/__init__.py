"""The SQLite index over a project's folder: the only code that knows its tables and blocks."""
