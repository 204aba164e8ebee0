-- Keys and names are SHA-256 digests.

CREATE TABLE IF NOT EXISTS {schema}.larder_version (version integer PRIMARY KEY);

CREATE TABLE IF NOT EXISTS {schema}.entries (
    key     bytea PRIMARY KEY,
    expires timestamptz NOT NULL,
    value   bytea NOT NULL
);
CREATE INDEX IF NOT EXISTS entries_by_expiry ON {schema}.entries (expires);

CREATE UNLOGGED TABLE IF NOT EXISTS {schema}.locks (
    key     bytea PRIMARY KEY,
    expires timestamptz NOT NULL,
    owner   text NOT NULL
);

-- Postgres empties an unlogged table whenever it recovers, which ends every epoch.
-- Nothing else shows a backend's crash: the start time and the timeline survive it.
CREATE UNLOGGED TABLE IF NOT EXISTS {schema}.ledgers (
    name        bytea PRIMARY KEY,
    incarnation text NOT NULL,
    epoch       bigint NOT NULL,
    began       timestamptz NOT NULL,
    head        bigint NOT NULL DEFAULT 0,
    floor       bigint NOT NULL DEFAULT 0,
    marks       bigint NOT NULL DEFAULT 0 -- how many it holds
);

-- Marks and leases belong to an epoch, not to a name, so a new epoch need not wait for the old one's to be deleted.
CREATE TABLE IF NOT EXISTS {schema}.marks (
    tag     bigint NOT NULL,
    epoch   bigint NOT NULL,
    pos     bigint NOT NULL,
    earlier bigint NOT NULL,
    made    timestamptz NOT NULL,
    soft    boolean NOT NULL,
    PRIMARY KEY (tag, epoch, soft)
);
CREATE INDEX IF NOT EXISTS marks_by_position ON {schema}.marks (epoch, pos);

CREATE UNLOGGED TABLE IF NOT EXISTS {schema}.leases (
    epoch   bigint NOT NULL,
    pos     bigint NOT NULL,
    expires timestamptz NOT NULL,
    lease   text NOT NULL,
    PRIMARY KEY (epoch, lease)
);
