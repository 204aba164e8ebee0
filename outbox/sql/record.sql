
-- A long tag counts as several, so that the limits on rows, steps and batches bound their bytes too.
CREATE FUNCTION larder_outbox.size(tag text) RETURNS integer LANGUAGE sql IMMUTABLE AS $$
    SELECT least(1 + octet_length(tag) / {tag_bytes}, {row_tags})
$$;

-- A text as Go has it. One that cannot be UTF-8 keeps its bytes: an error would hold up every tag of its batch for ever.
CREATE FUNCTION larder_outbox.bytes(tag text) RETURNS bytea LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN convert_to(tag, 'UTF8');
EXCEPTION WHEN character_not_in_repertoire OR untranslatable_character THEN
    RETURN convert_to(tag, getdatabaseencoding());
END $$;

CREATE FUNCTION larder_outbox.append(p_soft boolean, p_tags text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- The usual call, which is spared the grouping.
    IF cardinality(p_tags) <= {row_tags} AND array_ndims(p_tags) = 1 AND octet_length(array_to_string(p_tags, '')) < {tag_bytes} THEN
        p_tags := array_remove(p_tags, NULL);
        INSERT INTO larder_outbox.pending (soft, size, tags) SELECT p_soft, cardinality(p_tags), p_tags WHERE p_tags <> '{}';
    ELSE
        INSERT INTO larder_outbox.pending (soft, size, tags)
        SELECT p_soft, sum(larder_outbox.size(tag)), array_agg(tag) FROM (
            SELECT tag, sum(larder_outbox.size(tag)) OVER (ROWS UNBOUNDED PRECEDING) AS total FROM unnest(p_tags) tag WHERE tag IS NOT NULL
        ) t GROUP BY (total - 1) / {row_tags};
    END IF;
END $$;

-- These two run as their owner, so that a writer needs no right on a table and cannot read or delete others' tags.
CREATE FUNCTION larder_outbox.invalidate(VARIADIC tags text[]) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM larder_outbox.append(false, tags);
END $$;

CREATE FUNCTION larder_outbox.expire(VARIADIC tags text[]) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM larder_outbox.append(true, tags);
END $$;

REVOKE ALL ON FUNCTION larder_outbox.append, larder_outbox.invalidate, larder_outbox.expire FROM PUBLIC;

-- What larder.UserTag returns.
CREATE FUNCTION larder_outbox.user_tag(id text) RETURNS text
LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'larder:user:' || translate(left(encode(sha256(larder_outbox.bytes(id)), 'base64'), 22), '+/', '-_')
$$;

-- The tag that Query.Clear invalidates.
CREATE FUNCTION larder_outbox.query_tag(name text) RETURNS text
LANGUAGE sql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'larder:query:' || name
$$;

-- Wakes the drainers, who also poll, unless that could slow or fail the writer's commit.
CREATE FUNCTION larder_outbox.ring() RETURNS trigger LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- A transaction that has notified cannot be prepared.
    IF current_setting('max_prepared_transactions') <> '0' OR lower(current_setting('larder.notify', true)) IN ('off', 'false', '0') THEN
        RETURN NULL;
    END IF;
    -- Transactions that notify commit one at a time. So one rings for all that are committing with it, and the
    -- drainer looks again just after. A listener that is stuck can fill the queue, which would fail the commit.
    IF pg_try_advisory_xact_lock({ring_lock}) AND pg_notification_queue_usage() < 0.25 THEN
        NOTIFY {channel};
    END IF;
    RETURN NULL;
END $$;

-- Deferred, so that a long transaction does not keep the others from ringing.
CREATE CONSTRAINT TRIGGER ring AFTER INSERT ON larder_outbox.pending
DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION larder_outbox.ring();
