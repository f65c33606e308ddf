package bigtableemu

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"

	"cloud.google.com/go/bigtable"
	"cloud.google.com/go/bigtable/admin/apiv2/adminpb"
	"cloud.google.com/go/bigtable/apiv2/bigtablepb"
	"cloud.google.com/go/bigtable/bttest"
	"google.golang.org/api/option"
	gtransport "google.golang.org/api/transport/grpc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/test/bufconn"

	"github.com/cloudttl/cloudttl/emulatortest/internal/cloud"
	"github.com/cloudttl/cloudttl/emulatortest/internal/gcloud"
)

const (
	emulatorVar = "CLOUDTTL_BIGTABLE_EMULATOR"
	maxMessage  = 256 << 20
)

var largeMessages = grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessage))

// A backend is the Bigtable behind the proxy.
type backend struct {
	instance string // its full name
	data     bigtablepb.BigtableClient
	admin    adminpb.BigtableTableAdminClient
	client   *bigtable.Client
	cleanups []func()
}

func openBackend(ctx context.Context, emulator string) (*backend, error) {
	b := new(backend)
	if err := b.open(ctx, emulator); err != nil {
		b.close()
		return nil, err
	}
	return b, nil
}

func (b *backend) open(ctx context.Context, emulator string) error {
	if emulator == "" {
		instance, err := cloud.FromEnv(cloud.BigtableVar)
		if err != nil {
			return err
		}
		if instance != nil {
			return b.openCloud(ctx, *instance)
		}
	}
	conn, err := b.dialEmulator(ctx, cmp.Or(emulator, os.Getenv(emulatorVar), InProcess))
	if err != nil {
		return err
	}
	b.cleanups = append(b.cleanups, func() { conn.Close() })
	return b.use(ctx, cloud.Instance{Project: Project, ID: Instance}, conn, conn)
}

func (b *backend) dialEmulator(ctx context.Context, emulator string) (*grpc.ClientConn, error) {
	switch emulator {
	case InProcess:
		l := bufconn.Listen(256 << 10)
		srv, err := bttest.NewServerWithListener(l, grpc.MaxRecvMsgSize(maxMessage))
		if err != nil {
			return nil, err
		}
		// The listener closes first: until it does, the server cannot stop.
		b.cleanups = append(b.cleanups, srv.Close, func() { l.Close() })
		return dial(InProcess, grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return l.DialContext(ctx)
		}))
	case Gcloud:
		p, err := gcloud.Bigtable.Start(ctx)
		if err != nil {
			return nil, err
		}
		b.cleanups = append(b.cleanups, p.Stop)
		return dial(p.Addr)
	}
	if _, _, err := net.SplitHostPort(emulator); err != nil {
		return nil, fmt.Errorf("unknown emulator %q: Options.Emulator and %s take %s, %s or host:port",
			emulator, emulatorVar, InProcess, Gcloud)
	}
	return dial(emulator)
}

func (b *backend) openCloud(ctx context.Context, instance cloud.Instance) error {
	var conns [2]*grpc.ClientConn
	for i, endpoint := range [...]string{"bigtable.googleapis.com:443", "bigtableadmin.googleapis.com:443"} {
		conn, err := gtransport.Dial(context.WithoutCancel(ctx), option.WithEndpoint(endpoint),
			option.WithScopes(bigtable.Scope, bigtable.AdminScope), option.WithGRPCDialOption(largeMessages))
		if err != nil {
			return err
		}
		b.cleanups = append(b.cleanups, func() { conn.Close() })
		conns[i] = conn
	}
	return b.use(ctx, instance, conns[0], conns[1])
}

func (b *backend) use(ctx context.Context, instance cloud.Instance, data, admin *grpc.ClientConn) (err error) {
	b.instance = "projects/" + instance.Project + "/instances/" + instance.ID
	b.data = bigtablepb.NewBigtableClient(data)
	b.admin = adminpb.NewBigtableTableAdminClient(admin)
	b.client, err = newClient(ctx, data, instance.Project, instance.ID, "")
	return err
}

func (b *backend) close() {
	for _, cleanup := range slices.Backward(b.cleanups) {
		cleanup()
	}
	b.cleanups = nil
}

func dial(addr string, opts ...grpc.DialOption) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+addr,
		append(opts, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(), largeMessages)...)
}

// newClient returns a client that uses conn alone: it looks for no credentials,
// exports no metrics and does not probe for direct access.
func newClient(ctx context.Context, conn *grpc.ClientConn, project, instance, appProfile string) (*bigtable.Client, error) {
	config := bigtable.ClientConfig{AppProfile: appProfile, MetricsProvider: bigtable.NoopMetricsProvider{}, DisableDirectAccess: true}
	return bigtable.NewClientWithConfig(ctx, project, instance, config, option.WithGRPCConn(conn))
}

// onward returns the context for a call to the backend about a resource. It is
// never cancelled: a call that outlived its turn would race with the next.
func onward(ctx context.Context, field, resource string) context.Context {
	const features = "bigtable-features"
	md := metadata.Pairs("x-goog-request-params", field+"="+url.QueryEscape(resource))
	md.Set(features, metadata.ValueFromIncomingContext(ctx, features)...)
	return metadata.NewOutgoingContext(context.WithoutCancel(ctx), md)
}
