//go:build unix

package gcloud

import (
	"context"
	"os/exec"
	"syscall"
)

// startTethered starts cmd so that it dies with this program, or on kill.
//
// cmd joins the process group of a shell that waits on a pipe and then kills
// the group. The kernel closes the pipe however this program ends.
func startTethered(cmd *exec.Cmd) (kill func(), err error) {
	guard := exec.CommandContext(context.Background(), "/bin/sh", "-c", "read line; kill -KILL 0")
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	pipe, err := guard.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := guard.Start(); err != nil {
		return nil, err
	}
	kill = func() {
		_ = pipe.Close()
		_ = guard.Wait() // it reports its own kill
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: guard.Process.Pid}
	if err := cmd.Start(); err != nil {
		kill()
		return nil, err
	}
	return kill, nil
}
