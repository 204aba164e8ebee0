-- Checks the schema, and creates what it lacks. Names in braces are filled in by setup.go.
--
-- It is sent as one message, so it is one transaction that never waits for its client.

-- Whoever waited for the lock below must see what its holder created.
SET TRANSACTION ISOLATION LEVEL READ COMMITTED;

DO $setup$
DECLARE
    v_tables CONSTANT name[] := '{larder_version, entries, locks, ledgers, marks, leases}';
    v_routines CONSTANT name[] := '{get, lock, renew, write, prune, incarnation, state, pack, stretch, find, sync}';
    v_schema oid;
    v_found name[];
    v_version integer;
    v_table name;
BEGIN
    IF pg_is_in_recovery() THEN
        RAISE 'the server is a standby; connect to the primary' USING ERRCODE = 'read_only_sql_transaction';
    END IF;

    -- A whole server or database may be read-only for the length of a switchover. A URL or a role stays so.
    IF current_setting('transaction_read_only')::boolean THEN
        CASE (SELECT source FROM pg_settings WHERE name = 'default_transaction_read_only')
        WHEN 'client' THEN
            RAISE 'the session is read-only; remove default_transaction_read_only from the URL or PGOPTIONS'
                USING ERRCODE = 'read_only_sql_transaction';
        WHEN 'user', 'database user' THEN
            RAISE 'role % is read-only; use another, or reset its default_transaction_read_only', session_user
                USING ERRCODE = 'read_only_sql_transaction';
        ELSE
        END CASE;
    END IF;

    -- IF NOT EXISTS alone fails when two processes create the same thing at once.
    PERFORM pg_advisory_xact_lock({lock});

    -- The catalogues are queried because to_regclass may answer from a cache that predates the wait.
    SELECT oid INTO v_schema FROM pg_namespace WHERE nspname = '{name}';
    v_found := ARRAY(
        SELECT relname FROM pg_class WHERE relnamespace = v_schema AND relname = ANY (v_tables)
        UNION
        SELECT proname FROM pg_proc WHERE pronamespace = v_schema AND proname = ANY (v_routines));

    IF 'larder_version' = ANY (v_found) THEN
        SELECT max(version) INTO v_version FROM {schema}.larder_version;
        IF v_version > {version} THEN
            RAISE 'schema {name} has version %, and this Larder knows only version {version}; upgrade Larder or choose another schema', v_version;
        END IF;
    ELSIF v_found <> '{}' THEN
        RAISE 'schema {name} is not Larder''s and already has "%"; choose another schema', v_found[1];
    END IF;

    IF v_version IS NULL OR NOT v_found @> (v_tables || v_routines) THEN
        -- Even with IF NOT EXISTS this would need a right on the database, which a role that was given the schema may lack.
        IF v_schema IS NULL THEN
            CREATE SCHEMA {schema};
        END IF;
        EXECUTE $objects$ {objects} $objects$;
        INSERT INTO {schema}.larder_version VALUES ({version}) ON CONFLICT DO NOTHING;
    END IF;

    FOREACH v_table IN ARRAY v_tables[2:] LOOP
        IF NOT (SELECT bool_and(has_table_privilege(format('{schema}.%I', v_table), privilege))
                FROM unnest('{SELECT, INSERT, UPDATE, DELETE}'::text[]) privilege) THEN
            RAISE 'permission denied: role % needs SELECT, INSERT, UPDATE and DELETE on {name}.%', current_user, v_table
                USING ERRCODE = 'insufficient_privilege';
        END IF;
    END LOOP;
END
$setup$;
