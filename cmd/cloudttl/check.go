package main

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cloudttl/cloudttl/jobs"
)

func (a *app) checkCommand() *cobra.Command {
	var offline bool
	var previous string
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Compare the policy file with the live schema",
		Long: `Compare the policy file with the live schema, and exit with 3 if they differ.
With --offline, check the file alone and print the lifetimes that it resolves.`,
		Example: `  cloudttl check --config ttl.yaml --offline
  cloudttl check --config ttl.yaml --project p --instance i --database d`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case offline:
				return a.checkOffline(cmd.Context(), previous)
			case previous != "":
				return usagef("--previous needs --offline")
			}
			return a.check(cmd.Context())
		},
	}
	cmd.Flags().BoolVar(&offline, "offline", false, "reach no database")
	cmd.Flags().StringVar(&previous, "previous", "", "with --offline, the `file` in use: list what changes, and exit with 4 if a reload would be rejected")
	return cmd
}

type checkDocument struct {
	Database   string         `json:"database"`
	PolicyHash string         `json:"policy_hash"`
	Tables     []string       `json:"tables"`
	Findings   []jobs.Finding `json:"findings"`
}

func (a *app) check(ctx context.Context) error {
	file, db, err := a.open(ctx, "")
	if err != nil {
		return err
	}
	defer db.close()
	document := checkDocument{Database: db.name, PolicyHash: file.Hash(), Findings: []jobs.Finding{}}
	for _, t := range db.tables {
		findings, err := t.Check(ctx)
		if err != nil {
			return err
		}
		document.Tables, document.Findings = append(document.Tables, t.name), append(document.Findings, findings...)
		if a.format == "text" {
			printFindings(a.out, t.name, findings)
		}
	}
	if jobs.Drifted(document.Findings) {
		err = errDrift
	}
	if a.format == "json" {
		return errors.Join(err, a.out.json(document))
	}
	return err
}

func printFindings(p *printer, table string, findings []jobs.Finding) {
	if !jobs.Drifted(findings) {
		p.linef("%-8s %s matches the policy file", "ok", table)
	}
	for _, f := range findings {
		p.linef("%-8s %s: %s", f.Severity, place(f.Table, f.Object), f.Problem)
		if f.Fix != "" {
			p.linef("%-8s fix: %s", "", strings.ReplaceAll(f.Fix, "\n", "\n              "))
		}
	}
}

func place(table, object string) string {
	if object == "" {
		return table
	}
	return table + " (" + object + ")"
}
