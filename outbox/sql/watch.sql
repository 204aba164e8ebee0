
-- Returns the body of a table's trigger function. It is written out for each table so that its plans are cached.
CREATE FUNCTION larder_outbox.trigger_sql(p_table regclass, p_hard text[], p_soft text[], p_bulk text[], p_by_row boolean) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_collect text := '';
    v_case record;
BEGIN
    FOR v_case IN SELECT * FROM (VALUES
        ('INSERT', false, '{new_rows}'::text[]), ('UPDATE', false, '{old_rows, new_rows}'), ('DELETE', false, '{old_rows}'),
        ('INSERT', true, '{NEW}'), ('UPDATE', true, '{OLD, NEW}'), ('DELETE', true, '{OLD}')
    ) c (operation, by_row, sources) WHERE by_row = p_by_row LOOP
        v_collect := v_collect || format(E'\n        WHEN %L THEN\n            v_hard := %s;\n            v_soft := %s;', v_case.operation,
            larder_outbox.tags_sql(p_table, p_hard, VARIADIC v_case.sources), larder_outbox.tags_sql(p_table, p_soft, VARIADIC v_case.sources));
    END LOOP;

    RETURN format($body$
DECLARE
    v_hard text[];
    v_soft text[];
    v_bulk boolean := false;
    v_count bigint := 0;
BEGIN
    -- A row's trigger cannot see its statement, so it counts the tags of the transaction.
    IF TG_LEVEL = 'ROW' THEN
        v_count := coalesce(nullif(current_setting('larder.' || TG_NAME, true), ''), '0');
        IF v_count > {bulk_tags} THEN
            RETURN NULL;
        END IF;
    END IF;

    BEGIN
        CASE TG_OP%s
        ELSE
            v_bulk := true;
        END CASE;
    EXCEPTION WHEN syntax_error_or_access_rule_violation THEN
        -- A migration has changed a column. The write must not fail for that, nor go unnoticed.
        RAISE WARNING 'larder: call larder_outbox.watch again for %%: %%', TG_RELID::regclass, SQLERRM;
        v_bulk := true;
    END;

    v_count := CASE WHEN v_bulk THEN {bulk_tags} + 1 ELSE v_count + cardinality(v_hard) + cardinality(v_soft) END;
    IF TG_LEVEL = 'ROW' THEN
        PERFORM set_config('larder.' || TG_NAME, v_count::text, true);
    END IF;
    IF v_count > {bulk_tags} THEN
        PERFORM larder_outbox.%s(VARIADIC %L::text[]);
        RETURN NULL;
    END IF;
    IF v_hard <> '{}' THEN
        PERFORM larder_outbox.invalidate(VARIADIC v_hard);
    END IF;
    IF v_soft <> '{}' THEN
        PERFORM larder_outbox.expire(VARIADIC v_soft);
    END IF;
    RETURN NULL;
END
$body$, v_collect, CASE WHEN cardinality(p_hard) > 0 THEN 'invalidate' ELSE 'expire' END, p_bulk);
END $$;

CREATE FUNCTION larder_outbox.unwatch(watched regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    v_function regprocedure;
BEGIN
    -- The table's own function, and not that of its parent. Also those whose tables have been dropped.
    FOR v_function IN
        SELECT p.oid FROM pg_proc p
        WHERE pronamespace = 'larder_outbox'::regnamespace AND proname ~ '^larder_[0-9a-f]{12}$' AND (
            EXISTS (SELECT FROM pg_trigger WHERE tgfoid = p.oid AND tgrelid = watched AND tgparentid = 0 AND tgname !~ '_truncate$')
            OR pg_has_role(proowner, 'USAGE') AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgfoid = p.oid AND tgname !~ '_truncate$'))
    LOOP
        EXECUTE format('DROP FUNCTION IF EXISTS %s CASCADE', v_function);
    END LOOP;
END $$;

