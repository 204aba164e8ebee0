//go:build linux

package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"regexp"
	"runtime/pprof"
	"slices"
	"time"

	"github.com/larder-cache/larder/internal/testserver"
)

// A table has the cases that run through the same stores or interfaces.
type table struct {
	title   string
	columns []string
	rows    []row
}

// A row is one case. Its name says what n counts.
type row struct {
	name string
	n    int
	// growth is how many times more there is to do at 10n.
	growth float64
	// prepare returns the work to time, which checks its answers.
	prepare func(t *trial, n int) (work func())
	// not has the columns that lack the feature.
	not []string
}

const flat, linear = 1, 10

func tables() []table {
	return []table{storeTable(), httpTable(), graphQLTable(), libraryTable(), commandTable()}
}

type options struct {
	run      *regexp.Regexp
	duration time.Duration
	calls    int
	scale    float64
	binary   string
}

func main() {
	log.SetFlags(0)
	o := options{run: regexp.MustCompile("")}
	flag.TextVar(o.run, "run", regexp.MustCompile(""), "run the cases whose `COLUMN/NAME` matches, such as 'redis/.*tags'")
	flag.DurationVar(&o.duration, "duration", 200*time.Millisecond, "how long to repeat a case at each size")
	flag.IntVar(&o.calls, "calls", 0, "repeat a case this many times instead, as for counting instructions")
	flag.Float64Var(&o.scale, "scale", 1, "multiply each n by this")
	flag.StringVar(&o.binary, "larder", "", "the binary; by default it is built")
	profile := flag.String("cpuprofile", "", "write this process's profile to a `file`; timed work has the label phase=timed")
	flag.Parse()
	if err := profiled(*profile, func() error { return sweep(os.Stdout, o, tables()) }); err != nil {
		log.Fatal("sweep: ", err)
	}
}

func profiled(path string, f func() error) error {
	if path == "" {
		return f()
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := pprof.StartCPUProfile(file); err != nil {
		return err
	}
	defer pprof.StopCPUProfile()
	return f()
}

// sweep goes on after a case has failed, and returns the failures of all.
func sweep(out io.Writer, o options, all []table) error {
	var failures []error
	ran := false
	err := testserver.Run(func(t testserver.T) {
		r := newRig(t, o)
		for _, table := range all {
			var lines []line
			for _, row := range table.rows {
				row.n = max(1, int(float64(row.n)*o.scale))
				l := line{row: row, cells: map[string]cell{}}
				for _, column := range table.columns {
					name := column + "/" + row.name
					if slices.Contains(row.not, column) || !o.run.MatchString(name) {
						continue
					}
					c := r.run(column, row)
					if l.cells[column] = c; c.err != nil {
						failures = append(failures, fmt.Errorf("%s: %w", name, c.err))
					}
					log.Printf("%s, n=%d: %s", name, row.n, c.detail(row.growth))
				}
				if len(l.cells) > 0 {
					lines, ran = append(lines, l), true
				}
			}
			printTable(out, table, lines)
		}
	})
	if err == nil && !ran {
		return fmt.Errorf("no case matches %q", o.run)
	}
	return errors.Join(append(failures, err)...)
}
