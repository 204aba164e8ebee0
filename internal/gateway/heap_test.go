package gateway

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/alecthomas/kong"
)

// inContainer returns the size of a container in MiB: 0 for no limit, and negative for one that cannot be read.
func inContainer(t *testing.T, mib int64) *atomic.Int64 {
	size, before := new(atomic.Int64), cgroupLimit
	t.Cleanup(func() { cgroupLimit = before })
	size.Store(mib)
	cgroupLimit = func() (uint64, error) {
		switch mib := size.Load(); {
		case mib == 0:
			return 0, memlimit.ErrNoLimit
		case mib < 0:
			return 0, errors.New("too many open files")
		default:
			return uint64(mib << 20), nil
		}
	}
	return size
}

func TestBudgetFitsTheContainer(t *testing.T) {
	for _, c := range []struct {
		container        int64
		flag, file, want string
	}{
		{container: 0, want: "256 MiB: "},
		{container: -1, flag: "1TiB", want: "1.0 TiB: "},
		{container: 512, want: "256 MiB: "},
		{container: 256, want: "158 MiB: time=* lowered to fit the container"},
		{container: 256, file: `memory: "${NOT_SET:-}"`, want: "158 MiB: time=* lowered"},
		{container: 8, want: "1.0 MiB: time=* lowered"},
		{container: 256, flag: "158MiB", want: "158 MiB: "},
		{container: 256, flag: "256MiB", want: "larder: error: --memory is 256 MiB, but the container is limited to 256 MiB, which has room for 158MiB; * 404MiB"},
		{container: 404, flag: "256MiB", want: "256 MiB: "},
		{container: 512, file: "memory: 1GiB", want: "*larder.yaml:2: error: memory is 1.0 GiB, but the container"},
	} {
		inContainer(t, c.container)
		file := filepath.Join(t.TempDir(), "larder.yaml")
		args := []string{"--config", file, "--listen=127.0.0.1:0", "--admin=off"}
		if c.flag != "" {
			args = append(args, "--memory", c.flag)
		}
		var config Config
		written := os.WriteFile(file, []byte("origin: http://shop.test\n"+c.file), 0o600)
		if _, err := kong.Must(&config).Parse(args); err != nil || written != nil || len(config.Check()) > 0 {
			t.Fatal(written, err, config.Check())
		}
		var log strings.Builder
		g, err := Listen(config, slog.New(slog.NewTextHandler(&log, nil)))
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(Size(g.cache.Stats().MemoryBudget), ": ", &log)
			g.close()
		}
		start, rest, loose := strings.Cut(c.want, "*")
		if !strings.HasPrefix(got, start) || !strings.Contains(got, rest) || (!loose && got != start) {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestHeapLimitStaysInsideTheContainer(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(100))
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	for _, c := range []struct {
		variable string
		initial  int64
		// In containers of 4,000 MiB, then of 1,000, then one that cannot be read.
		want string
	}{
		{"", math.MaxInt64, "[1366 900 900]"},
		{"GOGC", math.MaxInt64, "[3600 900 900]"},
		{"GOMEMLIMIT", 2000 << 20, "[2000 900 900]"},
		{"GOMEMLIMIT", 500 << 20, "[500 500 500]"},
	} {
		for _, name := range []string{"GOGC", "GOMEMLIMIT"} {
			t.Setenv(name, map[string]string{c.variable: "set"}[name])
		}
		debug.SetMemoryLimit(c.initial)
		size := inContainer(t, 4000)
		synctest.Test(t, func(t *testing.T) {
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			go FitHeap(ctx, 1000<<20)
			var got []int64
			for _, mib := range []int64{4000, 1000, -1} {
				size.Store(mib)
				time.Sleep(time.Minute)
				synctest.Wait()
				got = append(got, debug.SetMemoryLimit(-1)>>20)
			}
			if fmt.Sprint(got) != c.want {
				t.Errorf("%+v: the limits are %v MiB", c, got)
			}
		})
	}
}
