package objects

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/devhost/seaweed"
	"github.com/roostvm/roost/internal/fault"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func bucketAt(t *testing.T, address string, silence time.Duration) *Bucket {
	t.Helper()
	b, err := open(address, silence)
	must(t, err)
	t.Cleanup(b.Close)
	return b
}

func wantFault(t *testing.T, err error, cause string) {
	t.Helper()
	if fault.KindOf(err) != fault.Unavailable || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "hush") {
		t.Errorf("got %v, want %q", err, cause)
	}
}

func TestOnSeaweedFS(t *testing.T) {
	server, err := seaweed.Start(seaweed.Options{})
	must(t, err)
	defer func() { must(t, server.Close()) }()
	proxy, err := server.NewProxy(nil)
	must(t, err)
	defer proxy.Close()
	ctx, address := t.Context(), proxy.URL(server.NewURL())
	parsed, err := url.Parse(address)
	must(t, err)
	secret, _ := parsed.User.Password()
	b := bucketAt(t, address, time.Minute)
	if n := proxy.Counts().Requests; n != 0 {
		t.Errorf("opening sent %d requests", n)
	}
	must(t, b.Put(ctx, "a/one", []byte("0123456789")), b.Put(ctx, "a/two", nil), b.Create(ctx, "b", []byte("first")))

	t.Run("Objects", func(t *testing.T) {
		if err := b.Create(ctx, "b", []byte("second")); !errors.Is(err, ErrExists) {
			t.Errorf("a second Create gives %v", err)
		}
		if got, err := b.Get(ctx, "b", []byte("old bytes"), 5); err != nil || string(got) != "first" {
			t.Errorf("got %q, %v", got, err)
		}
		if _, err := b.Get(ctx, "b", nil, 4); !errors.Is(err, ErrTooLarge) {
			t.Errorf("over the limit: %v", err)
		}
		var listed []Info
		must(t, b.List(ctx, "a/", func(i Info) bool { listed = append(listed, i); return true }))
		if !slices.Equal(listed, []Info{{"a/one", 10}, {"a/two", 0}}) {
			t.Errorf("listed %v", listed)
		}
		must(t, b.Delete(ctx, "b"), b.Delete(ctx, "b"))
		if _, err := b.Get(ctx, "b", nil, 5); !errors.Is(err, ErrNotFound) {
			t.Errorf("after a delete: %v", err)
		}
		if got, err := b.Addresses(ctx); err != nil || !slices.Equal(got, []netip.Addr{netip.MustParseAddr("127.0.0.1")}) {
			t.Errorf("the addresses are %v, %v", got, err)
		}
	})
	t.Run("ACancelledListIsNotWhole", func(t *testing.T) {
		ctx, cancel := context.WithCancel(ctx)
		cancel()
		if err := b.List(ctx, "", func(Info) bool { return true }); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	})
	t.Run("Credentials", func(t *testing.T) {
		wantFault(t, bucketAt(t, strings.Replace(address, secret, "hush", 1), time.Minute).Put(ctx, "x", nil), "refuses the credentials")
		bare := "http://" + parsed.Host + parsed.Path
		t.Setenv("AWS_ACCESS_KEY_ID", parsed.User.Username())
		t.Setenv("AWS_SECRET_ACCESS_KEY", "")
		t.Setenv("AWS_SESSION_TOKEN", "")
		if _, err := Open(bare); fault.KindOf(err) != fault.Invalid {
			t.Errorf("without a secret: %v", err)
		}
		t.Setenv("AWS_SECRET_ACCESS_KEY", secret)
		_, err := bucketAt(t, bare, time.Minute).Get(ctx, "a/one", nil, 10)
		must(t, err)
	})
	t.Run("HTTPS", func(t *testing.T) {
		front := httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: parsed.Host}))
		front.Config.ErrorLog = log.New(io.Discard, "", 0)
		front.StartTLS()
		defer front.Close()
		plain := strings.Replace(address, parsed.Host, front.Listener.Addr().String(), 1)
		secure := bucketAt(t, strings.Replace(plain, "http:", "https:", 1), time.Minute)
		wantFault(t, secure.Put(ctx, "x", nil), "SSL_CERT_FILE")
		wantFault(t, bucketAt(t, plain, time.Minute).Put(ctx, "x", nil), "check the URL")
		wantFault(t, bucketAt(t, strings.Replace(address, "http:", "https:", 1), time.Minute).Put(ctx, "x", nil), "with http://")

		secure = bucketAt(t, strings.Replace(plain, "http:", "https:", 1), time.Minute)
		secure.transport.TLSClientConfig = front.Client().Transport.(*http.Transport).TLSClientConfig
		data := bytes.Repeat([]byte("data"), 1<<18)
		must(t, secure.Create(ctx, "secure", data))
		if got, err := secure.Get(ctx, "secure", nil, 1<<20); err != nil || !bytes.Equal(got, data) {
			t.Errorf("got %d bytes, %v", len(got), err)
		}
	})
	t.Run("NoBucket", func(t *testing.T) {
		_, err := bucketAt(t, strings.Replace(address, parsed.Path, "/absent", 1), time.Minute).Get(ctx, "x", nil, 1)
		wantFault(t, err, `no bucket "absent"`)
	})
	t.Run("DownAndBack", func(t *testing.T) {
		proxy.SetDown(true)
		wantFault(t, b.Put(ctx, "x", []byte("x")), "cannot be reached")
		var requests atomic.Int32
		proxy.SetHook(func(*http.Request) { proxy.SetDown(requests.Add(1) < 3) })
		defer proxy.SetHook(nil)
		must(t, b.Put(ctx, "x", []byte("x")))
	})
	t.Run("Silent", func(t *testing.T) {
		proxy.SetDelay(time.Hour)
		defer proxy.SetDelay(0)
		_, err := bucketAt(t, address, 200*time.Millisecond).Get(ctx, "a/one", nil, 10)
		wantFault(t, err, "does not answer")
	})
}

func TestATricklingAnswerIsWaitedFor(t *testing.T) {
	const silence, size = 3 * time.Second, 70
	slow := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", fmt.Sprint(size))
		w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
		for range size {
			fmt.Fprint(w, "x")
			w.(http.Flusher).Flush()
			time.Sleep(silence / 60)
		}
	}))
	defer slow.Close()
	got, err := bucketAt(t, "http://key:hush@"+slow.Listener.Addr().String()+"/backups?region=here", silence).Get(t.Context(), "x", nil, size)
	if err != nil || !bytes.Equal(got, bytes.Repeat([]byte("x"), size)) {
		t.Errorf("got %q, %v", got, err)
	}
}
