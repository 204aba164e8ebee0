-- incarnation changes whenever a ledger may have gone back in time without a recovery: the server was started, perhaps
-- on an older copy of its files, or has a new timeline, or a table was truncated or restored from a dump.
CREATE OR REPLACE FUNCTION {schema}.incarnation() RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_timeline text;
BEGIN
    IF pg_is_in_recovery() THEN
        RAISE 'the server is a standby; connect to the primary' USING ERRCODE = 'read_only_sql_transaction';
    END IF;
    BEGIN
        v_timeline := left(pg_walfile_name(pg_current_wal_lsn()), 8);
    EXCEPTION WHEN feature_not_supported OR insufficient_privilege OR object_not_in_prerequisite_state THEN
        -- A host may withhold these functions. A promotion still shows, since it empties the unlogged tables.
    END;
    RETURN concat_ws(' ', encode(timestamptz_send(pg_postmaster_start_time()), 'hex'), v_timeline,
        pg_relation_filenode('{schema}.ledgers'), pg_relation_filenode('{schema}.marks'),
        pg_relation_filenode('{schema}.leases'));
END $$;

-- state is all zeros for a ledger that has no current epoch.
--
-- It and its callers are STABLE, so that all their statements share one snapshot and need no lock. The snapshot may lack
-- a lease that is being taken. That lease's sync holds the ledger's row, so it answers with every mark seen here.
CREATE OR REPLACE FUNCTION {schema}.state(p_name bytea,
    OUT epoch bigint, OUT head bigint, OUT floor bigint, OUT acknowledged bigint) LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_incarnation text := {schema}.incarnation();
    v_now timestamptz := clock_timestamp();
BEGIN
    SELECT l.epoch, l.head, l.floor,
        -- Even the first epoch waits, since a schema that was dropped leaves no trace of its leases.
        CASE WHEN v_now < l.began + {lease_period} THEN 0
        ELSE coalesce((SELECT min(s.pos) FROM {schema}.leases s WHERE s.epoch = l.epoch AND s.expires > v_now), l.head) END
    INTO epoch, head, floor, acknowledged
    FROM {schema}.ledgers l WHERE l.name = p_name AND l.incarnation = v_incarnation;
    IF NOT FOUND THEN
        epoch := 0; head := 0; floor := 0; acknowledged := 0;
    END IF;
END $$;

-- pack writes a mark as unpackMarks, in ledger.go, reads it.
CREATE OR REPLACE FUNCTION {schema}.pack(tag bigint, pos bigint, earlier bigint, made timestamptz, soft boolean)
RETURNS bytea LANGUAGE sql AS $$
    SELECT int8send(tag) || int8send(pos) || int8send(earlier)
        || int8send(CASE WHEN soft THEN greatest(date_part('epoch', clock_timestamp() - made) * 1e6, 0)::bigint ELSE 0 END)
        || boolsend(soft)
$$;

-- stretch is step 4 of Sync. p_marked says that the call made the marks at the head.
CREATE OR REPLACE FUNCTION {schema}.stretch(p_name bytea, p_epoch bigint, p_position bigint, p_marked boolean,
    OUT o_epoch bigint, OUT o_from bigint, OUT o_through bigint, OUT o_head bigint, OUT o_acknowledged bigint,
    OUT o_marks bytea) LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_floor bigint;
BEGIN
    SELECT * INTO o_epoch, o_head, v_floor, o_acknowledged FROM {schema}.state(p_name);
    o_from := CASE WHEN p_epoch = o_epoch THEN p_position ELSE 0 END;
    IF p_epoch = 0 OR o_from < v_floor THEN
        o_from := o_head - p_marked::integer;
    END IF;
    o_through := o_head;
    IF o_from < o_head THEN
        o_through := coalesce((SELECT pos FROM {schema}.marks WHERE epoch = o_epoch AND pos > o_from
                               ORDER BY pos OFFSET {max_batch_marks} - 1 LIMIT 1), o_head);
        SELECT string_agg({schema}.pack(tag, pos, earlier, made, soft), '' ORDER BY pos) INTO o_marks
        FROM {schema}.marks WHERE epoch = o_epoch AND pos > o_from AND pos <= o_through;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION {schema}.find(p_name bytea, p_tags bigint[],
    OUT o_epoch bigint, OUT o_from bigint, OUT o_through bigint, OUT o_head bigint, OUT o_acknowledged bigint,
    OUT o_marks bytea) LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT * INTO o_epoch, o_head, o_from, o_acknowledged FROM {schema}.state(p_name);
    o_through := o_head;
    -- "+ 0" hides the index by position. A new epoch is not in the statistics, so scanning all of it looks free.
    SELECT string_agg({schema}.pack(tag, pos, earlier, made, soft), '' ORDER BY pos) INTO o_marks
    FROM {schema}.marks WHERE tag = ANY (p_tags) AND epoch + 0 = o_epoch;
END $$;

