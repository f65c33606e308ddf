package gcs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"cloud.google.com/go/storage"
	"github.com/googleapis/google-cloud-go-testing/storage/stiface"

	"github.com/cloudttl/cloudttl/expiry/config"
)

var byHand = config.WatchOptions{Interval: time.Hour, OnError: func(error) {}}

func fileWith(lifetime string) string { return "policies:\n  p:\n    default: " + lifetime + "\n" }

func wantDefault(t *testing.T, p config.Provider, want string) {
	t.Helper()
	if got := p.Current().Policies["p"].Default.String(); got != want {
		t.Fatalf("the default is %s, want %s", got, want)
	}
}

// stored is one object in a bucket without versioning.
type stored struct {
	content    string
	generation int64
	extraSize  int64
	downloads  int
	attrsErr   error
	readErr    error
	afterAttrs func()
}

func (s *stored) put(content string) { s.content, s.generation = content, s.generation+1 }

type fakeObject struct {
	stiface.ObjectHandle
	*stored
	pinned int64
}

func (o fakeObject) Attrs(context.Context) (*storage.ObjectAttrs, error) {
	attrs := &storage.ObjectAttrs{Generation: o.generation, Size: int64(len(o.content)) + o.extraSize}
	if hook := o.afterAttrs; hook != nil {
		o.afterAttrs = nil
		hook()
	}
	return attrs, o.attrsErr
}

func (o fakeObject) Generation(g int64) stiface.ObjectHandle {
	o.pinned = g
	return o
}

func (o fakeObject) NewReader(context.Context) (stiface.Reader, error) {
	if o.pinned != o.generation {
		return nil, storage.ErrObjectNotExist
	}
	o.downloads++
	var body io.Reader = strings.NewReader(o.content)
	if o.readErr != nil {
		body = io.MultiReader(body, iotest.ErrReader(o.readErr))
	}
	return fakeReader{body: body}, nil
}

type fakeReader struct {
	stiface.Reader
	body io.Reader
}

func (r fakeReader) Read(p []byte) (int, error) { return r.body.Read(p) }
func (fakeReader) Close() error                 { return nil }

func TestReload(t *testing.T) {
	for name, c := range map[string]struct {
		change    func(*stored)
		want      string
		downloads int
		fails     bool
	}{
		"same generation":   {func(*stored) {}, "1d", 1, false},
		"new generation":    {func(s *stored) { s.put(fileWith("2d")) }, "2d", 2, false},
		"replaced mid-read": {func(s *stored) { s.put(fileWith("2d")); s.afterAttrs = func() { s.put(fileWith("3d")) } }, "3d", 2, false},
		"emptied":           {func(s *stored) { s.put("") }, "1d", 2, true},
		"deleted":           {func(s *stored) { s.attrsErr = storage.ErrObjectNotExist }, "1d", 1, true},
		"too large":         {func(s *stored) { s.put(fileWith("2d")); s.extraSize = config.MaxSize }, "1d", 1, true},
		"download cut":      {func(s *stored) { s.put(fileWith("2d")); s.readErr = io.ErrUnexpectedEOF }, "1d", 3, true},
	} {
		t.Run(name, func(t *testing.T) {
			s := &stored{content: fileWith("1d"), generation: 1}
			w, err := config.WatchSource(t.Context(), &object{"gs://b/o", fakeObject{stored: s}}, byHand)
			if err != nil {
				t.Fatal(err)
			}
			defer w.Close()
			c.change(s)
			for range 2 {
				if err := w.Reload(t.Context()); (err != nil) != c.fails {
					t.Errorf("Reload = %v", err)
				}
			}
			wantDefault(t, w, c.want)
			if s.downloads != c.downloads {
				t.Errorf("%d downloads, want %d", s.downloads, c.downloads)
			}
		})
	}
}

func TestRealClient(t *testing.T) {
	var generation atomic.Int64
	generation.Store(1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		g := strconv.FormatInt(generation.Load(), 10)
		switch content := fileWith(g + "d"); {
		case r.URL.Path == "/storage/v1/b/ops/o/ttl/policy.yaml":
			fmt.Fprintf(w, `{"generation": %q, "size": "%d"}`, g, len(content))
		case r.URL.Path == "/ops/ttl/policy.yaml" && r.URL.Query().Get("generation") == g:
			fmt.Fprint(w, content)
		default:
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	t.Setenv("STORAGE_EMULATOR_HOST", server.URL)
	client, err := storage.NewClient(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()

	w, err := Watch(t.Context(), client, "gs://ops/ttl/policy.yaml", byHand)
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	wantDefault(t, w, "1d")
	generation.Store(2)
	if err := w.Reload(t.Context()); err != nil {
		t.Fatal(err)
	}
	wantDefault(t, w, "2d")

	if _, err := Load(t.Context(), client, "gs://ops/other.yaml"); !errors.Is(err, storage.ErrObjectNotExist) {
		t.Errorf("a missing object: %v", err)
	}
	for _, url := range []string{"ops/ttl/policy.yaml", "gs://ops", "gs:///o"} {
		if _, err := Load(t.Context(), client, url); err == nil || !strings.Contains(err.Error(), "gs://BUCKET/OBJECT") {
			t.Errorf("%s: %v", url, err)
		}
	}
}
