package outbox_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/outbox"
)

// These run with no drainer, and look at what writers leave.

func functionsRecordTheirTags(t *testing.T, db *session) {
	db.do(outbox.SQL(), "BEGIN", "SELECT 1", outbox.SQL(), "COMMIT") // again, as a migration tool would
	db.records(`SELECT larder_outbox.invalidate('a', NULL, 'it''s "é", {b}'), larder_outbox.expire('c')`, "a", `it's "é", {b}`, "~c")
	db.records(`SELECT larder_outbox.invalidate(VARIADIC '{{a, b}, {c, NULL}}'::text[])`, "a", "b", "c")
	db.records(`SELECT larder_outbox.invalidate(NULL), larder_outbox.invalidate(VARIADIC NULL::text[]), larder_outbox.expire(VARIADIC '{}'::text[])`)
	for i := range 40 { // enough for both characters that base64 has two spellings of
		user := fmt.Sprint("zoë ", i)
		if got := value[string](db, "SELECT larder_outbox.user_tag($1)", user); got != larder.UserTag(user) {
			t.Errorf("user_tag(%q) = %s, want %s", user, got, larder.UserTag(user))
		}
	}
}

func triggersCoverEveryWrite(_ *testing.T, db *session) {
	for _, layout := range []string{"", "PARTITION BY HASH (id); CREATE TABLE part PARTITION OF products FOR VALUES WITH (MODULUS 1, REMAINDER 0)"} {
		db.do("CREATE TABLE products (id bigint PRIMARY KEY, brand text, tags int[]) "+layout,
			"SELECT larder_outbox.watch('products', ARRAY['p:{id}', 'b:{brand}', 't:{tags}'], expire => ARRAY['list'])")
		db.records("INSERT INTO products VALUES (1, 'acme', '{7, NULL, 8}'), (2, NULL, NULL)", "p:1", "p:2", "b:acme", "t:7", "t:8", "~list")
		db.records("UPDATE products SET id = 3, brand = 'zeta', tags = '{9}' WHERE id = 1", "p:1", "p:3", "b:acme", "b:zeta", "t:7", "t:8", "t:9", "~list")
		db.records("UPDATE products SET brand = 'none' WHERE false")
		db.records("INSERT INTO products VALUES (2), (4) ON CONFLICT (id) DO UPDATE SET brand = 'new'", "p:2", "p:4", "b:new", "~list")
		db.records("MERGE INTO products USING (VALUES (4), (5)) v (n) ON id = n WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (n)", "p:4", "p:5", "~list")
		db.records("DELETE FROM products WHERE id = 2", "p:2", "b:new", "~list")
		db.records("TRUNCATE products", larder.Everything, "list")

		db.do("SELECT larder_outbox.watch('products', ARRAY['p:{id}'], bulk => ARRAY['products'])")
		db.do("INSERT INTO products SELECT generate_series(1, 10000)")
		db.await("(SELECT sum(size) = 10000 AND NOT bool_or('products' = ANY (tags)) FROM larder_outbox.pending)")
		db.do("TRUNCATE larder_outbox.pending", "INSERT INTO products SELECT generate_series(10001, 21000)")
		db.await("(SELECT sum(size) <= 10001 AND bool_or('products' = ANY (tags)) FROM larder_outbox.pending)")
		db.do("TRUNCATE larder_outbox.pending")
		db.records("DELETE FROM products WHERE id = 1", "p:1")

		db.records("ALTER TABLE products RENAME id TO key; DELETE FROM products WHERE key = 2", "products")
		db.records("SELECT larder_outbox.unwatch('products'); DELETE FROM products WHERE key = 3; TRUNCATE products")
		db.do("DROP TABLE products")
	}
}

func partitionsAreCoveredHoweverTheyAreWritten(_ *testing.T, db *session) {
	db.do("CREATE TABLE t (id int, region text) PARTITION BY LIST (region)", "CREATE TABLE eu PARTITION OF t FOR VALUES IN ('eu')",
		"SELECT larder_outbox.watch('t', expire => ARRAY['{region}:{id}'], bulk => ARRAY['all'])",
		"CREATE TABLE us (region text, id int)", "ALTER TABLE t ATTACH PARTITION us FOR VALUES IN ('us')")
	db.records("INSERT INTO us VALUES ('us', 1)", "~us:1")
	db.records("UPDATE t SET region = 'eu'", "~us:1", "~eu:1")
	db.records("TRUNCATE eu", "~all")
	db.records("SELECT larder_outbox.watch('eu', ARRAY['own:{id}']); INSERT INTO t VALUES (2, 'eu')", "own:2", "~eu:2")
	db.records("SELECT larder_outbox.unwatch('eu'); DELETE FROM eu", "~eu:2")
}

func valuesArePrintedAsGoPrintsThem(_ *testing.T, db *session) {
	db.do(`CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN code AS varchar(9); CREATE SCHEMA "My shop";
		CREATE TABLE "My shop"."Order; it's" ("Id" bigint, u uuid, day date, yes bool, m mood, codes code[], "a}""b" text, v_hard text, tag text)`,
		`SELECT larder_outbox.watch('"My shop"."Order; it''s"', ARRAY['{Id}', '{u}', '{day}/{yes}/{m}', '{codes}={codes}', '{"a}""b"}',
			'{v_hard}{tag}', 'user({Id})', $t${{it's 100%s \ $$ $body$}}$t$])`,
		"SET DateStyle = German; SET search_path = ''")
	db.records(`INSERT INTO "My shop"."Order; it's" VALUES
		(9223372036854775807, 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11', '2026-02-01', true, 'ok', '{x, y}', 'q''); --', 'v', 't')`,
		fmt.Sprint(math.MaxInt64), "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "2026-02-01/true/ok", "x=x", "y=y", "q'); --",
		"vt", larder.UserTag(fmt.Sprint(math.MaxInt64)), `{it's 100%s \ $$ $body$}`)
	db.records(`TRUNCATE "My shop"."Order; it's"`, larder.Everything, `{it's 100%s \ $$ $body$}`)
}