-- It runs as its caller, and so does the function that it creates. Writers then need no right at all,
-- and nobody's casts or triggers run as the schema's owner.
CREATE FUNCTION larder_outbox.watch(
    watched regclass, invalidate text[] DEFAULT '{}', expire text[] DEFAULT '{}', bulk text[] DEFAULT '{larder:all}'
) RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_class pg_class;
    v_by_row boolean;
    v_name text := 'larder_' || left(md5(watched::text), 12);
    v_trigger record;
BEGIN
    SELECT * INTO v_class FROM pg_class WHERE oid = watched;
    IF NOT FOUND OR v_class.relkind NOT IN ('r', 'p') THEN
        RAISE '% is not a table', watched USING ERRCODE = 'wrong_object_type';
    ELSIF v_class.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = watched) THEN
        RAISE 'other tables inherit from %, and its triggers would miss their rows; watch those tables', watched USING ERRCODE = 'wrong_object_type';
    ELSIF coalesce(cardinality(invalidate || expire), 0) = 0 THEN
        RAISE 'give % at least one template, such as %', watched, 'product:{id}' USING ERRCODE = 'invalid_parameter_value';
    ELSIF coalesce(cardinality(bulk), 0) = 0 OR EXISTS (SELECT FROM unnest(bulk) tag WHERE coalesce(tag, '') ~ '^$|\{.*\}') THEN
        RAISE 'bulk needs at least one tag, and cannot name a column' USING ERRCODE = 'invalid_parameter_value';
    ELSIF NOT has_function_privilege('larder_outbox.invalidate(text[])', 'EXECUTE') OR NOT has_function_privilege('larder_outbox.expire(text[])', 'EXECUTE') THEN
        RAISE 'permission denied: role % needs EXECUTE on larder_outbox.invalidate and larder_outbox.expire', current_user
            USING ERRCODE = 'insufficient_privilege';
    END IF;
    -- A statement's trigger fires only for the table that the statement names, and a new partition does not get it.
    v_by_row := v_class.relkind = 'p' OR EXISTS (SELECT FROM pg_inherits WHERE inhrelid = watched);
    -- Tags without a column cost nothing to keep, however many rows change.
    bulk := bulk || ARRAY(
        SELECT replace(replace(tag, '{{', '{'), '}}', '}') FROM unnest(invalidate || expire) tag WHERE tag ~ '^([^{}]|\{\{|\}\})+$');

    PERFORM larder_outbox.unwatch(watched);
    -- Names are the same in every database, for those who compare schemas. A table that was renamed may have this one.
    WHILE to_regproc('larder_outbox.' || v_name) IS NOT NULL LOOP
        v_name := 'larder_' || left(md5(v_name), 12);
    END LOOP;
    EXECUTE format('CREATE FUNCTION larder_outbox.%I() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER '
        'SET search_path = pg_catalog, pg_temp SET jit = off AS %L', v_name, larder_outbox.trigger_sql(watched, invalidate, expire, bulk, v_by_row));
    EXECUTE format('REVOKE ALL ON FUNCTION larder_outbox.%I FROM PUBLIC', v_name);

    FOR v_trigger IN
        SELECT watched AS target, suffix, event, firing FROM (VALUES
            (false, '_insert', 'INSERT', 'REFERENCING NEW TABLE AS new_rows'),
            (false, '_update', 'UPDATE', 'REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows'),
            (false, '_delete', 'DELETE', 'REFERENCING OLD TABLE AS old_rows'),
            (true, '_row', 'INSERT OR UPDATE OR DELETE', 'FOR EACH ROW')
        ) t (by_row, suffix, event, firing) WHERE by_row = v_by_row
        UNION ALL
        SELECT oid, '_truncate', 'TRUNCATE', '' FROM pg_class
        WHERE relkind <> 'f' AND (oid = watched OR oid IN (SELECT relid FROM pg_partition_tree(watched)))
    LOOP
        EXECUTE format('CREATE TRIGGER %I AFTER %s ON %s %s EXECUTE FUNCTION larder_outbox.%I()',
            v_name || v_trigger.suffix, v_trigger.event, v_trigger.target, v_trigger.firing, v_name);
    END LOOP;
END $$;
