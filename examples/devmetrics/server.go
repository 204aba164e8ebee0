package main

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json/v2"
	"errors"
	"io"
	"log"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
)

type server struct {
	config
	opened []io.Closer

	account     *larder.Query[larder.Secret, account]
	metrics     map[string]*larder.Query[question, report]
	leaderboard *larder.Query[[]string, []rank]
	push        http.Handler
}

// routes leaves out those whose secret is not set.
func (s *server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /me/{metric}", s.serveMetric)
	mux.HandleFunc("GET /leaderboard", s.serveLeaderboard)
	if s.rebuildToken != "" {
		mux.HandleFunc("POST /leaderboard/rebuild", s.rebuild)
	}
	if s.push != nil {
		mux.Handle("/hooks/github", s.push)
	}
	return mux
}

// serveMetric takes no name from the caller: the user is whoever GitHub says that the token belongs to.
func (s *server) serveMetric(w http.ResponseWriter, r *http.Request) {
	name, token := r.PathValue("metric"), bearer(r)
	metric, known := metrics[name]
	if !known {
		refuse(w, http.StatusNotFound, "there is no such metric")
		return
	}
	if token == "" {
		refuse(w, http.StatusUnauthorized, "send a GitHub token as Authorization: Bearer TOKEN")
		return
	}
	params, err := metric.parse(r.URL.Query())
	if err != nil {
		refuse(w, http.StatusBadRequest, err.Error())
		return
	}
	user, err := s.account.Get(r.Context(), token)
	if err != nil {
		fail(w, err)
		return
	}
	// No push can clear a browser's copy, so it is used only until the value is a minute old.
	browser := larder.Policy{Private: true, MaxAge: time.Minute}
	w.Header().Set("Vary", "X-Cache-Bypass") // or the browser would answer a bypass from its copy
	if wantsRefresh(r) || wantsBypass(r) {
		browser = larder.NoStore
	}
	res, _ := s.read(r, strconv.FormatInt(user.Value.ID, 10), name, question{token, params})
	answer(w, res, browser)
}

func wantsRefresh(r *http.Request) bool { return r.URL.Query().Get("refresh") == "1" }
func wantsBypass(r *http.Request) bool  { return r.Header.Get("X-Cache-Bypass") == "1" }

// serveLeaderboard offers no refresh or bypass, with which anyone could spend the server's quota.
func (s *server) serveLeaderboard(w http.ResponseWriter, r *http.Request) {
	res, _ := s.leaderboard.Get(r.Context(), s.members)
	answer(w, res, larder.Policy{MaxAge: maxAge["leaderboard"]})
}

func (s *server) rebuild(w http.ResponseWriter, r *http.Request) {
	got, want := sha256.Sum256([]byte(bearer(r))), sha256.Sum256([]byte(s.rebuildToken))
	if subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
		refuse(w, http.StatusUnauthorized, "send the rebuild token as Authorization: Bearer TOKEN")
		return
	}
	res, _ := s.leaderboard.Refresh(r.Context(), s.members)
	answer(w, res, larder.NoStore)
}

func bearer(r *http.Request) larder.Secret {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return larder.Secret(strings.TrimSpace(token))
	}
	return ""
}

// answer sends a result, or its error. downstream is for browsers and CDNs.
func answer[V any](w http.ResponseWriter, res larder.Result[V], downstream larder.Policy) {
	httpcache.SetStatus(w.Header(), res)
	if res.Err != nil {
		fail(w, res.Err)
		return
	}
	httpcache.SetCacheControl(w.Header(), downstream)
	send(w, http.StatusOK, res.Value)
}

func fail(w http.ResponseWriter, err error) {
	switch limit, limited := errors.AsType[*larder.RateLimitError](err); {
	case limited:
		if limit.RetryAfter > 0 {
			w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(limit.RetryAfter.Seconds()))))
		}
		refuse(w, http.StatusTooManyRequests, "GitHub's rate limit has been reached")
	case errors.Is(err, larder.ErrRefreshLimited):
		refuse(w, http.StatusTooManyRequests, "it was rebuilt a moment ago")
	case errors.Is(err, larder.ErrDenied):
		refuse(w, http.StatusUnauthorized, "GitHub does not accept the token for this")
	case errors.Is(err, larder.ErrCutOff):
		refuse(w, http.StatusServiceUnavailable, "the store cannot be reached, so other nodes still have the old value")
	default:
		log.Print(err)
		refuse(w, http.StatusBadGateway, "GitHub gave no answer that could be used")
	}
}

func refuse(w http.ResponseWriter, status int, reason string) {
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	httpcache.SetCacheControl(w.Header(), larder.NoStore)
	send(w, status, map[string]string{"error": reason})
}

func send(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, body, json.Deterministic(true)) // fails only if the client has gone
	io.WriteString(w, "\n")
}
