package crawl

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// A Report is what came of a run.
type Report struct {
	// Total is the sum of Counts and Unfinished.
	Total      int             `json:"total"`
	Counts     map[Outcome]int `json:"counts"`
	Unfinished int             `json:"unfinished"`
	// Stopped is why some are unfinished.
	Stopped string `json:"stopped,omitempty"`
	// Pages are the results other than plain successes, in the order of the list.
	Pages []Result `json:"pages"`

	outcomes []Outcome
}

func newReport(job Job) *Report {
	r := &Report{
		Total: job.Visits(), Unfinished: job.Visits(), Counts: map[Outcome]int{}, Pages: []Result{},
		outcomes: slices.Concat(job.Outcomes, []Outcome{Stale, Failed}),
	}
	for _, outcome := range r.outcomes {
		r.Counts[outcome] = 0
	}
	return r
}

// Err says why the run is not a success, if it is not.
func (r *Report) Err() error {
	switch {
	case r.Unfinished > 0:
		return fmt.Errorf("stopped with %d of %d unfinished: %s", r.Unfinished, r.Total, r.Stopped)
	case r.Counts[Failed] > 0:
		return fmt.Errorf("%d of %d failed", r.Counts[Failed], r.Total)
	}
	return nil
}

// maxLines keeps an origin that is down from scrolling everything else away.
const maxLines = 20

// String returns some pages of each outcome that needs attention, and then the counts.
func (r *Report) String() string {
	var text strings.Builder
	var counts []string
	for _, outcome := range r.outcomes {
		label := strings.ReplaceAll(string(outcome), "_", " ")
		counts = append(counts, fmt.Sprint(r.Counts[outcome], " ", label))
		lines := 0
		for _, result := range r.Pages {
			if result.Outcome != outcome {
				continue
			}
			if lines++; lines <= maxLines {
				fmt.Fprintf(&text, "%s: %s\n", label, result.line())
			}
		}
		if lines > maxLines {
			fmt.Fprintf(&text, "%s: and %d more, which --json lists\n", label, lines-maxLines)
		}
	}
	if r.Unfinished > 0 {
		counts = append(counts, fmt.Sprint(r.Unfinished, " unfinished"))
	}
	return text.String() + strings.Join(counts, ", ")
}

func (r *Result) line() string {
	text := r.URL
	if r.Language != "" {
		text += " in " + r.Language
	}
	text += " (" + r.Source + "): " + r.Detail
	if r.Age != nil {
		text += fmt.Sprintf(", %v old", time.Duration(*r.Age)*time.Second)
	}
	if r.Kept {
		text += "; kept " + r.File
	}
	return text
}
