package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/reasons"
)

// maxRows keeps a summary to about a screen.
const maxRows = 15

type summary struct{ strings.Builder }

func summarise(s *larder.Stats) string {
	var out summary
	out.overview(s)
	// A gateway has the one query "http", which would repeat the overview.
	if len(withReads(s.Queries)) > 1 || len(withReads(s.Routes)) == 0 {
		out.counts("QUERY", s.Queries, true)
	}
	out.counts("ROUTE", s.Routes, true)
	out.counts("OPERATION", s.Operations, false)
	out.reasons(s.Reasons)
	out.budgets(s.Budgets)
	out.edges(s.Edges)
	if len(s.Advice) > 0 {
		out.WriteString("\nADVICE\n")
	}
	for _, advice := range s.Advice {
		fmt.Fprintf(&out, "- %s: %s\n", plain(advice.Subject), plain(advice.Text))
	}
	return strings.TrimSpace(out.String())
}

func (out *summary) overview(s *larder.Stats) {
	rows := [][]any{
		{"Uptime", s.Uptime.Round(time.Second)},
		{"Reads", fmt.Sprintf("%s, %s of them hits", humanize.Comma(reads(s.Counts)), cmp.Or(strings.Trim(hitRatio(s.Counts), "-"), "none"))},
		{"Hits", tell(s.MemoryHits, "from memory", s.StoreHits, "from the store")},
		{"Others", tell(s.Misses, "missed", s.Stale, "stale", s.Bypasses, "bypassed", s.Fallbacks, "fell back", s.Errors, "failed")},
		{"Loads", tell(s.Loads, "made", s.LoadErrors, "failed") + ", mean time " + meanLoad(s.Counts)},
		{"Memory", fmt.Sprintf("%s of %s, entries: %s", byteSize(s.Bytes+s.OverheadBytes+s.InFlightBytes), byteSize(s.MemoryBudget), humanize.Comma(s.Entries))},
		{"Invalidations", tell(s.Invalidations, "hard", s.Expirations, "soft")},
	}
	if s.Ledger.State != "" {
		rows = append(rows, []any{"Store", s.Ledger.State + ", " + tell(s.StoreErrors, "errors", int64(s.Ledger.Unsent), "tags unsent")})
	}
	out.table(nil, rows)
}

func (out *summary) counts(kind string, all map[string]larder.Counts, loads bool) {
	head := []any{kind, "READS", "HIT%", "MISS", "STALE", "BYPASS", "TOP REASON"}
	if loads {
		head = append(head, "LOADS", "FAILED", "MEAN", "ENTRIES", "SIZE")
	}
	var rows [][]any
	for _, name := range mostFirst(withReads(all)) {
		c, top := all[name], "-"
		if len(c.Reasons) > 0 {
			top = mostFirst(c.Reasons)[0]
		}
		row := []any{name, reads(c), hitRatio(c), c.Misses, c.Stale, c.Bypasses, top, c.Loads, c.LoadErrors, meanLoad(c), c.Entries, byteSize(c.Bytes)}
		rows = append(rows, row[:len(head)])
	}
	out.table(head, rows)
}

func (out *summary) reasons(counts map[string]int64) {
	var rows [][]any
	for _, code := range mostFirst(counts) {
		sentence, _ := reasons.Of(code)
		rows = append(rows, []any{code, counts[code], cmp.Or(sentence, "-")})
	}
	out.table([]any{"NOT A HIT", "READS", "WHY"}, rows)
}

func (out *summary) budgets(budgets []larder.BudgetStats) {
	var rows [][]any
	for _, b := range budgets {
		left := "no known limit"
		if b.Limit > 0 {
			left = humanize.Comma(b.Left) + " of " + humanize.Comma(b.Limit)
		}
		rows = append(rows, []any{b.Name, left, b.Running, b.Waiting, brief(b.Paused)})
	}
	out.table([]any{"BUDGET", "LEFT", "RUNNING", "WAITING", "PAUSED"}, rows)
}

func (out *summary) edges(edges []larder.EdgeStats) {
	var rows [][]any
	for _, e := range edges {
		rows = append(rows, []any{e.Name, e.Pending, brief(e.Lag), e.Calls, e.Failures, cmp.Or(e.Error, "-")})
	}
	out.table([]any{"CDN", "PENDING", "LAG", "CALLS", "FAILED", "ERROR"}, rows)
}

// table writes nothing if there are no rows.
func (out *summary) table(head []any, rows [][]any) {
	if len(rows) == 0 {
		return
	}
	out.WriteByte('\n')
	shown := rows[:min(len(rows), maxRows)]
	if head != nil {
		shown = append([][]any{head}, shown...)
	}
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range shown {
		cells := make([]string, len(row))
		for i, cell := range row {
			if n, ok := cell.(int64); ok {
				cell = humanize.Comma(n)
			}
			cells[i] = plain(fmt.Sprint(cell))
		}
		_, _ = fmt.Fprintln(w, strings.Join(cells, "\t")) // a Builder takes everything
	}
	if _ = w.Flush(); len(rows) > maxRows {
		fmt.Fprintf(out, "and %d more, which --json has\n", len(rows)-maxRows)
	}
}

// plain keeps a name that a client has chosen from giving the terminal orders.
func plain(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}

func reads(c larder.Counts) int64 {
	return c.Hits + c.Misses + c.Stale + c.Fallbacks + c.Bypasses + c.Errors
}

// withReads returns the reads of each name that has been read or loaded.
func withReads(all map[string]larder.Counts) map[string]int64 {
	used := map[string]int64{}
	for name, c := range all {
		if reads(c)+c.Loads > 0 {
			used[name] = reads(c)
		}
	}
	return used
}

func mostFirst(counts map[string]int64) []string {
	return slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b)) })
}

// tell takes numbers, each followed by what it counts.
func tell(pairs ...any) string {
	var parts []string
	for pair := range slices.Chunk(pairs, 2) {
		parts = append(parts, humanize.Comma(pair[0].(int64))+" "+pair[1].(string))
	}
	return strings.Join(parts, ", ")
}

// hitRatio rounds down, so that 100% means every read.
func hitRatio(c larder.Counts) string {
	if reads(c) == 0 {
		return "-"
	}
	return fmt.Sprintf("%.1f%%", float64(c.Hits*1000/reads(c))/10)
}

func meanLoad(c larder.Counts) string { return brief(c.LoadTime / time.Duration(max(c.Loads, 1))) }

func brief(d time.Duration) string {
	switch {
	case d <= 0:
		return "-"
	case d < time.Millisecond:
		return d.Round(time.Microsecond).String()
	default:
		return d.Round(time.Millisecond).String()
	}
}

func byteSize(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }
