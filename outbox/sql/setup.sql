-- Larder's outbox, version {version}. Running this again changes nothing.

DO $setup$
DECLARE
    v_schema oid;
    v_version integer;
BEGIN
    -- IF NOT EXISTS alone fails when two processes create the same thing at once.
    PERFORM pg_advisory_xact_lock({setup_lock});

    -- The catalogues are queried because to_regclass may answer from a cache that predates the wait.
    SELECT oid INTO v_schema FROM pg_namespace WHERE nspname = 'larder_outbox';
    IF EXISTS (SELECT FROM pg_class WHERE relnamespace = v_schema AND relname = 'larder_version') THEN
        SELECT max(version) INTO v_version FROM larder_outbox.larder_version;
        IF v_version > {version} THEN
            RAISE 'schema larder_outbox has version %, and this Larder knows only version {version}; upgrade Larder', v_version;
        END IF;
        -- A dump of the schema alone restores the objects without this row.
        IF v_version IS NULL AND has_table_privilege('larder_outbox.larder_version', 'INSERT') THEN
            INSERT INTO larder_outbox.larder_version VALUES ({version});
        END IF;
        RETURN;
    END IF;

    -- Even with IF NOT EXISTS this would need a right on the database, which a role that was given the schema may lack.
    IF v_schema IS NULL THEN
        CREATE SCHEMA larder_outbox;
    END IF;

    EXECUTE $objects$
{objects}
    $objects$;
    INSERT INTO larder_outbox.larder_version VALUES ({version});
END
$setup$;
