package spanneremu

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"time"
)

const (
	image         = "gcr.io/cloud-spanner-emulator/emulator"
	containerPort = "9010"
	probeTimeout  = 10 * time.Second
)

// A container is the emulator, run by Docker.
type container struct {
	addr string
	// tether is the standard input of a shell that removes the container when it
	// closes. The kernel closes it however this program ends.
	tether io.Closer
}

func dockerRuns(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	_, err := docker(ctx, "info")
	return err == nil
}

func startContainer(ctx context.Context) (*container, error) {
	name := "cloudttl-spanner-" + rand.Text()
	guard := afterInputEnds(ctx, "docker rm --force "+name)
	tether, err := guard.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := guard.Start(); err != nil {
		return nil, err
	}
	c := &container{tether: tether}
	if _, err = docker(ctx, "run", "--rm", "--detach", "--name", name, "--publish", "127.0.0.1::"+containerPort, image); err == nil {
		c.addr, err = docker(ctx, "port", name, containerPort)
	}
	if err != nil {
		_ = tether.Close()
		_ = guard.Wait() // it fails where there is no container to remove
		return nil, err
	}
	return c, nil
}

func docker(ctx context.Context, args ...string) (string, error) {
	out, err := exec.CommandContext(ctx, "docker", args...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return "", fmt.Errorf("docker %s: %w\n%s", args[0], err, exit.Stderr)
	}
	return strings.TrimSpace(string(out)), err
}
