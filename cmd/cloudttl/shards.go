package main

import (
	"encoding/json"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/cloudttl/cloudttl/jobs"
)

func (a *app) shardsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "shards N",
		Short: "Print the keys that cut a table into N shards",
		Long: `Print, as JSON, the row keys that cut a table into N ranges of about one
size. Give the same file to every shard with --shard-bounds, and each reads only
its own range. Without it, each shard reads every key to find its own.`,
		Example:           "  cloudttl shards 16 --config ttl.yaml --project p --instance i --table clicks > bounds.json",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			n, err := strconv.Atoi(args[0])
			if err != nil || n < 2 || n > jobs.MaxShards {
				return usagef("the number of shards is %q; write one from 2 to %d", args[0], jobs.MaxShards)
			}
			_, db, err := a.open(cmd.Context(), "shards")
			if err != nil {
				return err
			}
			defer db.close()
			bounds, err := db.tables[0].ShardBounds(cmd.Context(), n)
			if err != nil {
				return err
			}
			return a.out.json(bounds)
		},
	}
}

// readBounds reads JSON, which cannot be cut short or have its keys trimmed
// without that showing.
func readBounds(path string, shards int) ([]jobs.Key, error) {
	var bounds []jobs.Key
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &bounds)
	}
	switch {
	case err != nil:
		return nil, usagef("--shard-bounds takes a file that the shards command wrote: %w", err)
	case len(bounds) != shards-1:
		return nil, usagef("%s is for %d shards, but --shard says %d", path, len(bounds)+1, shards)
	}
	return bounds, nil
}
