
-- The drainers' side. Their calls take turns, and each commits before it answers,
-- so a drainer that is frozen holds no lock. Writers take no part in this.

CREATE PROCEDURE larder_outbox.take_turn() LANGUAGE plpgsql AS $$
BEGIN
    -- Whatever the role's default: a turn must see the one before it, and must take no predicate lock that could fail a writer.
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    -- A turn that a crash undoes is only made again.
    SET LOCAL synchronous_commit = off;
    -- These tables are nearly empty one moment and huge the next, so their statistics mislead.
    SET LOCAL enable_seqscan = off;
    SET LOCAL jit = off;
    PERFORM pg_advisory_xact_lock({turn_lock});
END $$;

-- Replaces all that waits for a ledger with one tag that covers it.
CREATE FUNCTION larder_outbox.collapse(p_ledger text) RETURNS void LANGUAGE sql AS $$
    WITH gone AS (DELETE FROM larder_outbox.deliveries WHERE ledger = p_ledger RETURNING soft)
    INSERT INTO larder_outbox.deliveries (ledger, soft, size, tags)
    SELECT p_ledger, coalesce(bool_and(soft), false), 1, '{larder:all}' FROM gone;
    UPDATE larder_outbox.ledgers SET backlog = 1 WHERE name = p_ledger;
$$;

-- Signs a ledger up. p_previous is what it was called before its store restarted.
CREATE PROCEDURE larder_outbox.enrol(p_ledger text, p_previous text, p_life_ms bigint) LANGUAGE plpgsql AS $$
BEGIN
    CALL larder_outbox.take_turn();
    IF NOT EXISTS (SELECT FROM larder_outbox.ledgers WHERE name = p_ledger) THEN
        UPDATE larder_outbox.ledgers SET name = p_ledger WHERE name = p_previous;
        IF NOT FOUND THEN
            INSERT INTO larder_outbox.ledgers VALUES (p_ledger, clock_timestamp() + p_life_ms * interval '1 millisecond');
            -- Nobody can say what went to other ledgers while this one was away.
            PERFORM larder_outbox.collapse(p_ledger);
        END IF;
    END IF;
    COMMIT;
END $$;

CREATE PROCEDURE larder_outbox.leave(p_ledger text) LANGUAGE plpgsql AS $$
BEGIN
    CALL larder_outbox.take_turn();
    DELETE FROM larder_outbox.ledgers WHERE name = p_ledger;
    COMMIT;
END $$;

-- Gives every ledger a copy of the oldest pending tags, each tag once.
CREATE FUNCTION larder_outbox.distribute() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM larder_outbox.ledgers WHERE expires < clock_timestamp();

    WITH moved AS (
        DELETE FROM larder_outbox.pending WHERE id = ANY (ARRAY(
            SELECT id FROM (
                SELECT id, sum(size) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) AS total
                FROM larder_outbox.pending ORDER BY id LIMIT {step_tags}
            ) oldest WHERE total <= {step_tags}))
        RETURNING soft, tags
    ), once AS (
        SELECT tag, bool_and(soft) AS soft, sum(larder_outbox.size(tag)) OVER (ROWS UNBOUNDED PRECEDING) AS total
        FROM moved, unnest(tags) tag GROUP BY tag
    ), chunks AS (
        SELECT soft, sum(larder_outbox.size(tag)) AS size, array_agg(tag) AS tags FROM once GROUP BY soft, (total - 1) / {row_tags}
    ), copied AS (
        INSERT INTO larder_outbox.deliveries (ledger, soft, size, tags) SELECT name, soft, size, tags FROM larder_outbox.ledgers, chunks
    )
    UPDATE larder_outbox.ledgers SET backlog = backlog + (SELECT coalesce(sum(size), 0) FROM chunks);

    PERFORM larder_outbox.collapse(name) FROM larder_outbox.ledgers WHERE backlog > {max_backlog};
END $$;

-- Claims a batch of a ledger's tags. If the claim is not settled in time, another drainer gets them.
CREATE PROCEDURE larder_outbox.take(
    p_ledger text, p_life_ms bigint, p_claim text,
    INOUT o_enrolled boolean DEFAULT NULL, INOUT o_hard bytea[] DEFAULT NULL, INOUT o_soft bytea[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    v_life CONSTANT interval := p_life_ms * interval '1 millisecond';
BEGIN
    CALL larder_outbox.take_turn();
    o_enrolled := EXISTS (SELECT FROM larder_outbox.ledgers WHERE name = p_ledger);
    IF o_enrolled THEN
        -- Only now and then, so that an idle poll writes nothing.
        UPDATE larder_outbox.ledgers SET expires = clock_timestamp() + v_life
        WHERE name = p_ledger AND expires < clock_timestamp() + v_life * 0.8;

        IF EXISTS (SELECT FROM larder_outbox.pending) THEN
            PERFORM larder_outbox.distribute();
        END IF;

        WITH claimed AS (
            UPDATE larder_outbox.deliveries SET claim = p_claim, claimed_until = clock_timestamp() + {claim_period}
            WHERE ledger = p_ledger AND id = ANY (ARRAY(
                SELECT id FROM (
                    SELECT id, sum(size) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) AS total FROM larder_outbox.deliveries
                    WHERE ledger = p_ledger AND claimed_until < clock_timestamp() ORDER BY id LIMIT {batch_tags}
                ) oldest WHERE total <= {batch_tags}))
            RETURNING soft, tags
        )
        SELECT array_agg(larder_outbox.bytes(tag)) FILTER (WHERE NOT soft), array_agg(larder_outbox.bytes(tag)) FILTER (WHERE soft)
        INTO o_hard, o_soft FROM claimed, unnest(tags) tag;
    END IF;
    COMMIT;
END $$;

-- Ends a claim. It goes by the claim and not by ids, which a crash or a failover can issue twice.
CREATE PROCEDURE larder_outbox.settle(p_claim text, p_recorded boolean) LANGUAGE plpgsql AS $$
BEGIN
    CALL larder_outbox.take_turn();
    IF p_recorded THEN
        WITH gone AS (DELETE FROM larder_outbox.deliveries WHERE claim = p_claim RETURNING ledger, size)
        UPDATE larder_outbox.ledgers SET backlog = backlog - total
        FROM (SELECT ledger, sum(size) AS total FROM gone GROUP BY ledger) settled WHERE name = ledger;
    ELSE
        UPDATE larder_outbox.deliveries SET claim = NULL, claimed_until = '-infinity' WHERE claim = p_claim;
    END IF;
    COMMIT;
END $$;
