package spanneremu

import (
	"context"
	"os/exec"
	"syscall"
)

// afterInputEnds returns a shell that runs command once its input closes. It has
// its own process group, so Ctrl-C spares it.
func afterInputEnds(ctx context.Context, command string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "cmd", "/c", "set /p line= & "+command)
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
	return cmd
}
