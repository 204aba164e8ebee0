-- Keys and names are SHA-256 digests. Times are Unix microseconds.

-- A write gives its row the highest id, so the ids are in order of age.
CREATE TABLE entries (
    id      INTEGER PRIMARY KEY,
    key     BLOB NOT NULL UNIQUE,
    expires INTEGER NOT NULL,
    value   BLOB NOT NULL
) STRICT;
CREATE INDEX entries_by_expiry ON entries (expires);

CREATE TABLE locks (
    key     BLOB PRIMARY KEY,
    owner   TEXT NOT NULL,
    expires INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX locks_by_expiry ON locks (expires);

CREATE TABLE ledgers (
    id    INTEGER PRIMARY KEY,
    name  BLOB NOT NULL UNIQUE,
    epoch INTEGER NOT NULL,
    head  INTEGER NOT NULL,
    floor INTEGER NOT NULL,
    marks INTEGER NOT NULL -- how many it holds
) STRICT;

CREATE TABLE marks (
    ledger   INTEGER NOT NULL,
    tag      INTEGER NOT NULL,
    soft     INTEGER NOT NULL,
    position INTEGER NOT NULL,
    earlier  INTEGER NOT NULL,
    made     INTEGER NOT NULL,
    PRIMARY KEY (ledger, tag, soft)
) STRICT, WITHOUT ROWID;
CREATE INDEX marks_by_position ON marks (ledger, position);

CREATE TABLE leases (
    ledger   INTEGER NOT NULL,
    lease    TEXT NOT NULL,
    position INTEGER NOT NULL,
    expires  INTEGER NOT NULL,
    PRIMARY KEY (ledger, lease)
) STRICT, WITHOUT ROWID;
