package main

import (
	"fmt"

	"github.com/larder-cache/larder/outbox"
)

type outboxCommand struct {
	SQL outboxSQLCommand `cmd:"" name:"sql" help:"Print the SQL that creates the Postgres outbox, for a migration."`
}

type outboxSQLCommand struct{}

func (outboxSQLCommand) Run() error {
	_, err := fmt.Print(outbox.SQL())
	return err
}
