// Command cloudttl checks a policy file against Bigtable and Spanner, and reports
// on, retimes and purges stored data. It is flags and printing over the packages
// bigtablejobs and spannerjobs. Run "cloudttl help" for its use.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
)

// ballast spaces out garbage collections, which on a scan's small heap would take
// a fifth of its time. It is never touched. A higher GOGC would instead multiply
// the memory of a scan of wide rows.
var ballast []byte //nolint:unused // it has only to stay reachable

func main() {
	ballast = make([]byte, 32<<20)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// run returns the exit code.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	a := &app{out: &printer{bufio.NewWriter(stdout)}, stderr: stderr}
	root := a.rootCommand()
	root.SetArgs(args)
	root.SetOut(a.out)
	root.SetErr(stderr)
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !a.parsed {
		err = usagef("%w\nRun '%s --help' for its use.", err, cmd.CommandPath())
	}
	if err = errors.Join(err, a.out.Flush()); err != nil {
		fmt.Fprintln(stderr, errorLine(err))
	}
	return exitCode(err)
}
