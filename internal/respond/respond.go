// Package respond writes the answers of Larder's own endpoints.
package respond

import (
	"encoding/json"
	"net/http"
)

// JSON writes an answer that no cache keeps, and that no browser takes for a page.
func JSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has left
}
