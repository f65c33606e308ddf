package gcloud

import (
	"context"
	"fmt"
	"os"
	"os/exec"
)

// startTethered starts cmd so that it dies with this program, or on kill.
//
// A PowerShell guard waits for this program to end and then kills cmd. It opens
// cmd's handle first, so that the ID cannot pass to another process meanwhile.
func startTethered(cmd *exec.Cmd) (kill func(), err error) {
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	script := fmt.Sprintf(`$e = Get-Process -Id %d; $null = $e.Handle; Wait-Process -Id %d; $e.Kill()`,
		cmd.Process.Pid, os.Getpid())
	guard := exec.CommandContext(context.Background(), "powershell", "-NoProfile", "-NonInteractive", "-Command", script)
	if err := guard.Start(); err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return nil, err
	}
	return func() {
		_ = cmd.Process.Kill()
		_ = guard.Process.Kill()
		_ = guard.Wait()
	}, nil
}
