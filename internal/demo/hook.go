package demo

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"time"
)

// A hook sends the shop's events, signed as Standard Webhooks are.
type hook struct {
	client *http.Client
	key    []byte
	url    string // set before the shop serves
}

func (h *hook) secret() string { return "whsec_" + base64.StdEncoding.EncodeToString(h.key) }

func (h *hook) send(ctx context.Context, event string, data object) error {
	body, err := json.Marshal(object{"type": event, "data": data})
	if err != nil {
		return err
	}
	id, timestamp := rand.Text(), strconv.FormatInt(time.Now().Unix(), 10)
	mac := hmac.New(sha256.New, h.key)
	mac.Write([]byte(id + "." + timestamp + "." + string(body)))
	return call{method: http.MethodPost, url: h.url, body: string(body), header: http.Header{
		"Content-Type":      {"application/json"},
		"Webhook-Id":        {id},
		"Webhook-Timestamp": {timestamp},
		"Webhook-Signature": {"v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))},
	}}.do(ctx, h.client)
}

// A call is a request whose answer matters only for its status.
type call struct {
	method, url, body string
	header            http.Header
}

func (c call) do(ctx context.Context, client *http.Client) error {
	request, err := http.NewRequestWithContext(ctx, c.method, c.url, bytes.NewBufferString(c.body))
	if err != nil {
		return err
	}
	request.Header.Set("Accept", "*/*") // as curl does, so that it finds the same entries
	maps.Copy(request.Header, c.header)
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if _, err = io.Copy(io.Discard, response.Body); err == nil && response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", c.url, response.Status)
	}
	return err
}
