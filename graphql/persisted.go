package graphql

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strings"
	"time"

	"github.com/larder-cache/larder"
)

// This file keeps the documents of automatic persisted queries. They are values like any other, so a fleet shares them.

// maxPersisted is the longest document that is kept, since any client can have one kept.
const maxPersisted = 256 << 10

var (
	persistedPolicy = larder.Policy{MaxAge: 7 * 24 * time.Hour}
	errNotPersisted = errors.New("PersistedQueryNotFound")
)

// persisted returns the document that has a hash. If it is given, it is kept for the requests that have only the hash.
func (g *core) persisted(ctx context.Context, hash, given string) (string, error) {
	hash = strings.ToLower(hash)
	if sum := sha256.Sum256([]byte(given)); given != "" && hex.EncodeToString(sum[:]) != hash {
		return "", errBadHash
	}
	if len(given) > maxPersisted {
		return given, nil
	}
	res, err := larder.Get(g.forPersisted(ctx), g.cache, "larder:graphql:persisted:"+hash, persistedPolicy, func(context.Context) (string, error) {
		if given == "" {
			return "", larder.ErrNotFound
		}
		return given, nil
	})
	switch {
	case given != "":
		return given, nil // if it was not kept, the client sends it again
	case err != nil:
		return "", errNotPersisted
	}
	return res.Value, nil
}