CREATE OR REPLACE PROCEDURE {schema}.sync(p_name bytea, p_epoch bigint, p_position bigint, p_lease text,
    p_release boolean, p_hard bigint[], p_soft bigint[], p_new_epoch bigint, p_max_marks bigint, p_channel text,
    INOUT o_epoch bigint DEFAULT NULL, INOUT o_from bigint DEFAULT NULL, INOUT o_through bigint DEFAULT NULL,
    INOUT o_head bigint DEFAULT NULL, INOUT o_acknowledged bigint DEFAULT NULL, INOUT o_marks bytea DEFAULT NULL)
LANGUAGE plpgsql AS $$
DECLARE
    v_marked CONSTANT boolean := cardinality(p_hard) + cardinality(p_soft) > 0;
    v_incarnation CONSTANT text := {schema}.incarnation();
    v_patience CONSTANT text := current_setting('synchronous_commit');
    l record;
    v_before record;
    v_count bigint;
    v_cut bigint;
BEGIN
    -- A node without a lease asks on every read, so that takes no lock and writes nothing.
    IF NOT v_marked AND p_lease = '' THEN
        SELECT * INTO o_epoch, o_from, o_through, o_head, o_acknowledged, o_marks
        FROM {schema}.stretch(p_name, p_epoch, p_position, false);
        IF o_epoch <> 0 AND o_from <= o_head THEN
            RETURN;
        END IF;
    END IF;

    -- A lease need not wait for the disk: whatever loses it also ends the epoch, and the next one waits it out.
    {begin};

    -- The row's lock puts positions in commit order. Leases take it too: otherwise a mark and a new lease
    -- could each miss the other, and the mark would count as acknowledged by a node that had not seen it.
    LOOP
        SELECT * INTO l FROM {schema}.ledgers WHERE name = p_name FOR UPDATE;
        EXIT WHEN FOUND;
        INSERT INTO {schema}.ledgers VALUES (p_name, '', 0, clock_timestamp()) ON CONFLICT DO NOTHING;
    END LOOP;
    SELECT * INTO v_before FROM {schema}.state(p_name);

    IF l.incarnation <> v_incarnation OR (l.epoch = p_epoch AND l.head < p_position) THEN
        UPDATE {schema}.ledgers
        SET incarnation = v_incarnation, epoch = p_new_epoch, began = clock_timestamp(), head = 0, floor = 0, marks = 0
        WHERE name = p_name RETURNING * INTO l;
    END IF;

    IF v_marked THEN
        -- The server's own setting is kept if it waits at all, since it may also wait for standbys.
        PERFORM set_config('synchronous_commit', CASE v_patience WHEN 'off' THEN 'on' ELSE v_patience END, true);
        l.head := l.head + 1;
        WITH marked AS (
            INSERT INTO {schema}.marks AS m
            SELECT t.tag, l.epoch, l.head, 0, clock_timestamp(), t.soft
            FROM (SELECT unnest(p_hard), false UNION SELECT unnest(p_soft), true) t (tag, soft)
            ON CONFLICT (tag, epoch, soft) DO UPDATE SET earlier = m.pos, pos = excluded.pos, made = excluded.made
            RETURNING m.earlier)
        SELECT count(*) INTO v_count FROM marked WHERE earlier = 0;
        l.marks := l.marks + v_count;

        IF l.marks > p_max_marks THEN
            -- Whole positions go, never the newest, and only so many at once in case the cap was lowered.
            SELECT max(pos) INTO v_cut FROM (
                SELECT pos FROM {schema}.marks WHERE epoch = l.epoch AND pos > l.floor AND pos < l.head
                ORDER BY pos LIMIT least(l.marks - p_max_marks, 4 * {max_batch_marks})) oldest;
            DELETE FROM {schema}.marks WHERE epoch = l.epoch AND pos > l.floor AND pos <= v_cut;
            GET DIAGNOSTICS v_count = ROW_COUNT;
            l.marks := l.marks - v_count;
            l.floor := coalesce(v_cut, l.floor);
        END IF;
        UPDATE {schema}.ledgers SET head = l.head, floor = l.floor, marks = l.marks WHERE name = p_name;
    END IF;

    IF p_release THEN
        DELETE FROM {schema}.leases WHERE epoch = l.epoch AND lease = p_lease;
    ELSIF p_lease <> '' THEN
        INSERT INTO {schema}.leases
        VALUES (l.epoch, CASE WHEN p_epoch = l.epoch THEN p_position ELSE l.head END, clock_timestamp() + {lease_period}, p_lease)
        ON CONFLICT (epoch, lease) DO UPDATE SET pos = excluded.pos, expires = excluded.expires;
    END IF;

    SELECT * INTO o_epoch, o_from, o_through, o_head, o_acknowledged, o_marks
    FROM {schema}.stretch(p_name, p_epoch, p_position, v_marked);
    IF o_epoch <> l.epoch THEN -- a table was truncated or rewritten since v_incarnation was read
        RAISE 'the epoch ended during the call' USING ERRCODE = 'serialization_failure';
    END IF;
    IF (o_epoch, o_head, o_acknowledged) <> (v_before.epoch, v_before.head, v_before.acknowledged) THEN
        PERFORM pg_notify(p_channel, '');
    END IF;
    COMMIT;
END $$;
