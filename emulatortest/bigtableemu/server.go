package bigtableemu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/bigtable"
	"cloud.google.com/go/bigtable/admin/apiv2/adminpb"
	"cloud.google.com/go/bigtable/apiv2/bigtablepb"
	"google.golang.org/api/option"
	"google.golang.org/grpc"

	"github.com/cloudttl/cloudttl/emulatortest"
	"github.com/cloudttl/cloudttl/emulatortest/internal/gcloud"
)

// The project and instance of a server's own clients. Other names work too,
// each with its own tables.
const (
	Project  = "test-project"
	Instance = "test-instance"
)

// App profiles for [Server.NewClient]. Any other follows [Options.MultiCluster].
const (
	SingleClusterProfile = "single-cluster"
	MultiClusterProfile  = "multi-cluster" // refuses conditional and read-modify-write calls
)

// Values of [Options.Emulator].
const (
	InProcess = "bttest"
	Gcloud    = "cbtemulator"
)

// Options configure a server. The zero value gives one with no table.
type Options struct {
	// Families, unless nil, are those of a table to create.
	Families Families
	// Table is that table's name. The default is "test".
	Table string
	// Clock is the time of the collector and of server-side timestamps.
	// The default is the wall clock.
	Clock *emulatortest.Clock
	// Emulator is [InProcess], [Gcloud], or the host:port of a running emulator.
	// The default is what the environment says, or else InProcess.
	Emulator string
	// MultiCluster makes the default app profile route to several clusters, and
	// limits changes of a max age as replication does.
	MultiCluster bool
	// Lenient lets through what the service would refuse.
	Lenient bool
}

// Families maps column families to their GC rules. A nil rule keeps everything.
type Families map[string]bigtable.GCPolicy

type sumFamily struct{ bigtable.GCPolicy }

// Sum returns a value for [Families] that makes a family of int64 sums with the
// given rule. The emulators have no other aggregate.
func Sum(rule bigtable.GCPolicy) bigtable.GCPolicy { return sumFamily{rule} }

// A Server is a Bigtable on loopback. It is safe for concurrent use.
type Server struct {
	Addr      string // host:port, for BIGTABLE_EMULATOR_HOST
	Client    *bigtable.Client
	Admin     *bigtable.AdminClient
	Table     *bigtable.Table // nil without Options.Families
	TableName string

	store  *store
	faults faults
	grpc   *grpc.Server

	mu      sync.Mutex
	clients []io.Closer
}

// New starts a server that closes when the test ends. If gcloud's emulator is
// asked for and missing, it skips the test, or fails it where CI=true.
func New(tb testing.TB, opts Options) *Server {
	tb.Helper()
	s, err := Start(tb.Context(), opts)
	gcloud.SkipOrFail(tb, err)
	tb.Cleanup(func() {
		if err := s.Close(); err != nil {
			tb.Error(err)
		}
	})
	return s
}

// Start starts a server, which the caller must close. ctx bounds only the start.
func Start(ctx context.Context, opts Options) (*Server, error) {
	b, err := openBackend(ctx, opts.Emulator)
	if err != nil {
		return nil, fmt.Errorf("bigtableemu: %w", err)
	}
	s := &Server{
		TableName: cmp.Or(opts.Table, "test"),
		store: &store{
			backend: b, tables: map[string]*table{}, now: time.Now,
			strict: !opts.Lenient, multiCluster: opts.MultiCluster,
		},
	}
	if opts.Clock != nil {
		s.store.now = opts.Clock.Now
	}
	s.grpc = grpc.NewServer(grpc.MaxRecvMsgSize(maxMessage), grpc.WaitForHandlers(true),
		grpc.UnaryInterceptor(s.faults.unary), grpc.StreamInterceptor(s.faults.stream))
	bigtablepb.RegisterBigtableServer(s.grpc, &dataService{store: s.store})
	adminpb.RegisterBigtableTableAdminServer(s.grpc, &adminService{store: s.store})
	if err := s.serve(ctx, opts.Families); err != nil {
		return nil, fmt.Errorf("bigtableemu: %w", errors.Join(err, s.Close()))
	}
	return s, nil
}

func (s *Server) serve(ctx context.Context, families Families) error {
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	s.Addr = l.Addr().String()
	go s.grpc.Serve(l) //nolint:errcheck // it ends when Close stops it

	if s.Client, err = s.NewClient(ctx, ""); err != nil {
		return err
	}
	conn, err := s.dial()
	if err != nil {
		return err
	}
	if s.Admin, err = bigtable.NewAdminClient(ctx, Project, Instance, option.WithGRPCConn(conn)); err != nil {
		return err
	}
	if families != nil {
		s.Table, err = s.CreateTable(ctx, s.TableName, families)
	}
	return err
}

// NewClient returns another client, with its own connection and the given app
// profile, or "" for the default. It closes with the server.
func (s *Server) NewClient(ctx context.Context, appProfile string) (*bigtable.Client, error) {
	conn, err := s.dial()
	if err != nil {
		return nil, err
	}
	return newClient(ctx, conn, Project, Instance, appProfile)
}

func (s *Server) dial() (*grpc.ClientConn, error) {
	conn, err := dial(s.Addr)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clients = append(s.clients, conn)
	return conn, nil
}

// CreateTable creates another table and opens it on [Server.Client].
func (s *Server) CreateTable(ctx context.Context, name string, families Families) (*bigtable.Table, error) {
	conf := &bigtable.TableConf{TableID: name, ColumnFamilies: map[string]bigtable.Family{}}
	for id, rule := range families {
		family := bigtable.Family{GCPolicy: rule}
		if sum, ok := rule.(sumFamily); ok {
			family.GCPolicy = sum.GCPolicy
			family.ValueType = bigtable.AggregateType{Input: bigtable.Int64Type{}, Aggregator: bigtable.SumAggregator{}}
		}
		conf.ColumnFamilies[id] = family
	}
	if err := s.Admin.CreateTableFromConf(ctx, conf); err != nil {
		return nil, err
	}
	return s.Client.Open(name), nil
}

// Close closes the server's clients, deletes its tables and stops an emulator
// that it started. It may be called again.
func (s *Server) Close() error {
	s.mu.Lock()
	for _, c := range s.clients {
		_ = c.Close() // fails only if the caller has closed it
	}
	s.clients = nil
	s.mu.Unlock()
	s.grpc.Stop()
	return s.store.close()
}
