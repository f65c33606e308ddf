package main

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/storage"
	"github.com/spf13/cobra"

	"github.com/cloudttl/cloudttl/expiry/config"
	"github.com/cloudttl/cloudttl/expiry/config/gcs"
)

var (
	errNoConfig      = usagef("name the policy file with --config")
	errPolicyChanged = errors.New("the policy file changed")
)

func inCloudStorage(path string) bool { return strings.HasPrefix(path, "gs://") }

// loadPolicy reads a policy file once.
func loadPolicy(ctx context.Context, path string) (*config.File, error) {
	if path == "" {
		return nil, errNoConfig
	}
	if !inCloudStorage(path) {
		file, err := config.Load(path)
		return file, badPath(err)
	}
	client, err := storage.NewClient(ctx)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	file, err := gcs.Load(ctx, client, path)
	return file, badPath(err)
}

// followPolicy reads a policy file, and calls stop if it changes before ctx ends.
// A job that runs for hours must not go on deleting once a hold is placed.
func followPolicy(ctx context.Context, path string, stop context.CancelCauseFunc) (*config.File, error) {
	if info, err := os.Stat(path); path == "" || err == nil && !info.Mode().IsRegular() {
		return loadPolicy(ctx, path) // a pipe reads only once
	}
	first := make(chan string, 1)
	options := config.WatchOptions{
		Interval: 2 * time.Second,
		OnReload: func(next *config.File) {
			hash := <-first
			if first <- hash; next.Hash() != hash {
				stop(errPolicyChanged)
			}
		},
		OnError: func(err error) {
			if _, rejected := errors.AsType[*config.Error](err); rejected {
				stop(errPolicyChanged)
			}
		},
	}
	watcher, err := watch(ctx, path, options)
	if err != nil {
		return nil, badPath(err)
	}
	context.AfterFunc(ctx, watcher.Close)
	file := watcher.Current()
	first <- file.Hash()
	return file, nil
}

func watch(ctx context.Context, path string, options config.WatchOptions) (*config.Watcher, error) {
	if !inCloudStorage(path) {
		return config.Watch(ctx, path, options)
	}
	client, err := storage.NewClient(ctx) // it lasts as long as the process
	if err != nil {
		return nil, err
	}
	return gcs.Watch(ctx, client, path, options)
}

func badPath(err error) error {
	if _, local := errors.AsType[*fs.PathError](err); local || errors.Is(err, storage.ErrObjectNotExist) {
		return usagef("the policy file: %w", err)
	}
	return err
}

// completeFromFile completes from a local policy file. A key press must not wait
// for the network.
func (a *app) completeFromFile(names func(*config.File) []string) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		var matches []string
		if file, err := config.Load(a.config); err == nil {
			matches = slices.DeleteFunc(names(file), func(name string) bool {
				return !strings.HasPrefix(name, typed) || printable(name) != name
			})
		}
		return matches, cobra.ShellCompDirectiveNoFileComp
	}
}

// tableNames lists the file's tables in the database that the flags choose.
func (a *app) tableNames(file *config.File) []string {
	if a.database != "" {
		return slices.Sorted(maps.Keys(file.Spanner))
	}
	return slices.Sorted(maps.Keys(file.Bigtable))
}

func customerNames(file *config.File) []string {
	var names []string
	for _, p := range file.Policies {
		names = slices.AppendSeq(names, maps.Keys(p.Customers))
	}
	slices.Sort(names)
	return slices.Compact(names)
}
