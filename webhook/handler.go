package webhook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/respond"
	"github.com/larder-cache/larder/internal/tagtemplate"
	"github.com/larder-cache/larder/internal/urltag"
)

type handler struct {
	compiled
	config Config
	cache  *larder.Cache
	engine *engine.Engine
	// nextWarning is when a stranger's request may next be logged, on the engine's clock.
	nextWarning atomic.Int64
}

// New returns the handler for one sender's deliveries. It answers 200 only once an
// event's invalidation has been recorded, and otherwise a 5xx before the sender gives up.
func New(cache *larder.Cache, config Config) (http.Handler, error) {
	parsed, problems := config.compile()
	var errs []error
	for _, problem := range problems {
		errs = append(errs, fmt.Errorf("webhook: %w", problem))
	}
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	config.MaxBodySize = cmp.Or(config.MaxBodySize, defaultMaxBodySize)
	config.Timeout = cmp.Or(config.Timeout, parsed.sender.timeout)
	config.Tolerance = cmp.Or(config.Tolerance, 5*time.Minute)
	if config.URLTags == nil {
		config.URLTags = urltag.Plain
	}
	if slices.ContainsFunc(parsed.rules, func(r *rule) bool { return r.Reload || r.Func != nil }) {
		engine.Of(cache).KeepRecipes()
	}
	return &handler{compiled: parsed, config: config, cache: cache, engine: engine.Of(cache)}, nil
}

// A refusal is an answer to a request that is not known to be the sender's.
type refusal struct {
	status int
	reason error
}

// An answer is a response's body, which senders show in their lists of deliveries.
type answer struct {
	Event   string `json:"event,omitempty"`
	Matched bool   `json:"matched"`
	Tags    int    `json:"tags"`
	// Unfilled names the templates that the payload did not fill, and why.
	Unfilled []string `json:"unfilled,omitempty"`
	Error    string   `json:"error,omitempty"`
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// A sender that hangs up has still made its change.
	deadline := time.Now().Add(h.config.Timeout)
	ctx, cancel := context.WithDeadline(context.WithoutCancel(r.Context()), deadline)
	defer cancel()
	// A writer that cannot do this leaves a slow body to its server's ReadTimeout.
	_ = http.NewResponseController(w).SetReadDeadline(deadline)

	body := body{engine: h.engine}
	defer body.release()
	if refused := h.receive(r, &body); refused != nil {
		h.refuse(w, r, refused)
		return
	}
	log := h.engine.Log.With("kind", string(h.config.Kind), "path", r.URL.Path)
	event, err := h.sender.event(r.Header, body.bytes)
	if err != nil {
		log.Error("larder: a signed webhook could not be read", "error", err)
		respond.JSON(w, http.StatusBadRequest, answer{Error: err.Error()})
		return
	}
	status, result := h.apply(ctx, r, event, log.With("event", clip(event.Name), "delivery", clip(event.ID)))
	respond.JSON(w, status, result)
}

// receive reads a body that the sender has vouched for. It reads none without a plausible signature.
func (h *handler) receive(r *http.Request, body *body) *refusal {
	if r.Method != http.MethodPost {
		return &refusal{http.StatusMethodNotAllowed, errors.New("a webhook is a POST")}
	}
	name := h.config.SecretHeader
	if name != "" && isKey(h.keys, r.Header.Get(name)) {
		return body.read(r, h.config.MaxBodySize)
	}
	claim, err := h.sender.claim(r.Header, h.config.Tolerance)
	if err != nil {
		if name != "" {
			err = fmt.Errorf("the secret header is missing or wrong, and %w", err)
		}
		return &refusal{http.StatusUnauthorized, err}
	}
	if refused := body.read(r, h.config.MaxBodySize); refused != nil {
		return refused
	}
	if !claim.holds(h.keys, body.bytes) {
		return &refusal{http.StatusUnauthorized, errors.New("the signature is not that of any secret")}
	}
	return nil
}

func (h *handler) refuse(w http.ResponseWriter, r *http.Request, refused *refusal) {
	if r.ProtoMajor == 1 { // or net/http would wait for the rest of the body before it answered
		w.Header().Set("Connection", "close")
	}
	// A wrong secret must show in the log, but strangers must not be able to fill it.
	now, next := h.engine.Now(), h.nextWarning.Load()
	if refused.status == http.StatusMethodNotAllowed {
		w.Header().Set("Allow", http.MethodPost)
	} else if int64(now) >= next && h.nextWarning.CompareAndSwap(next, int64(now+10*time.Second)) {
		h.engine.Log.Warn("larder: a webhook was refused", "kind", string(h.config.Kind), "path", clip(r.URL.Path), "error", refused.reason)
	}
	respond.JSON(w, refused.status, answer{Error: refused.reason.Error()})
}

// apply makes an event's changes. The causes of failures go to the log alone, since they may name hosts.
func (h *handler) apply(ctx context.Context, r *http.Request, event *Event, log *slog.Logger) (status int, result answer) {
	result.Event = clip(event.Name)
	var all marks
	var funcs []*rule
	var failure error
	for _, rule := range h.rules {
		if !rule.matches(event) {
			continue
		}
		if result.Matched = true; rule.Func != nil {
			funcs = append(funcs, rule)
		}
		change := rule.expand(event.Payload, func(template *tagtemplate.Template, err error) {
			fallback := rule.Fallback
			if errors.Is(err, errOwnTag) { // or the text's author would get everything invalidated after all
				fallback = nil
			}
			log.Error("larder: a webhook's payload does not fill a template", "template", template.String(), "error", err, "fallback", fallback)
			result.Unfilled = append(result.Unfilled, fmt.Sprintf("%s: %v", template, err))
			_ = all.add(Change{Tags: fallback, Soft: rule.Soft}, nil) // New has checked them
		})
		failure = errors.Join(failure, all.add(change, h.config.URLTags))
	}
	switch {
	case !result.Matched && event.topic == "":
		log.Warn("larder: a webhook does not name its event, so only a rule for * could match it")
	case !result.Matched:
		log.Debug("larder: a webhook's event has no rule")
	case len(funcs) > 0:
		given, err := h.callOnce(ctx, r, funcs, event, all)
		all, failure = union(all, given), errors.Join(failure, err)
	}
	var unrecorded error
	result.Tags, unrecorded = all.record(ctx, h.cache)
	if failure == nil && unrecorded == nil {
		return http.StatusOK, result
	}
	log.Error("larder: a webhook failed", "error", errors.Join(failure, unrecorded))
	if errors.Is(failure, errFunc) && ctx.Err() == nil {
		result.Error = errFunc.Error()
		return http.StatusInternalServerError, result
	}
	result.Error = "the change is not known to be recorded; deliver it again"
	return http.StatusServiceUnavailable, result
}

// clip bounds a text that may be unsigned.
func clip(text string) string { return text[:min(len(text), 200)] }
