-- prune deletes up to p_step dead rows of each table, and says whether there may be more.
-- It skips locked rows, so it waits for no batch and cannot be part of a deadlock.
CREATE OR REPLACE PROCEDURE {schema}.prune(p_step bigint, INOUT o_more boolean DEFAULT NULL) LANGUAGE plpgsql AS $$
DECLARE
    v_table text;
    v_count bigint;
    v_epoch bigint := 0;
BEGIN
    o_more := false;
    FOREACH v_table IN ARRAY '{entries, locks, leases}'::text[] LOOP
        {begin};
        EXECUTE format('DELETE FROM {schema}.%1$I WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM {schema}.%1$I WHERE expires <= now() ORDER BY expires LIMIT $1 FOR UPDATE SKIP LOCKED))', v_table)
        USING p_step;
        GET DIAGNOSTICS v_count = ROW_COUNT;
        o_more := o_more OR v_count = p_step;
    END LOOP;

    {begin};
    DELETE FROM {schema}.ledgers WHERE name = ANY (ARRAY(
        SELECT name FROM {schema}.ledgers WHERE incarnation <> (SELECT {schema}.incarnation())
        LIMIT p_step FOR UPDATE SKIP LOCKED));

    -- This hops through the index from epoch to epoch. An epoch's row is committed no later than its first
    -- mark, so marks without one are those of an epoch that has ended.
    {begin};
    LOOP
        SELECT min(epoch) INTO v_epoch FROM {schema}.marks WHERE epoch > v_epoch;
        EXIT WHEN v_epoch IS NULL;
        CONTINUE WHEN EXISTS (SELECT FROM {schema}.ledgers WHERE epoch = v_epoch);
        DELETE FROM {schema}.marks WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM {schema}.marks WHERE epoch = v_epoch LIMIT p_step FOR UPDATE SKIP LOCKED));
        IF FOUND THEN
            o_more := true;
            EXIT;
        END IF;
    END LOOP;
    COMMIT;
END $$;
