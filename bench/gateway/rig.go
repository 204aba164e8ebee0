//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"github.com/larder-cache/larder/bench/internal/checkout"
)

// A rig is what all scenarios share: the cores, a working directory and the origin.
type rig struct {
	options
	serverCore int
	loadCore   int
	dir        string
	onTmpfs    bool
	self       string // this program's binary
	origin     *process
	// These are set only if there is a GraphQL scenario.
	yogaDir       string
	graphqlOrigin *process

	loads int // how many loads have run; keeps their new URLs apart
}

func newRig(ctx context.Context, opts options) (_ *rig, err error) {
	r := &rig{options: opts}
	if r.serverCore, r.loadCore, err = pickCores(); err != nil {
		return nil, err
	}
	if r.self, err = os.Executable(); err != nil {
		return nil, err
	}
	parent := os.TempDir()
	if r.onTmpfs = usableTmpfs(sharedMemoryDir, opts.budget); r.onTmpfs {
		parent = sharedMemoryDir
	}
	if r.dir, err = os.MkdirTemp(parent, "larder-bench-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, r.close())
		}
	}()
	// Started by root, nginx's worker becomes another user, who must reach the cache.
	if err := os.Chmod(r.dir, 0o755); err != nil {
		return nil, err
	}

	if slices.ContainsFunc(r.servers, func(s server) bool { return s.name == larderName || isLarderVariant(s.name) }) && r.larderBinary == "" {
		r.larderBinary = filepath.Join(r.dir, "larder")
		if err := checkout.BuildLarder(ctx, r.larderBinary); err != nil {
			return nil, err
		}
	}
	addr, err := freeAddress()
	if err != nil {
		return nil, err
	}
	r.origin, err = startProcess(ctx, "origin", addr, r.dir, pinned(r.loadCore, r.self, originRole, addr))
	if err == nil && r.hasGraphQL() {
		err = r.startGraphQLOrigin(ctx)
	}
	return r, err
}

func (r *rig) close() error {
	for _, origin := range []*process{r.origin, r.graphqlOrigin} {
		if origin != nil {
			origin.stop()
		}
	}
	return os.RemoveAll(r.dir)
}

// originCount is how many requests for content an origin has had so far.
func originCount(ctx context.Context, origin *process) (int64, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+origin.addr+countPath, http.NoBody)
	if err != nil {
		return 0, err
	}
	client := newClient(false)
	defer client.CloseIdleConnections()
	resp, err := client.Do(req)
	if err != nil {
		return 0, origin.explain(err)
	}
	body, err := io.ReadAll(resp.Body)
	if err := errors.Join(err, resp.Body.Close()); err != nil {
		return 0, err
	}
	n, err := strconv.ParseInt(string(body), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("reading the origin's count: %w", err)
	}
	return n, nil
}

const sharedMemoryDir = "/dev/shm"

// usableTmpfs rules out what containers often mount: a tmpfs that is too small
// (nginx overshoots its cache size between its manager's visits), or that is
// noexec (Varnish loads its compiled VCL from there).
func usableTmpfs(dir string, budget int64) bool {
	const tmpfsMagic = 0x01021994
	var fs syscall.Statfs_t
	return syscall.Statfs(dir, &fs) == nil &&
		fs.Type == tmpfsMagic &&
		fs.Flags&syscall.MS_NOEXEC == 0 &&
		fs.Bavail*uint64(fs.Bsize) >= uint64(budget+2*gib)
}
