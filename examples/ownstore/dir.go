package main

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// Dir is a store.Store that keeps each value in a file of a directory.
type Dir string

// A key may hold any bytes, which a file's name may not.
func (d Dir) path(key string) string {
	sum := sha256.Sum256([]byte(key))
	return filepath.Join(string(d), hex.EncodeToString(sum[:]))
}

// Get need not look at the time or check what it reads: Larder does both.
func (d Dir) Get(_ context.Context, key string) (value []byte, found bool, err error) {
	value, err = os.ReadFile(d.path(key))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	}
	return value, err == nil, err
}

// Set renames a whole file into place, because calls are concurrent. The file is dated
// when it stops being of use, so that "find DIR -type f -mmin +1 -delete" frees the space.
func (d Dir) Set(_ context.Context, key string, value []byte, ttl time.Duration) error {
	file, err := os.CreateTemp(string(d), "new-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(value)
	if err := errors.Join(err, file.Close(), os.Chtimes(file.Name(), time.Time{}, time.Now().Add(ttl))); err != nil {
		return err
	}
	return os.Rename(file.Name(), d.path(key))
}

// Delete of a key that has no value is not an error.
func (d Dir) Delete(_ context.Context, key string) error {
	if err := os.Remove(d.path(key)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
