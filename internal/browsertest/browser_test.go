package browsertest

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

// patience only keeps a failing test from hanging.
const patience = 2 * time.Minute

// A browser is one Chromium, with a profile, cookies and an HTTP cache of its own.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) *browser {
	t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("needs chromium; see docs/testing.md")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		// Chromium looks up its maker's hosts as it starts, whatever else is turned off.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // without which it refuses to run as root
	)
	// Not t's own, which ends before the browser can be closed in good order.
	ctx, stop := context.WithTimeout(context.WithoutCancel(t.Context()), patience)
	t.Cleanup(stop)
	ctx, kill := chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(kill)
	ctx, _ = chromedp.NewContext(ctx)
	t.Cleanup(func() { _ = chromedp.Cancel(ctx) }) // kill follows
	must(t, chromedp.Do(ctx))
	return &browser{t, ctx}
}

// A view is a page as the browser has it.
type view struct {
	Price, Cart string
	// Navigation is "navigate" unless the page was reloaded.
	Navigation string
	// Encoded and Decoded are the sizes of the body.
	Encoded, Decoded int

	header http.Header
}

const readView = `(() => {
	const timing = performance.getEntriesByType("navigation")[0];
	return {
		Price: document.querySelector("#price")?.innerText ?? "", Cart: document.querySelector("#cart")?.innerText ?? "",
		Navigation: timing.type, Encoded: timing.encodedBodySize, Decoded: timing.decodedBodySize,
	};
})()`

func (b *browser) open(url string) view {
	b.t.Helper()
	return b.load(chromedp.Navigate(url))
}

// click follows a link or submits a form.
func (b *browser) click(selector string) view {
	b.t.Helper()
	return b.load(chromedp.Click(chromedp.CSS(selector)))
}

func (b *browser) load(action chromedp.Action[chromedp.Void]) view {
	b.t.Helper()
	response, err := chromedp.RunResponse(b.ctx, action)
	must(b.t, err)
	if response.Status != http.StatusOK {
		b.t.Fatalf("%s has the status %d", response.URL, response.Status)
	}
	v, err := chromedp.Run(b.ctx, chromedp.Evaluate[view](readView))
	must(b.t, err)
	v.header = http.Header{}
	for name, value := range response.Headers {
		v.header.Set(name, fmt.Sprint(value))
	}
	return v
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
