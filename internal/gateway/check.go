package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/larder-cache/larder/internal/yamlfile"
	"github.com/larder-cache/larder/store/storeurl"
)

// Check returns all that Listen would refuse or warn of, short of opening the ports and the store.
func (c *Config) Check() yamlfile.Problems {
	var problems yamlfile.Problems
	if file := c.file.parsed; file != nil {
		if problems = slices.Clone(file.Problems); file.Root == nil {
			return problems
		}
	}
	for _, err := range slices.Concat(c.checkSettings(), c.checkAddresses()) {
		problems = append(problems, c.locate(err)...)
	}
	problems = slices.Concat(problems, c.checkAccessLog(), c.file.edge.problems)
	origins, originProblems := c.origins()
	problems = append(problems, originProblems...)
	problems = append(problems, c.checkWebhooks()...)

	caching := c.caching(origins)
	for _, found := range caching.Check() {
		problem := yamlfile.Problem{Text: found.Text}
		switch {
		case found.Rule >= 0 && c.file.rules[found.Rule].at.Failed():
			continue // it is not the rule that was written
		case found.Rule >= 0:
			problem = c.file.rules[found.Rule].at.Problem(found.Text)
		case c.file.parsed != nil:
			problem = keyNamedIn(c.file.parsed.Root, found.Text).Problem(found.Text)
		}
		problem.Warning = !found.Fatal
		problems = append(problems, problem)
	}
	return append(problems, c.checkGraphQL(origins)...).Sorted()
}

// keyNamedIn returns the key of a section that a text is about, or else the whole section.
func keyNamedIn(section *yamlfile.Value, text string) *yamlfile.Value {
	for _, word := range strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" .:,;'", r) }) {
		if key := section.Key(word); key != nil {
			return key
		}
	}
	return section
}

var flagName = regexp.MustCompile(`--[a-z]+(-[a-z]+)*`)

// locate takes an error that names flags. If the file gave one of them, it returns a
// problem at that line and in the file's terms, or none if that value could not be read.
func (c *Config) locate(err error) yamlfile.Problems {
	var at *yamlfile.Value
	unread := false
	text := flagName.ReplaceAllStringFunc(err.Error(), func(flag string) string {
		if place := c.file.places[flag[2:]]; place != nil {
			at, unread = cmp.Or(at, place), unread || place.Failed()
		} else if c.file.flagOrVariable[flag[2:]] {
			return flag
		}
		return keyOf(flag[2:])
	})
	switch {
	case unread:
		return nil
	case at == nil:
		return yamlfile.Problems{{Text: err.Error()}}
	}
	return yamlfile.Problems{at.Problem(text)}
}

// inRule is locate for a rule's origin or budget, which are held to what the flags are.
func inRule(at *yamlfile.Value, err error) yamlfile.Problem {
	return at.Problem(flagName.ReplaceAllStringFunc(err.Error(), func(flag string) string { return keyOf(flag[2:]) }))
}

func (c *Config) checkSettings() (errs []error) {
	refuse := func(wrong bool, format string, args ...any) {
		if wrong {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	for name, timeout := range map[string]time.Duration{
		"origin": c.OriginTimeout, "client": c.ClientTimeout, "header": c.HeaderTimeout, "idle": c.IdleTimeout, "drain": c.DrainTimeout,
	} {
		refuse(timeout <= 0, "--%s-timeout is %v; it must be positive", name, timeout)
	}
	refuse(c.StaleIfUnreachable < 0, "--stale-if-unreachable is %v; use 0 to turn it off", c.StaleIfUnreachable)
	refuse(c.StoreTimeout < 0, "--store-timeout is %v; it must be positive", c.StoreTimeout)
	refuse(c.Memory < 1<<20, "--memory is %v; it must be at least 1MiB", c.Memory)
	refuse(c.MaxObject > c.Memory/4, "--max-object is %v; it must be at most a quarter of --memory (%v)", c.MaxObject, c.Memory)
	if err := c.checkBudget(); err != nil {
		errs = append(errs, err)
	}
	if err := storeurl.Check(c.Store); err != nil && c.hasStore() {
		errs = append(errs, fmt.Errorf("--store: %w", err))
	}
	if _, err := c.certificate(); err != nil {
		errs = append(errs, err)
	}
	return errs
}

func (l *Limits) checkBudget() error {
	switch {
	case l.BudgetRequests < 0 || l.BudgetPer < 0 || l.BudgetConcurrency < 0:
		return errors.New("--budget-requests, --budget-per and --budget-concurrency must not be negative")
	case (l.BudgetRequests == 0) != (l.BudgetPer == 0):
		return errors.New("--budget-requests and --budget-per must be given together, as in 150 per 30s")
	case l.BudgetPer != 0 && (l.BudgetPer < time.Millisecond || l.BudgetPer > 366*24*time.Hour):
		return errors.New("--budget-per must be between a millisecond and a year")
	}
	return nil
}

func (c *Config) checkAddresses() (errs []error) {
	if c.Listen == "" || c.Admin == "" {
		return []error{errors.New("--listen and --admin each need an address such as 127.0.0.1:8080; --admin may be off")}
	}
	public, err := net.ResolveTCPAddr("tcp", c.Listen)
	if err != nil {
		errs = append(errs, fmt.Errorf("--listen: %w", err))
	}
	if c.Admin != "off" {
		if admin, err := c.adminAddress(); err != nil {
			errs = append(errs, err)
		} else if public != nil && overlap(public, admin) {
			errs = append(errs, fmt.Errorf("--listen and --admin both take port %d; give one of them another", admin.Port))
		}
	}
	return errs
}

func overlap(a, b *net.TCPAddr) bool {
	return a.Port != 0 && a.Port == b.Port && (isEverywhere(a) || isEverywhere(b) || a.IP.Equal(b.IP))
}

func isEverywhere(a *net.TCPAddr) bool { return a.IP == nil || a.IP.IsUnspecified() }

// checkAccessLog only warns: a gateway that is running keeps the file that it has, and must still take new rules.
func (c *Config) checkAccessLog() (warnings yamlfile.Problems) {
	if c.AccessLog == "" || c.AccessLog == "-" {
		return nil
	}
	if folder, err := os.Stat(filepath.Dir(c.AccessLog)); err != nil || !folder.IsDir() {
		warnings = c.locate(errors.New("--access-log is not in a folder that exists, so the gateway would not start here"))
	}
	for i := range warnings {
		warnings[i].Warning = true
	}
	return warnings
}

func (c *Config) adminAddress() (*net.TCPAddr, error) {
	address, err := net.ResolveTCPAddr("tcp", c.Admin)
	if err != nil {
		return nil, fmt.Errorf("--admin: %w", err)
	}
	if strings.TrimSpace(c.AdminToken) == "" && !address.IP.IsLoopback() {
		return nil, fmt.Errorf("--admin %s is not a loopback address, so it needs a token: set LARDER_ADMIN_TOKEN", c.Admin)
	}
	return address, nil
}
