package gateway

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/yamlfile"
)

// fromFile is what only the file can say, and where it said the rest.
type fromFile struct {
	rules          []rule
	graphql        *graphqlSection // nil if there is none
	edge           edgeSection
	webhooks       []*webhookSection
	outbox         *outboxSection // nil if there is none
	bypassCookies  []string
	refresh        httpcache.Refresh
	edgeObeysVary  bool
	edgeSets       []string
	parsed         *yamlfile.File             // nil without a file
	places         map[string]*yamlfile.Value // by the name of the flag
	fixed          map[string]*yamlfile.Value // the fixedSections, as they were at the start
	flagOrVariable map[string]bool            // the flags that the file cannot set
}

// BeforeResolve reads the file into the settings that no flag or variable gives. kong calls
// it for any command that embeds a Config.
func (c *Config) BeforeResolve(ctx *kong.Context) error {
	c.file = fromFile{places: map[string]*yamlfile.Value{}, flagOrVariable: map[string]bool{}}
	for _, flag := range ctx.Flags() {
		c.file.flagOrVariable[flag.Name] = slices.ContainsFunc(ctx.Path, func(step *kong.Path) bool { return step.Flag == flag }) ||
			slices.ContainsFunc(flag.Envs, func(name string) bool { return os.Getenv(name) != "" })
		if flag.Name == "config" {
			c.File, _ = ctx.FlagValue(flag).(string)
		}
	}
	if c.File == "" {
		return nil
	}
	for _, flag := range ctx.Flags() {
		// Check asks for it instead, along with the file's other problems.
		flag.Set = flag.Set || flag.Name == "origin"
	}
	if c.file.parsed = yamlfile.Read(c.File); c.file.parsed.Root != nil {
		c.file.parsed.Root.Decode(c.keys())
		c.file.fixed = map[string]*yamlfile.Value{}
		for _, key := range fixedSections {
			c.file.fixed[key] = c.file.parsed.Root.Key(key)
		}
	}
	return nil
}

// AfterApply stops a command whose file was not read whole, even one that starts no gateway.
// It waits until now so that the error can have the problems of the other settings too.
func (c *Config) AfterApply() error {
	c.lowerDefaultMemory()
	if c.file.parsed != nil && len(c.file.parsed.Problems) > 0 {
		return c.Check()
	}
	return nil
}

// keys returns the top level of the file. A new section is one more entry.
func (c *Config) keys() yamlfile.Keys {
	keys := flagKeys(c, c.readSetting)
	delete(keys, "config")
	keys["rules"] = func(list *yamlfile.Value) {
		for _, item := range list.Items() {
			c.file.rules = append(c.file.rules, readRule(item))
		}
	}
	keys["graphql"] = func(v *yamlfile.Value) { c.file.graphql = c.readGraphQL(v) }
	keys["edge"] = c.file.edge.read
	keys["webhooks"] = c.readWebhooks
	keys["outbox"] = func(v *yamlfile.Value) { c.file.outbox = readOutbox(v) }
	keys["bypass_cookies"] = &c.file.bypassCookies
	keys["edge_obeys_vary"] = &c.file.edgeObeysVary
	keys["edge_sets"] = &c.file.edgeSets
	refresh := &c.file.refresh
	keys["refresh"] = yamlfile.Keys{"parameter": &refresh.Parameter, "header": &refresh.Header, "interval": func(v *yamlfile.Value) {
		if v.Decode(&refresh.Interval) && refresh.Interval <= 0 { // zero would mean the default
			v.Errorf("interval must be positive")
		}
	}}
	return keys
}

// flagKeys returns a key for each flag of a struct, so that no flag is missing from the file.
func flagKeys(settings any, read func(*kong.Flag, *yamlfile.Value)) yamlfile.Keys {
	budget := yamlfile.Keys{}
	keys := yamlfile.Keys{"budget": budget}
	for _, flag := range flagsOf(settings) {
		section := keys
		key, nested := strings.CutPrefix(keyOf(flag.Name), "budget.")
		if nested {
			section = budget
		}
		section[key] = func(v *yamlfile.Value) { read(flag, v) }
	}
	return keys
}

// keyOf returns what the file calls a flag: log_level, or budget.per.
func keyOf(flag string) string {
	return strings.NewReplacer("budget-", "budget.", "-", "_").Replace(flag)
}

func (c *Config) readSetting(flag *kong.Flag, v *yamlfile.Value) {
	if c.file.flagOrVariable[flag.Name] {
		return // unread, so that it may need a variable that is not set here
	}
	c.file.places[flag.Name] = v
	if networks, ok := reflect.TypeAssert[*[]Network](flag.Target.Addr()); ok {
		*networks = readNetworks(v)
		return
	}
	text, ok := v.Text()
	switch {
	case v.IsProbe():
		v.Decode(flag.Target.Addr().Interface())
		return
	case !ok || text == "": // like an empty variable, it leaves the default
		return
	case flag.PlaceHolder == "FILE" && text != "-":
		text = c.besideFile(text)
	case flag.Name == "store":
		text = c.storeBesideFile(strings.TrimSpace(text))
	}
	v.DecodeText(text, flag.Target.Addr().Interface())
}

// readNetworks also takes the flag's form, with commas, which is how one variable holds several.
func readNetworks(list *yamlfile.Value) (networks []Network) {
	for _, item := range list.Items() {
		text, _ := item.Text()
		for _, part := range kong.SplitEscaped(text, ',') {
			var network Network
			item.DecodeText(part, &network)
			networks = append(networks, network)
		}
	}
	return networks
}

// besideFile makes a path mean the same wherever the gateway is started.
func (c *Config) besideFile(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(c.File), path)
}

func (c *Config) storeBesideFile(url string) string {
	scheme, rest, _ := strings.Cut(url, ":")
	path, options, _ := strings.Cut(strings.TrimPrefix(rest, "//"), "?")
	// The store itself expands or refuses these.
	special := path == "" || path == ":memory:" || strings.HasPrefix(path, "~") || strings.HasPrefix(path, "file:")
	if !strings.EqualFold(scheme, "sqlite") || special || filepath.IsAbs(path) {
		return url
	}
	return "sqlite:" + c.besideFile(path) + "?" + options
}
