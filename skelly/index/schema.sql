CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
CREATE TABLE trials (
	trial_id TEXT NOT NULL,
	status TEXT NOT NULL,
	name TEXT,
	tags TEXT NOT NULL,
	started_at TEXT NOT NULL,
	ended_at TEXT,
	duration_s FLOAT NOT NULL,
	row_count INTEGER NOT NULL,
	_key INTEGER NOT NULL,
	PRIMARY KEY (_key)
);
CREATE UNIQUE INDEX _trials_by_id ON trials (trial_id);
CREATE TABLE params (
	trial_id TEXT NOT NULL,
	name TEXT NOT NULL,
	value,
	PRIMARY KEY (trial_id, name)
)
 WITHOUT ROWID;
CREATE TABLE _progress (
	trial INTEGER NOT NULL,
	stamp TEXT NOT NULL,
	damage TEXT,
	header TEXT NOT NULL,
	cursor TEXT NOT NULL, circumstances TEXT,
	PRIMARY KEY (trial)
);
CREATE TABLE _rows (
	trial INTEGER NOT NULL,
	"row" INTEGER NOT NULL,
	iteration INTEGER NOT NULL,
	logged_at FLOAT NOT NULL,
	PRIMARY KEY (trial, "row")
)
 WITHOUT ROWID;
CREATE TABLE _series (
	id INTEGER NOT NULL,
	trial INTEGER NOT NULL,
	name TEXT NOT NULL,
	summary TEXT NOT NULL, slot INTEGER DEFAULT 0 NOT NULL,
	PRIMARY KEY (id)
);
CREATE INDEX _series_by_trial ON _series (trial);
CREATE INDEX _series_by_name ON _series (name);
CREATE TABLE _values (
	series INTEGER NOT NULL,
	"row" INTEGER NOT NULL,
	value, present INTEGER DEFAULT 1 NOT NULL, value_1, value_2, value_3, value_4, value_5, value_6, value_7,
	PRIMARY KEY (series, "row")
)
 WITHOUT ROWID;
CREATE TABLE _blocks (
	series INTEGER NOT NULL,
	first_row INTEGER NOT NULL,
	kind TEXT NOT NULL,
	row_numbers BLOB NOT NULL,
	data BLOB NOT NULL,
	PRIMARY KEY (series, first_row)
);
CREATE VIEW metrics AS
SELECT t.trial_id, v.row, r.iteration, s.name,
    CASE s.slot WHEN 0 THEN v.value WHEN 1 THEN v.value_1 WHEN 2 THEN v.value_2
        WHEN 3 THEN v.value_3 WHEN 4 THEN v.value_4 WHEN 5 THEN v.value_5
        WHEN 6 THEN v.value_6 ELSE v.value_7 END AS value,
    r.logged_at
FROM _series AS s
JOIN trials AS t ON t._key = s.trial
CROSS JOIN _values AS v ON v.series = s.id - s.slot AND v.present & (1 << s.slot)
CROSS JOIN _rows AS r ON r.trial = s.trial AND r.row = v.row;
CREATE TABLE _marks (
	trial INTEGER NOT NULL,
	number INTEGER NOT NULL,
	row_count INTEGER NOT NULL,
	bytes_read INTEGER NOT NULL,
	cursor TEXT NOT NULL,
	summaries TEXT NOT NULL,
	PRIMARY KEY (trial, number)
);
CREATE TABLE _media_series (
	id INTEGER NOT NULL,
	trial INTEGER NOT NULL,
	name TEXT NOT NULL,
	kind TEXT NOT NULL,
	first INTEGER NOT NULL,
	PRIMARY KEY (id)
);
CREATE UNIQUE INDEX _media_series_by_trial ON _media_series (trial, name, kind);
CREATE TABLE _media (
	series INTEGER NOT NULL,
	iteration INTEGER NOT NULL,
	number INTEGER NOT NULL,
	logged_at FLOAT NOT NULL,
	count INTEGER NOT NULL,
	items BLOB NOT NULL
);
CREATE INDEX _media_by_series ON _media (series, iteration, number, count);
CREATE TABLE _media_lines (
	trial INTEGER NOT NULL,
	journal TEXT NOT NULL,
	line INTEGER NOT NULL,
	number INTEGER NOT NULL,
	PRIMARY KEY (trial, journal, line)
)
 WITHOUT ROWID;
INSERT INTO alembic_version VALUES ('0004');
