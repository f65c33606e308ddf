package main

import (
	"cmp"
	"fmt"
	"io"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// An app is one run of the command: its outputs, and the flags that all
// subcommands share.
type app struct {
	out    *printer
	stderr io.Writer
	parsed bool // the command line was accepted

	config, project, instance, database, appProfile, format string
	tables                                                  []string
}

const overview = `Check a policy file against Bigtable and Spanner, and act on stored data.

With --database a command works on the file's Spanner tables, and without it on
its Bigtable tables. A command that writes is a dry run until --execute.
BIGTABLE_EMULATOR_HOST, SPANNER_EMULATOR_HOST and STORAGE_EMULATOR_HOST are honoured.

Exit codes: 0 done, 1 failure, 2 bad usage or file, 3 drift found,
4 refused for safety, 5 partial and resumable.`

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:               "cloudttl",
		Long:              overview,
		Version:           version(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: a.acceptFlags,
	}
	flags := root.PersistentFlags()
	flags.StringVar(&a.config, "config", "", "the policy `file`, or gs://BUCKET/OBJECT")
	flags.StringVar(&a.project, "project", "", "the Google Cloud project's `ID`")
	flags.StringVar(&a.instance, "instance", "", "the Bigtable or Spanner instance's `ID`")
	flags.StringVar(&a.database, "database", "", "the Spanner database's `ID` or full name; leave it out for Bigtable")
	flags.StringSliceVar(&a.tables, "table", nil, "only these `tables` of the file")
	flags.StringVar(&a.appProfile, "app-profile", "", "the Bigtable app profile's `ID`; retime needs single-cluster routing")
	flags.StringVar(&a.format, "format", "text", "the output's `format`: text or json")
	complete(root, "format", cobra.FixedCompletions([]string{"text", "json"}, cobra.ShellCompDirectiveNoFileComp))
	complete(root, "table", a.completeFromFile(a.tableNames))

	root.AddCommand(a.checkCommand(), a.applyCommand(), a.inspectCommand(), a.reportCommand(),
		a.retimeCommand(), a.purgeCommand(), a.shardsCommand())
	return root
}

// acceptFlags refuses empty values: --customer "$UNSET" must not mean everybody.
func (a *app) acceptFlags(cmd *cobra.Command, _ []string) error {
	var err error
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if strings.TrimSpace(f.Value.String()) == "" || f.Name == "table" && len(a.tables) == 0 {
			err = fmt.Errorf("--%s is empty; give it a value, or leave it out", f.Name)
		}
	})
	if a.format != "text" && a.format != "json" {
		err = fmt.Errorf("--format is %q; write text or json", a.format)
	}
	a.parsed = err == nil
	return err
}

// notef tells the operator something that is not part of the result.
func (a *app) notef(format string, args ...any) {
	fmt.Fprintln(a.stderr, printable(fmt.Sprintf(format, args...)))
}

func complete(cmd *cobra.Command, flag string, f cobra.CompletionFunc) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, f))
}

func version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "unknown"
	}
	return cmp.Or(info.Main.Version, "unknown")
}
