//go:build unix

package spanneremu

import (
	"context"
	"os/exec"
	"syscall"
)

// afterInputEnds returns a shell that runs command once its input closes. It has
// its own process group, so a signal to this program's group spares it.
func afterInputEnds(ctx context.Context, command string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", "read line; "+command)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd
}
