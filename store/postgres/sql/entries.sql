-- Whatever writes, here and in ledger.sql, is a procedure with a transaction of its own, for two reasons.
-- It can choose READ COMMITTED, whatever the database's default, so that each statement sees what the last
-- holder of a row's lock did. And it commits before its answer is sent, so that a client that is paused or
-- cut off never holds a row.
--
-- Batches cannot deadlock: each takes rows of locks in order of key, and only then rows of entries in order of key.
--
-- None of these waits for the disk. A crash may undo the last writes, and so bring an older value back, but it also
-- ends the epoch that this value was stamped in.

CREATE OR REPLACE FUNCTION {schema}.get(p_keys bytea[]) RETURNS bytea[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
BEGIN
    RETURN ARRAY(
        SELECT (SELECT e.value FROM {schema}.entries e WHERE e.key = k.key AND e.expires > v_now)
        FROM unnest(p_keys) WITH ORDINALITY k (key, n) ORDER BY k.n);
END $$;

CREATE OR REPLACE PROCEDURE {schema}.lock(p_keys bytea[], p_owners text[], p_overs text[],
    INOUT o_holders text[] DEFAULT NULL, INOUT o_values bytea[] DEFAULT NULL) LANGUAGE plpgsql AS $$
DECLARE
    i integer;
BEGIN
    {begin};
    o_holders := p_owners;
    FOR i IN SELECT n FROM unnest(p_keys) WITH ORDINALITY k (key, n) ORDER BY key, n LOOP
        INSERT INTO {schema}.locks AS l VALUES (p_keys[i], clock_timestamp() + {lock_period}, p_owners[i])
        ON CONFLICT (key) DO UPDATE SET owner = excluded.owner, expires = excluded.expires
        WHERE l.owner IN (p_owners[i], p_overs[i]) OR l.expires <= clock_timestamp();
        IF NOT FOUND THEN
            -- ON CONFLICT has locked the row even so, and it is still there.
            o_holders[i] := (SELECT owner FROM {schema}.locks WHERE key = p_keys[i]);
        END IF;
    END LOOP;
    COMMIT;
    -- A write that released one of these locks committed its value with that, so this later snapshot has it.
    o_values := {schema}.get(p_keys);
END $$;

CREATE OR REPLACE PROCEDURE {schema}.renew(p_keys bytea[], p_owners text[]) LANGUAGE plpgsql AS $$
DECLARE
    i integer;
BEGIN
    {begin};
    FOR i IN SELECT n FROM unnest(p_keys) WITH ORDINALITY k (key, n) ORDER BY key LOOP
        UPDATE {schema}.locks SET expires = clock_timestamp() + {lock_period}
        WHERE key = p_keys[i] AND owner = p_owners[i] AND expires > clock_timestamp();
    END LOOP;
    COMMIT;
END $$;

CREATE OR REPLACE PROCEDURE {schema}.write(p_keys bytea[], p_owners text[], p_values bytea[], p_micros bigint[],
    p_deletes boolean[]) LANGUAGE plpgsql AS $$
DECLARE
    i integer;
    v_allowed integer[] := '{}';
    v_code text;
    v_message text;
BEGIN
    {begin};
    FOR i IN SELECT n FROM unnest(p_keys) WITH ORDINALITY k (key, n) ORDER BY key, n LOOP
        IF p_owners[i] <> '' THEN
            DELETE FROM {schema}.locks WHERE key = p_keys[i] AND owner = p_owners[i] AND expires > clock_timestamp();
            CONTINUE WHEN NOT FOUND;
        END IF;
        v_allowed := v_allowed || i;
    END LOOP;

    BEGIN
        FOREACH i IN ARRAY v_allowed LOOP
            IF p_deletes[i] THEN
                DELETE FROM {schema}.entries WHERE key = p_keys[i];
            ELSIF p_values[i] IS NOT NULL THEN
                INSERT INTO {schema}.entries
                VALUES (p_keys[i], clock_timestamp() + p_micros[i] * interval '1 microsecond', p_values[i])
                ON CONFLICT (key) DO UPDATE SET expires = excluded.expires, value = excluded.value;
            END IF;
        END LOOP;
    EXCEPTION WHEN OTHERS THEN
        -- The disk is full, say. The locks are released all the same.
        v_code := SQLSTATE;
        v_message := SQLERRM;
    END;
    COMMIT;

    IF v_code IS NOT NULL THEN
        RAISE USING ERRCODE = v_code, MESSAGE = v_message;
    END IF;
END $$;
