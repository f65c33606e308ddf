package spanneremu

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"sync"
	"time"

	instance "cloud.google.com/go/spanner/admin/instance/apiv1"
	"cloud.google.com/go/spanner/admin/instance/apiv1/instancepb"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/cloudttl/cloudttl/emulatortest/internal/cloud"
	"github.com/cloudttl/cloudttl/emulatortest/internal/gcloud"
)

const (
	hostVar          = "SPANNER_EMULATOR_HOST"
	emulatorProject  = "projects/cloudttl-test"
	emulatorInstance = "test"
	answerTimeout    = 30 * time.Second
)

// A server is an instance in which databases may be made.
type server struct {
	addr     string // empty for the real service
	instance string
}

func (s server) options() []option.ClientOption {
	if s.addr == "" {
		return nil
	}
	return []option.ClientOption{
		option.WithEndpoint("passthrough:///" + s.addr),
		option.WithGRPCDialOption(grpc.WithTransportCredentials(insecure.NewCredentials())),
		option.WithoutAuthentication(),
	}
}

func findServer(ctx context.Context) (server, error) {
	named, err := cloud.FromEnv(cloud.SpannerVar)
	switch {
	case err != nil:
		return server{}, err
	case named != nil && os.Getenv(hostVar) != "":
		return server{}, fmt.Errorf("both %s and %s are set; unset one", cloud.SpannerVar, hostVar)
	case named != nil:
		return server{instance: "projects/" + named.Project + "/instances/" + named.ID}, nil
	}
	addr, err := emulatorAddr()
	if err != nil {
		return server{}, err
	}
	s := server{addr: addr, instance: emulatorProject + "/instances/" + emulatorInstance}
	if err := s.createInstance(ctx); err != nil {
		return server{}, fmt.Errorf("the emulator at %s (%s): %w", addr, hostVar, err)
	}
	return s, nil
}

// scheme matches the prefixes that the Spanner client ignores in hostVar.
var scheme = regexp.MustCompile(`^(https?://|passthrough:///)`)

func emulatorAddr() (string, error) {
	if addr := os.Getenv(hostVar); addr != "" {
		return scheme.ReplaceAllString(addr, ""), nil
	}
	addr, err := ownEmulator()
	if err != nil {
		return "", err
	}
	return addr, os.Setenv(hostVar, addr)
}

// running keeps the emulator's tether from the garbage collector, which would
// close it and so end the emulator.
var running struct {
	process   *gcloud.Process
	container *container
}

// ownEmulator is shared by all tests, so no one test's context may end it.
var ownEmulator = sync.OnceValues(func() (string, error) {
	ctx := context.Background()
	p, err := gcloud.Spanner.Start(ctx)
	if err == nil {
		running.process = p
		return p.Addr, nil
	}
	if !errors.Is(err, gcloud.ErrNotInstalled) {
		return "", err
	}
	if !dockerRuns(ctx) {
		return "", fmt.Errorf("%w; or start Docker; or set %s to a running emulator", err, hostVar)
	}
	c, err := startContainer(ctx)
	if err != nil {
		return "", err
	}
	running.container = c
	return c.addr, nil
})

// createInstance makes the instance unless it exists. It also waits for an
// emulator that is still starting.
func (s server) createInstance(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	waitForReady := option.WithGRPCDialOption(grpc.WithDefaultCallOptions(grpc.WaitForReady(true)))
	admin, err := instance.NewInstanceAdminClient(ctx, append(s.options(), waitForReady)...)
	if err != nil {
		return err
	}
	defer admin.Close()
	op, err := admin.CreateInstance(ctx, &instancepb.CreateInstanceRequest{
		Parent:     emulatorProject,
		InstanceId: emulatorInstance,
		Instance:   &instancepb.Instance{Config: emulatorProject + "/instanceConfigs/emulator-config", NodeCount: 1},
	})
	if err == nil {
		_, err = op.Wait(ctx)
	}
	if status.Code(err) == codes.AlreadyExists {
		return nil
	}
	return err
}
