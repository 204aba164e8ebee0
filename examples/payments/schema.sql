-- The stand-in's tables, with 500 users, five providers and 5,000 transactions. It runs as one transaction.
DO $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('payments')); -- nodes may start together
    IF EXISTS (SELECT FROM pg_tables WHERE schemaname = 'payments' AND tablename = 'transactions') THEN
        RETURN;
    END IF;

    CREATE SCHEMA payments;
    CREATE TABLE payments.users (id bigint PRIMARY KEY, allowance bigint NOT NULL DEFAULT 100000000);
    CREATE TABLE payments.providers (name text PRIMARY KEY);
    CREATE TABLE payments.transactions (
        id       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        user_id  bigint NOT NULL CONSTRAINT "there is no such user" REFERENCES payments.users,
        provider text NOT NULL CONSTRAINT "there is no such provider" REFERENCES payments.providers,
        cents    bigint NOT NULL CONSTRAINT "cents must be positive" CHECK (cents > 0),
        status   text NOT NULL DEFAULT 'pending'
            CONSTRAINT "status must be pending, completed or failed" CHECK (status IN ('pending', 'completed', 'failed')),
        metadata jsonb NOT NULL DEFAULT '{}',
        created  timestamptz NOT NULL DEFAULT now()
    );
    CREATE INDEX ON payments.transactions (user_id, id);
    CREATE INDEX ON payments.transactions (provider);

    INSERT INTO payments.users (id) SELECT generate_series(1, 500);
    INSERT INTO payments.providers VALUES ('card'), ('bank'), ('wallet'), ('mobile'), ('voucher');
    INSERT INTO payments.transactions (user_id, provider, cents, status)
    SELECT 1 + n % 500, (ARRAY['card', 'bank', 'wallet', 'mobile', 'voucher'])[1 + n / 500 % 5], 100 + n * 37 % 9900,
        CASE WHEN n % 11 = 0 THEN 'failed' ELSE 'completed' END
    FROM generate_series(0, 4999) n;
    ANALYZE payments.users, payments.providers, payments.transactions;
END $$
