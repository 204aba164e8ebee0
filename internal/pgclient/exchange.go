package pgclient

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// Exchange takes one round trip, in binary, and leaves nothing behind in the
// session, which a pooler may give to someone else. Each of pgx's own modes lacks one of those.
func Exchange(ctx context.Context, conn *pgx.Conn, statement string, args, results []any) error {
	types := conn.TypeMap()
	oids, values := make([]uint32, len(args)), make([][]byte, len(args))
	for i, arg := range args {
		oids[i] = oidOf(arg)
		var err error
		// Given a nil buffer, an empty string would come out as NULL.
		if values[i], err = types.Encode(oids[i], pgtype.BinaryFormatCode, arg, []byte{}); err != nil {
			return err
		}
	}
	binary := []int16{pgtype.BinaryFormatCode}
	rows := pgx.RowsFromResultReader(types, conn.PgConn().ExecParams(ctx, statement, values, oids, binary, binary))
	_, err := pgx.ForEachRow(rows, results, func() error { return nil })
	return err
}

func oidOf(arg any) uint32 {
	switch arg.(type) {
	case bool:
		return pgtype.BoolOID
	case []bool:
		return pgtype.BoolArrayOID
	case int64:
		return pgtype.Int8OID
	case []int64:
		return pgtype.Int8ArrayOID
	case string:
		return pgtype.TextOID
	case []string:
		return pgtype.TextArrayOID
	case []byte:
		return pgtype.ByteaOID
	case [][]byte:
		return pgtype.ByteaArrayOID
	}
	panic(fmt.Sprintf("postgres: no SQL type for %T", arg))
}
