//go:build linux

package main

import (
	"fmt"
	"io"
	"strings"
)

// tolerance is how many times faster than its job a cost may grow without being flagged.
// The processor's caches alone can double the cost of each item when there are ten times more.
const tolerance = 2.5

// fewBytes is added to both sides of a ratio of allocations, which means nothing near zero.
const fewBytes = 256

type line struct {
	row
	cells map[string]cell
}

// A cell has the cost of one operation at n and at 10n.
type cell struct {
	small, large cost
	err          error
}

// growth leaves the elapsed time out, since other programs change it.
func (c cell) growth(expected float64) string {
	factor := max(c.large.cpu/c.small.cpu, (c.large.bytes+fewBytes)/(c.small.bytes+fewBytes))
	if factor > expected*tolerance {
		return fmt.Sprintf("**×%.1f**", factor)
	}
	return fmt.Sprintf("×%.1f", factor)
}

func (c cell) brief(expected float64) string {
	if c.err != nil {
		return "**failed**"
	}
	return c.small.String() + " " + c.growth(expected)
}

func (c cell) detail(expected float64) string {
	if c.err != nil {
		return "FAILED: " + c.err.Error()
	}
	return fmt.Sprintf("%v; at 10n %v; %s", c.small, c.large, c.growth(expected))
}

func (c cost) String() string {
	times := []string{"ns", "µs", "ms", "s"}
	return scaled(c.wall, times) + ", " + scaled(c.cpu, times) + ", " + scaled(c.bytes, []string{"B", "KB", "MB", "GB"})
}

func scaled(value float64, units []string) string {
	for len(units) > 1 && value >= 999.5 {
		value, units = value/1000, units[1:]
	}
	if value >= 0.95 && value < 9.95 {
		return fmt.Sprintf("%.1f %s", value, units[0])
	}
	return fmt.Sprintf("%.0f %s", value, units[0])
}

func printTable(out io.Writer, t table, lines []line) {
	if len(lines) == 0 {
		return
	}
	fmt.Fprintf(out, "### %s\n\nTime, CPU time and bytes allocated at n, and the growth of the last two at 10n.\n\n", t.title)
	fmt.Fprintf(out, "| case | n | job | %s |\n|---|--:|--:|%s\n", strings.Join(t.columns, " | "), strings.Repeat("--:|", len(t.columns)))
	for _, l := range lines {
		fmt.Fprintf(out, "| %s | %d | ×%g |", l.name, l.n, l.growth)
		for _, column := range t.columns {
			if c, ran := l.cells[column]; ran {
				fmt.Fprint(out, " ", c.brief(l.growth))
			}
			fmt.Fprint(out, " |")
		}
		fmt.Fprintln(out)
	}
	fmt.Fprintln(out)
}
