
-- Returns the SQL for a column's value as text and, for an array, the join that gives its elements.
CREATE FUNCTION larder_outbox.column_sql(p_table regclass, p_column text, p_row text, OUT o_text text, OUT o_join text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v_column pg_attribute;
    v_type pg_type;
BEGIN
    SELECT * INTO v_column FROM pg_attribute WHERE attrelid = p_table AND attnum > 0 AND NOT attisdropped AND attname::text = p_column;
    IF NOT FOUND THEN
        RAISE 'table % has no column "%"', p_table, p_column USING ERRCODE = 'undefined_column', HINT = (
            SELECT 'It has ' || string_agg(attname, ', ' ORDER BY attnum) || '.'
            FROM pg_attribute WHERE attrelid = p_table AND attnum > 0 AND NOT attisdropped);
    END IF;

    o_text := format('%s.%I', p_row, p_column);
    SELECT * INTO v_type FROM pg_type WHERE oid = v_column.atttypid;
    WHILE v_type.typtype = 'd' OR (v_type.typcategory = 'A' AND o_join IS NULL) LOOP
        IF v_type.typtype <> 'd' THEN
            o_join := format(', unnest(%s) a%s (element)', o_text, v_column.attnum);
            o_text := format('a%s.element', v_column.attnum);
        END IF;
        SELECT * INTO v_type FROM pg_type WHERE oid = CASE v_type.typtype WHEN 'd' THEN v_type.typbasetype ELSE v_type.typelem END;
    END LOOP;

    IF v_type.oid = 'date'::regtype THEN
        o_text := format('to_char(%s::timestamp, %L)', o_text, 'YYYY-MM-DD'); -- whatever the writer's DateStyle
    ELSIF v_type.typcategory IN ('S', 'E') OR v_type.oid = ANY ('{int2, int4, int8, numeric, uuid, bool}'::regtype[]) THEN
        o_text := o_text || '::text';
    ELSE
        RAISE 'column "%" of % has type %, which languages print in different ways', p_column, p_table, v_type.oid::regtype
            USING ERRCODE = 'datatype_mismatch', HINT = 'Use an integer, numeric, text, uuid, boolean, date or enum column, or an array of those.';
    END IF;
    -- The column's own collation might take two tags for one.
    o_text := o_text || ' COLLATE "C"';
END $$;

-- Returns a query for a template's tags. p_rows is a transition table, or a row trigger's OLD or NEW.
CREATE FUNCTION larder_outbox.template_sql(p_table regclass, p_template text, p_rows text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- A doubled brace, a column in quotes, a column, or other text.
    v_token CONSTANT text := '\{\{|\}\}|\{"(?:[^"]|"")+"\}|\{[^{}]+\}|[^{}]+';
    v_user CONSTANT text := substring(p_template FROM '^user\((\{.+\})\)$');
    v_piece text;
    v_name text;
    v_column record;
    v_parts text[];
    v_joins text[] := '{}';
BEGIN
    IF coalesce(p_template, '') = '' OR regexp_replace(coalesce(v_user, p_template), v_token, '', 'g') <> '' THEN
        RAISE 'the template % is empty or has a stray brace', quote_nullable(p_template)
            USING ERRCODE = 'invalid_parameter_value', HINT = 'Write a column as {name}, and a brace itself twice.';
    END IF;

    FOR v_piece IN SELECT found_text[1] FROM regexp_matches(coalesce(v_user, p_template), v_token, 'g') found_text LOOP
        IF v_piece IN ('{{', '}}') THEN
            v_parts := v_parts || quote_literal(left(v_piece, 1));
        ELSIF left(v_piece, 1) <> '{' THEN
            v_parts := v_parts || quote_literal(v_piece);
        ELSE
            v_name := coalesce(replace(substring(v_piece FROM '^\{"(.+)"\}$'), '""', '"'), substring(v_piece FROM '^\{(.+)\}$'));
            v_column := larder_outbox.column_sql(p_table, v_name, p_rows);
            v_parts := v_parts || v_column.o_text;
            v_joins := array_remove(v_joins, v_column.o_join) || v_column.o_join;
        END IF;
    END LOOP;

    -- A NULL makes the whole tag NULL.
    RETURN format('SELECT %s(%s) FROM %s%s',
        CASE WHEN v_user IS NOT NULL THEN 'larder_outbox.user_tag' END, array_to_string(v_parts, ' || '),
        CASE WHEN p_rows IN ('OLD', 'NEW') THEN '(SELECT) one' ELSE p_rows END, array_to_string(v_joins, ''));
END $$;

-- Returns an expression for the distinct tags of the templates, which stops at one too many.
CREATE FUNCTION larder_outbox.tags_sql(p_table regclass, p_templates text[], VARIADIC p_rows text[]) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(
        'ARRAY(SELECT DISTINCT tag FROM (' || string_agg(larder_outbox.template_sql(p_table, template, source), ' UNION ALL ')
            || ') t (tag) WHERE tag IS NOT NULL LIMIT {bulk_tags} + 1)',
        quote_literal('{}'))
    FROM unnest(p_templates) template, unnest(p_rows) source
$$;
