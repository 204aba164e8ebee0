package testcdn

import (
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Fastly serves a service. It takes the documented average of 100,000 keys an hour for a limit in each hour.
func Fastly() *Server { return &Server{vendor: &fastly{}} }

type fastly struct {
	hour time.Time
	keys int
}

func (f *fastly) serve(w http.ResponseWriter, r *http.Request) (Purge, *refusal) {
	var body struct {
		Keys []string `json:"surrogate_keys"`
	}
	body.Keys = strings.Fields(r.Header.Get("Surrogate-Key"))
	if time.Since(f.hour) >= time.Hour {
		f.hour, f.keys = time.Now(), 0
	}
	switch {
	case r.Header.Get("Fastly-Key") != Token:
		return Purge{}, &refusal{status: http.StatusUnauthorized, message: "Provided credentials are missing or invalid"}
	case r.Method != http.MethodPost || r.URL.Path != "/service/"+ID+"/purge":
		return Purge{}, &refusal{status: http.StatusNotFound, message: "Record not found"}
	case (len(body.Keys) == 0 && !readJSON(r, &body)) || !validTags(body.Keys, 256, 1024):
		return Purge{}, &refusal{status: http.StatusBadRequest, message: "Give from 1 to 256 valid surrogate keys"}
	case f.keys+len(body.Keys) > 100_000:
		return Purge{}, f.throttled()
	}
	ids := map[string]string{}
	for _, key := range body.Keys {
		f.keys++
		ids[key] = "108-1391560174-" + strconv.Itoa(f.keys)
	}
	writeJSON(w, http.StatusOK, ids)
	return Purge{Items: body.Keys, Soft: r.Header.Get("Fastly-Soft-Purge") == "1"}, nil
}

func (*fastly) throttled() *refusal {
	return &refusal{status: http.StatusTooManyRequests, message: "You have exceeded your hourly rate limit"}
}

func (*fastly) refuse(w http.ResponseWriter, r *refusal) {
	writeJSON(w, r.status, map[string]string{"msg": r.message})
}
