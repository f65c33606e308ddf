package config

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"time"
)

// A Source is a place that holds a policy file.
type Source interface {
	// Name names the place in messages and metrics.
	Name() string
	// Read returns the content, or its first MaxSize+1 bytes, and a version that
	// changes with it and is not empty. If the version is still known, it may
	// return no content.
	Read(ctx context.Context, known string) (content []byte, version string, err error)
}

// settle is how long a local file must stay the same before it is believed.
const settle = 500 * time.Millisecond

// A localFile is opened by its path and read whole each time. That follows
// renames and the symbolic links that Kubernetes swaps, and needs no events and
// no trust in the modification time.
type localFile string

func (path localFile) Name() string { return string(path) }

func (path localFile) Read(ctx context.Context, known string) ([]byte, string, error) {
	content, err := readFile(string(path))
	if err != nil {
		return nil, "", err
	}
	for {
		version := fmt.Sprintf("%x", sha256.Sum256(content))
		if version == known || known == "" && path.atRest() {
			return content, version, nil
		}
		select {
		case <-time.After(settle):
		case <-ctx.Done():
			return nil, "", fmt.Errorf("%s: waiting for writes to stop: %w", path, ctx.Err())
		}
		before := content
		if content, err = readFile(string(path)); err != nil || bytes.Equal(content, before) {
			return content, version, err
		}
	}
}

// atRest spares a starting program the wait, where the file is plainly old.
func (path localFile) atRest() bool {
	info, err := os.Stat(string(path))
	return err == nil && time.Since(info.ModTime()) > settle
}
