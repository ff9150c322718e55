"""The format of the state file, an SQLite database, and how it is opened."""

import sqlite3
from pathlib import Path

from mockprovider.problems import CannotStart

APPLICATION_ID = int.from_bytes(b"VMOm")

# A file's version is the number of these that it has run. Append; never edit a released one.
# A machine is one JSON document, so an optional new field needs no migration.
MIGRATIONS = (
    f"""
    PRAGMA application_id = {APPLICATION_ID};
    CREATE TABLE provider (site TEXT, created INTEGER, deleted INTEGER, next_address INTEGER);
    INSERT INTO provider VALUES ('mock-' || lower(hex(randomblob(6))), 0, 0, 0);
    CREATE TABLE machines (
        serial INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        machine BLOB NOT NULL,
        outcome BLOB NOT NULL,
        address TEXT NOT NULL UNIQUE,
        visible_at REAL NOT NULL,
        due_at REAL
    );
    CREATE INDEX machines_due ON machines (due_at) WHERE due_at IS NOT NULL;
    CREATE TABLE tags (
        serial INTEGER REFERENCES machines ON DELETE CASCADE,
        key TEXT,
        value TEXT NOT NULL,
        PRIMARY KEY (serial, key)
    ) WITHOUT ROWID;
    CREATE INDEX tags_search ON tags (key, value, serial);
    CREATE TABLE keys (key TEXT PRIMARY KEY, id TEXT, cancelled INTEGER NOT NULL) WITHOUT ROWID;
    CREATE TABLE journal (sequence INTEGER PRIMARY KEY, operation TEXT, id TEXT, tags BLOB);
    """,
    """
    UPDATE machines SET machine = CAST(json_patch(
        CAST(machine AS TEXT),
        '{"diskMiB":10240,"dataDisks":[],"networks":[],"snapshots":[],"restores":[]}'
    ) AS BLOB);
    ALTER TABLE machines
        ADD COLUMN guest BLOB NOT NULL DEFAULT '{"starts":0,"restores":0,"firstBoot":{}}';
    ALTER TABLE journal ADD COLUMN snapshot TEXT;
    CREATE TABLE snapshots (
        serial INTEGER PRIMARY KEY AUTOINCREMENT,
        machine TEXT NOT NULL REFERENCES machines (id) ON DELETE CASCADE,
        key TEXT NOT NULL,
        id TEXT UNIQUE,
        hardware BLOB,
        doomed INTEGER,
        due_at REAL,
        UNIQUE (machine, key)
    );
    CREATE INDEX snapshots_due ON snapshots (due_at) WHERE due_at IS NOT NULL
    """,
)


def connect(path: Path | None) -> sqlite3.Connection:
    """Open the state, in memory if there is no path, and bring it to the present version."""
    try:
        db = sqlite3.connect(path.absolute() if path else ":memory:", timeout=0)
        try:
            _prepare(db)
        except BaseException:
            db.close()
            raise
    except sqlite3.Error as error:
        busy = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
        cause = "another process is using it" if busy else error
        raise CannotStart(
            f"Cannot use the state file {path}: {cause}. Give --state another path."
        ) from None
    return db


def _prepare(db: sqlite3.Connection) -> None:
    # The lock is held until the process ends, so two mocks never share a file.
    db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
    application, version, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if tables and application != APPLICATION_ID:
        raise sqlite3.DatabaseError("it is another program's database")
    if version > len(MIGRATIONS):
        raise sqlite3.DatabaseError(
            f"it has format {version}, from a newer release; this one reads up to {len(MIGRATIONS)}"
        )
    # A commit reaches the kernel before the reply, which is all that surviving kill -9 takes.
    db.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON"
    )
    for reached, script in enumerate(MIGRATIONS[version:], start=version + 1):
        db.executescript(f"BEGIN; {script}; PRAGMA user_version = {reached}; COMMIT")
