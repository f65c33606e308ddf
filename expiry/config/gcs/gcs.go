// Package gcs keeps the policy file in Cloud Storage, so that a fleet shares one.
//
// A watcher asks for the object's metadata at each interval, and downloads it
// only when its generation has changed. It needs the permission
// storage.objects.get.
package gcs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"cloud.google.com/go/storage"
	"github.com/googleapis/google-cloud-go-testing/storage/stiface"

	"github.com/cloudttl/cloudttl/expiry/config"
)

// Load reads the policy file at url, which is gs://BUCKET/OBJECT, once.
func Load(ctx context.Context, client *storage.Client, url string) (*config.File, error) {
	o, err := newObject(stiface.AdaptClient(client), url)
	if err != nil {
		return nil, err
	}
	content, _, err := o.Read(ctx, "")
	if err != nil {
		return nil, err
	}
	return config.Parse(url, content)
}

// Watch is [config.Watch] for the file at url. Close the watcher before the client.
func Watch(ctx context.Context, client *storage.Client, url string, options config.WatchOptions) (*config.Watcher, error) {
	o, err := newObject(stiface.AdaptClient(client), url)
	if err != nil {
		return nil, err
	}
	return config.WatchSource(ctx, o, options)
}

// An object is a [config.Source] whose versions are generations.
type object struct {
	url    string
	handle stiface.ObjectHandle
}

func newObject(client stiface.Client, url string) (*object, error) {
	path, ok := strings.CutPrefix(url, "gs://")
	bucket, name, _ := strings.Cut(path, "/")
	if !ok || bucket == "" || name == "" {
		return nil, &config.Error{File: url, Msg: "the address must be gs://BUCKET/OBJECT"}
	}
	return &object{url, client.Bucket(bucket).Object(name)}, nil
}

func (o *object) Name() string { return o.url }

func (o *object) Read(ctx context.Context, known string) ([]byte, string, error) {
	const attempts = 3
	for attempt := 1; ; attempt++ {
		attrs, err := o.handle.Attrs(ctx)
		if err != nil {
			return nil, "", fmt.Errorf("%s: %w", o.url, err)
		}
		version := strconv.FormatInt(attrs.Generation, 10)
		if version == known {
			return nil, version, nil
		}
		if attrs.Size > config.MaxSize {
			return nil, "", &config.Error{File: o.url, Msg: fmt.Sprintf("the object is over the limit of %d MiB", config.MaxSize>>20)}
		}
		content, err := o.download(ctx, attrs.Generation)
		if err == nil {
			return content, version, nil
		}
		// A generation that is gone was replaced between the two calls.
		if !errors.Is(err, storage.ErrObjectNotExist) || attempt == attempts {
			return nil, "", fmt.Errorf("%s: %w", o.url, err)
		}
	}
}

// download names the generation, so that no cache can answer with an older one.
func (o *object) download(ctx context.Context, generation int64) ([]byte, error) {
	r, err := o.handle.Generation(generation).NewReader(ctx)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	// A gzip-encoded object is larger than its size says.
	return io.ReadAll(io.LimitReader(r, config.MaxSize+1))
}