func mistakesAreRefusedAtSetUp(_ *testing.T, db *session) {
	db.do("CREATE TABLE t (id int, at timestamptz); CREATE VIEW v AS TABLE t; CREATE TABLE parent (id int); CREATE TABLE child () INHERITS (parent)",
		"SELECT larder_outbox.watch('t', ARRAY['t:{id}'])")
	for arguments, want := range map[string]string{
		"'t', ARRAY['t:{idd}']":                       `table public.t has no column "idd"`,
		"'t', expire => ARRAY['t:{ID}']":              `has no column "ID"`,
		"'t', ARRAY['t:{at}']":                        "has type timestamp with time zone",
		"'t', ARRAY['t:{id']":                         "stray brace",
		"'t', ARRAY['t:{}']":                          "stray brace",
		"'t', ARRAY[NULL]":                            "is empty",
		"'t'":                                         "at least one template",
		"'t', ARRAY['t'], bulk => '{}'":               "bulk needs at least one tag",
		"'t', ARRAY['t'], bulk => ARRAY['every{id}']": "cannot name a column",
		"'v', ARRAY['t']":                             "public.v is not a table",
		"'parent', ARRAY['t']":                        "other tables inherit",
	} {
		db.refuses("SELECT larder_outbox.watch("+arguments+")", want)
	}
	db.records("INSERT INTO t VALUES (1)", "t:1")
}

func tablesCanBeRenamedAndDropped(t *testing.T, db *session) {
	const create = "CREATE TABLE t (id int); SELECT larder_outbox.watch('t', ARRAY['%s:{id}'])"
	db.do(fmt.Sprintf(create, "old"), "ALTER TABLE t RENAME TO old", fmt.Sprintf(create, "new"))
	db.records("INSERT INTO old VALUES (1); INSERT INTO t VALUES (2)", "old:1", "new:2")
	db.do("DROP TABLE old, t", fmt.Sprintf(create, "last"))
	if n := value[int](db, `SELECT count(*) FROM pg_proc WHERE proname LIKE 'larder\_%'`); n != 1 {
		t.Errorf("%d trigger functions are left; want 1", n)
	}
	db.do("DROP SCHEMA larder_outbox CASCADE", "INSERT INTO t VALUES (3)")
}

func rightsAreTheFewest(t *testing.T, db *session) {
	owner, ownerURL := db.newRole("owner")
	writer, writerURL := db.newRole("writer")
	grant := func(statement, role string) { db.do(strings.ReplaceAll(statement, "ROLE", role)) }
	grant("CREATE TABLE t (id int); ALTER TABLE t OWNER TO ROLE; GRANT USAGE, CREATE ON SCHEMA larder_outbox TO ROLE", owner)
	const watch, execute = "SELECT larder_outbox.watch('t', ARRAY['t:{id}'])", "GRANT EXECUTE ON FUNCTION larder_outbox.invalidate, larder_outbox.expire TO ROLE"
	o, w := connect(t, ownerURL), connect(t, writerURL)
	o.refuses(watch, "needs EXECUTE")
	grant(execute, owner)
	o.do(watch, "GRANT INSERT ON t TO "+writer)

	w.do("INSERT INTO t VALUES (1)")
	w.refuses("SELECT larder_outbox.invalidate('a')", "permission denied for schema")
	grant("GRANT USAGE ON SCHEMA larder_outbox TO ROLE", writer)
	w.refuses("SELECT larder_outbox.invalidate('a')", "permission denied for function")
	w.refuses("SELECT larder_outbox.unwatch('t')", "must be owner")
	grant(execute, writer)
	w.do("SELECT larder_outbox.invalidate('a')")
	w.refuses("TABLE larder_outbox.pending", "permission denied")
	w.refuses("CALL larder_outbox.leave('any')", "permission denied")
	db.records("SELECT", "t:1", "a")

	drainer, drainerURL := db.newRole("drainer")
	grant("GRANT USAGE ON SCHEMA larder_outbox TO ROLE", drainer)
	refusal(t, drainerURL, "permission denied for table")
	grant("GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA larder_outbox TO ROLE", drainer)
	n := newNode(t, larder.Config{}).drain(drainerURL).enrolled()
	n.load("t:2")
	w.do("INSERT INTO t VALUES (2)")
	n.awaitGone("t:2")
}

func oneOfTheWritersThatCommitTogetherRings(t *testing.T, db *session) {
	listener, other := connect(t, db.url), connect(t, db.url)
	listener.do("LISTEN larder_outbox")
	expect := func(from *session) {
		t.Helper()
		ring, err := listener.conn.WaitForNotification(t.Context())
		if must(t, err); ring.PID != from.conn.PgConn().PID() || ring.Payload != "" {
			t.Fatalf("the wrong writer rang: %+v", ring)
		}
	}
	const write = "SELECT larder_outbox.invalidate('a')"
	db.do("BEGIN", write)
	other.do(write)
	expect(other)

	db.do("SET CONSTRAINTS ALL IMMEDIATE") // it is now as far as a commit gets before the disk
	other.do(write)
	db.do("COMMIT")
	expect(db)

	other.do("SET larder.notify = off", write)
	db.do(write)
	expect(db)
}
