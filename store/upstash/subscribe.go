package upstash

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"net/url"
	"strings"
)

var errUnsubscribed = errors.New("the subscription has ended")

// Subscribe reads server-sent events: "data: subscribe,CHANNEL,1", and then "data: message,CHANNEL,TEXT".
func (t *transport) Subscribe(ctx context.Context, channel string, receive func(string)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(t.life, func() { cancel(errClosed) })()

	response, err := t.post(ctx, "/subscribe/"+url.PathEscape(channel), "text/event-stream", nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	lines := bufio.NewScanner(response.Body)
	for lines.Scan() {
		if message, ok := strings.CutPrefix(lines.Text(), "data: message,"+channel+","); ok {
			receive(message)
		} else if strings.HasPrefix(lines.Text(), "data: subscribe,") {
			receive("")
		}
	}
	return cmp.Or(context.Cause(ctx), lines.Err(), errUnsubscribed)
}
