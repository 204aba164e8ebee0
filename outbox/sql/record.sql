
CREATE FUNCTION larder_outbox.append(p_soft boolean, p_tags text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF cardinality(p_tags) <= {row_tags} AND array_ndims(p_tags) = 1 THEN
        p_tags := array_remove(p_tags, NULL);
        INSERT INTO larder_outbox.pending (soft, size, tags) SELECT p_soft, cardinality(p_tags), p_tags WHERE p_tags <> '{}';
    ELSE
        INSERT INTO larder_outbox.pending (soft, size, tags)
        SELECT p_soft, count(*), array_agg(tag) FROM unnest(p_tags) WITH ORDINALITY t (tag, n)
        WHERE tag IS NOT NULL GROUP BY (n - 1) / {row_tags};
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
    SELECT 'larder:user:' || translate(left(encode(sha256(convert_to(id, 'UTF8')), 'base64'), 22), '+/', '-_')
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
