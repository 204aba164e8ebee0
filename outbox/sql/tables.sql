-- Every table has a primary key, without which a publication FOR ALL TABLES would forbid deleting from it.

CREATE TABLE larder_outbox.larder_version (version integer PRIMARY KEY);

-- What writers have recorded. They only insert, so they conflict with nobody. Ids commit
-- out of order and are never taken for a position. Truncating would have vacuum lock writers out.
CREATE TABLE larder_outbox.pending (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    soft boolean NOT NULL,
    size integer NOT NULL,
    tags text[] NOT NULL
) WITH (vacuum_truncate = false);

-- The ledgers that are drained into. backlog is the sum of the sizes of a ledger's deliveries.
CREATE TABLE larder_outbox.ledgers (
    name text PRIMARY KEY,
    expires timestamptz NOT NULL,
    backlog bigint NOT NULL DEFAULT 0
);

-- Each ledger's copy of what was pending, kept until that ledger has it.
CREATE TABLE larder_outbox.deliveries (
    ledger text REFERENCES larder_outbox.ledgers ON UPDATE CASCADE ON DELETE CASCADE,
    id bigint GENERATED ALWAYS AS IDENTITY,
    soft boolean NOT NULL,
    size integer NOT NULL,
    tags text[] NOT NULL,
    claim text,
    claimed_until timestamptz NOT NULL DEFAULT '-infinity',
    PRIMARY KEY (ledger, id)
) WITH (vacuum_truncate = false);

CREATE INDEX ON larder_outbox.deliveries (claim) WHERE claim IS NOT NULL;
