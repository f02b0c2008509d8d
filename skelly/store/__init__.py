"""The files of a project and the SQLite index over them."""
