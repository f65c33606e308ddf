package gcloud

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
)

const (
	loopback     = "127.0.0.1"
	startTimeout = time.Minute
	// Another program can take a port between our choice and the emulator's bind.
	startAttempts = 3
	outputKept    = 4 << 10
)

var errExited = errors.New("it exited")

// A Process is a running emulator. It ends with this program, even one that is
// killed, so a shared emulator needs no TestMain.
type Process struct {
	Addr string // host:port, on loopback

	kill   func()
	exited chan struct{}
}

// Start runs the emulator on a free loopback port and waits until it answers.
// ctx bounds only the wait. extraArgs follow the address on its command line.
func (e Emulator) Start(ctx context.Context, extraArgs ...string) (*Process, error) {
	binary, err := e.find()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for attempt := 1; ; attempt++ {
		p, err := e.start(ctx, binary, extraArgs)
		if err == nil {
			return p, nil
		}
		if !errors.Is(err, errExited) || attempt == startAttempts {
			return nil, fmt.Errorf("starting %s: %w", filepath.Base(binary), err)
		}
	}
}

func (e Emulator) start(ctx context.Context, binary string, extraArgs []string) (*Process, error) {
	port, err := freePort(ctx)
	if err != nil {
		return nil, err
	}
	var output tail
	cmd := exec.CommandContext(context.WithoutCancel(ctx), binary, append(e.args(loopback, port), extraArgs...)...)
	cmd.Stdout, cmd.Stderr = &output, &output
	kill, err := startTethered(cmd)
	if err != nil {
		return nil, err
	}
	p := &Process{Addr: net.JoinHostPort(loopback, port), kill: sync.OnceFunc(kill), exited: make(chan struct{})}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // ProcessState says the same
		cancel(fmt.Errorf("%w (%s)", errExited, cmd.ProcessState))
		runtime.KeepAlive(p) // collecting it would close the tether
	}()
	if err := awaitGRPC(ctx, p.Addr); err != nil {
		p.Stop()
		return nil, fmt.Errorf("%w\n%s", err, output)
	}
	return p, nil
}

// Stop kills the emulator and waits until it is gone. It may be called again.
func (p *Process) Stop() {
	p.kill()
	<-p.exited
}

func freePort(ctx context.Context) (string, error) {
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(loopback, "0"))
	if err != nil {
		return "", err
	}
	_, port, err := net.SplitHostPort(l.Addr().String())
	return port, errors.Join(err, l.Close())
}

func awaitGRPC(ctx context.Context, addr string) error {
	const pause = 10 * time.Millisecond
	conn, err := grpc.NewClient("passthrough:///"+addr,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithNoProxy(),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: pause, Multiplier: 1, MaxDelay: pause},
			MinConnectTimeout: startTimeout,
		}))
	if err != nil {
		return err
	}
	defer conn.Close()
	for state := conn.GetState(); state != connectivity.Ready; state = conn.GetState() {
		conn.Connect()
		if !conn.WaitForStateChange(ctx, state) {
			return context.Cause(ctx)
		}
	}
	return nil
}

// A tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-outputKept):]
	return len(p), nil
}
