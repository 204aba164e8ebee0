package main

import (
	"context"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// A report is a metric's numbers, by name.
type report map[string]int

// A metric is a GraphQL query, and what to make of its answer.
type metric struct {
	query  string
	params map[string]param
	count  func(v viewer, params url.Values) report
}

// A param is a whole number from 1 to most.
type param struct{ usual, most int }

const (
	calendarQuery = `query($from: DateTime!, $to: DateTime!) { viewer { contributionsCollection(from: $from, to: $to) {
		contributionCalendar { weeks { contributionDays { date contributionCount } } } } } }`
	weekQuery = `query($from: DateTime!, $to: DateTime!) { viewer { contributionsCollection(from: $from, to: $to) {
		totalCommitContributions totalIssueContributions totalPullRequestContributions totalPullRequestReviewContributions } } }`
	pullRequestsQuery = `query($limit: Int!) { viewer {
		pullRequests(first: $limit, orderBy: {field: CREATED_AT, direction: DESC}) { nodes { state createdAt } } } }`
	languagesQuery = `query($limit: Int!) { viewer {
		repositories(first: $limit, ownerAffiliations: OWNER, isFork: false, orderBy: {field: PUSHED_AT, direction: DESC}) {
			nodes { languages(first: 20) { edges { size node { name } } } } } } }`
)

var metrics = map[string]metric{
	"streak":         {calendarQuery, map[string]param{"days": {365, 365}}, streak},
	"contributions":  {calendarQuery, map[string]param{"days": {30, 365}}, contributions},
	"pull-requests":  {pullRequestsQuery, map[string]param{"days": {30, 365}, "limit": {100, 100}}, pullRequests},
	"weekly-summary": {weekQuery, nil, weeklySummary},
	"languages":      {languagesQuery, map[string]param{"limit": {100, 100}}, languages},
}

// parse returns the parameters that the metric has, in one spelling and with their defaults.
// No other reaches a key, so a caller cannot fill the cache with copies.
func (m metric) parse(query url.Values) (url.Values, error) {
	params := url.Values{}
	for name, p := range m.params {
		n, err := p.usual, error(nil)
		if query.Has(name) {
			n, err = strconv.Atoi(query.Get(name))
		}
		if err != nil || n < 1 || n > p.most {
			return nil, fmt.Errorf("%s must be a number from 1 to %d", name, p.most)
		}
		params.Set(name, strconv.Itoa(n))
	}
	return params, nil
}

func (m metric) loader(api github) func(context.Context, question) (report, error) {
	return func(ctx context.Context, q question) (report, error) {
		variables := map[string]any{"from": since(q.Params).Format(time.RFC3339), "to": time.Now().UTC().Format(time.RFC3339)}
		if limit, err := strconv.Atoi(q.Params.Get("limit")); err == nil {
			variables = map[string]any{"limit": limit}
		}
		v, err := api.viewer(ctx, q.Token, m.query, variables)
		if err != nil {
			return nil, err
		}
		return m.count(v, q.Params), nil
	}
}

// since returns the start of a period that ends with today, in UTC. Without days it is a week.
func since(params url.Values) time.Time {
	days, err := strconv.Atoi(params.Get("days"))
	if err != nil {
		days = 7
	}
	return time.Now().UTC().Truncate(24*time.Hour).AddDate(0, 0, 1-days)
}

// A viewer has the fields of all the queries.
type viewer struct {
	ContributionsCollection struct {
		ContributionCalendar struct {
			Weeks []struct{ ContributionDays []day }
		}
		TotalCommitContributions, TotalIssueContributions                  int
		TotalPullRequestContributions, TotalPullRequestReviewContributions int
	}
	PullRequests struct {
		Nodes []struct {
			State     string
			CreatedAt time.Time
		}
	}
	Repositories struct {
		Nodes []struct {
			Languages struct {
				Edges []struct {
					Size int
					Node struct{ Name string }
				}
			}
		}
	}
}

type day struct {
	Date              string
	ContributionCount int
}

func (v viewer) days() (days []day) {
	for _, week := range v.ContributionsCollection.ContributionCalendar.Weeks {
		days = append(days, week.ContributionDays...)
	}
	return days
}

func streak(v viewer, _ url.Values) report {
	days := v.days()
	current, longest := 0, 0
	for i, day := range days {
		if day.ContributionCount > 0 {
			current++
		} else if i < len(days)-1 { // today is not over
			current = 0
		}
		longest = max(longest, current)
	}
	return report{"current": current, "longest": longest}
}

func contributions(v viewer, _ url.Values) report {
	byDate := report{}
	for _, day := range v.days() {
		byDate[day.Date] = day.ContributionCount
	}
	return byDate
}

func pullRequests(v viewer, params url.Values) report {
	byState := report{"open": 0, "merged": 0, "closed": 0}
	for _, pull := range v.PullRequests.Nodes {
		if !pull.CreatedAt.Before(since(params)) {
			byState[strings.ToLower(pull.State)]++
		}
	}
	return byState
}

func weeklySummary(v viewer, _ url.Values) report {
	week := v.ContributionsCollection
	return report{
		"commits": week.TotalCommitContributions, "issues": week.TotalIssueContributions,
		"pull_requests": week.TotalPullRequestContributions, "reviews": week.TotalPullRequestReviewContributions,
	}
}

func languages(v viewer, _ url.Values) report {
	bytes := report{}
	for _, repository := range v.Repositories.Nodes {
		for _, language := range repository.Languages.Edges {
			bytes[language.Node.Name] += language.Size
		}
	}
	return bytes
}
