package engine

import (
	"context"
	"log/slog"
	"time"
)

// noteLogLevel spares hits from asking the logger. It runs with every read that
// is not a plain hit, every write and every sweep.
func (e *Engine) noteLogLevel() {
	if enabled := e.Log.Enabled(context.Background(), slog.LevelDebug); enabled != e.debugging.Load() {
		e.debugging.Store(enabled)
	}
}

func (e *Engine) debug(ctx context.Context, message string, key Key) {
	e.Log.LogAttrs(ctx, slog.LevelDebug, message, slog.String("query", key.Space.Name), slog.String("key", key.ID))
}

// A complaint is a kind of fault that tends to recur with every read.
type complaint struct {
	level   slog.Level
	message string
}

var (
	complainPrivate = complaint{slog.LevelWarn, "larder: a shared load read per-user data, so it was neither stored nor shared"}
	complainLarge   = complaint{slog.LevelWarn, "larder: a value is larger than half of the memory budget, so it was not stored"}
	complainDamaged = complaint{slog.LevelError, "larder: an entry in the store is damaged, so it was taken for a miss"}
	complainBacklog = complaint{slog.LevelWarn, "larder: pending writes hold a quarter of the memory budget, so a value was not put in the store"}
	complainStore   = complaint{slog.LevelWarn, "larder: a call to the store failed"}
	complainEncode  = complaint{slog.LevelError, "larder: a value cannot be put in the store"}
)

// complain logs a fault at most once a minute for each space.
func (e *Engine) complain(space *Space, c complaint, attrs ...slog.Attr) {
	if e.Markers.Claim(Key{space, c.message}, complaintClass, e.Now(), time.Minute) {
		e.Log.LogAttrs(context.Background(), c.level, c.message, append([]slog.Attr{slog.String("query", space.Name)}, attrs...)...)
	}
}

// WarnOnce logs a warning unless it has within a while, for the same subject in a space.
func (e *Engine) WarnOnce(space *Space, subject string, while time.Duration, message string, args ...any) {
	if e.Markers.Claim(Key{space, message + subject}, complaintClass, e.Now(), while) {
		e.Log.Warn(message, args...)
	}
}
