"""A floor: a SQLite row for each value, and a commit for each call, with a write-ahead log."""

import sqlite3


def run(project, number, train):
    database = sqlite3.connect(f"{project}.db")
    database.execute("PRAGMA journal_mode = WAL")
    database.execute("PRAGMA synchronous = NORMAL")
    database.execute("CREATE TABLE IF NOT EXISTS metrics (trial, step, name, value)")

    def log(step, row):
        with database:
            values = [(number, step, name, value) for name, value in row.items()]
            database.executemany("INSERT INTO metrics VALUES (?, ?, ?, ?)", values)

    train(log)
    database.close()


def frame(project):
    import pandas as pd

    return pd.read_sql("SELECT * FROM metrics", sqlite3.connect(f"{project}.db"))


def best(project):
    query = "SELECT trial, min(value) FROM metrics WHERE name = 'loss'"
    return sqlite3.connect(f"{project}.db").execute(query).fetchone()
