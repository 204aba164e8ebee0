package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A claim is a request's word that a secret's holder sent it.
type claim struct {
	// prefix is signed before the body.
	prefix string
	// digests are HMAC-SHA256s, of which one must be right.
	digests [][]byte
}

// holds hashes the body once for each key, however many digests are claimed.
func (c claim) holds(keys [][]byte, body []byte) bool {
	return slices.ContainsFunc(keys, func(key []byte) bool {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(c.prefix))
		mac.Write(body)
		right := mac.Sum(nil)
		return slices.ContainsFunc(c.digests, func(digest []byte) bool { return hmac.Equal(digest, right) })
	})
}

// add takes a digest that is well formed.
func (c *claim) add(digest []byte, err error) {
	if err == nil && len(digest) == sha256.Size {
		c.digests = append(c.digests, digest)
	}
}

// orLacks returns the claim, unless it has no digest.
func (c claim) orLacks(header string) (claim, error) {
	if len(c.digests) == 0 {
		return c, fmt.Errorf("%s is missing or malformed; does the sender have a secret?", header)
	}
	return c, nil
}

func githubClaim(header http.Header, _ time.Duration) (c claim, _ error) {
	if digest, ok := strings.CutPrefix(header.Get("X-Hub-Signature-256"), "sha256="); ok {
		c.add(hex.DecodeString(digest))
	}
	return c.orLacks("X-Hub-Signature-256")
}

func shopifyClaim(header http.Header, _ time.Duration) (c claim, _ error) {
	c.add(base64.StdEncoding.DecodeString(shopifyHeader(header, "Hmac-Sha256")))
	return c.orLacks("X-Shopify-Hmac-Sha256")
}

func standardClaim(header http.Header, tolerance time.Duration) (claim, error) {
	id, timestamp := header.Get("Webhook-Id"), header.Get("Webhook-Timestamp")
	c := claim{prefix: id + "." + timestamp + "."}
	for entry := range strings.FieldsSeq(strings.Join(header.Values("Webhook-Signature"), " ")) {
		if digest, ok := strings.CutPrefix(entry, "v1,"); ok {
			c.add(base64.StdEncoding.DecodeString(digest))
		}
	}
	seconds, err := strconv.ParseInt(timestamp, 10, 64)
	switch now := time.Now(); {
	case len(c.digests) == 0:
	case id == "" || err != nil:
		return c, errors.New("webhook-id or webhook-timestamp is missing or malformed")
	case seconds < now.Add(-tolerance).Unix() || seconds > now.Add(tolerance).Unix():
		return c, fmt.Errorf("webhook-timestamp is more than %v from this server's clock", tolerance)
	}
	return c.orLacks("webhook-signature")
}

func standardKey(secret string) ([]byte, error) {
	key, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.TrimPrefix(strings.TrimSpace(secret), "whsec_"), "="))
	if err != nil || len(key) == 0 {
		return nil, errors.New("is not a key in base64, with or without whsec_ before it")
	}
	return key, nil
}

// isKey compares hashes, so that the time taken does not tell a key's length either.
func isKey(keys [][]byte, value string) bool {
	given := sha256.Sum256([]byte(value))
	return slices.ContainsFunc(keys, func(key []byte) bool {
		right := sha256.Sum256(key)
		return hmac.Equal(given[:], right[:])
	})
}
