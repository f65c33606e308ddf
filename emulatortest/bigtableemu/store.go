package bigtableemu

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"cloud.google.com/go/bigtable/admin/apiv2/adminpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A store is the proxy's tables and the backend that holds their rows.
type store struct {
	now                  func() time.Time
	strict, multiCluster bool

	// mu is held for each call to the backend, because concurrent calls race
	// inside bttest. It is never held while a reply is sent or a hook runs.
	mu      sync.Mutex
	backend *backend
	tables  map[string]*table // by the full name that callers use
}

// A table's GC rules stay here. The backend would apply them by the wall clock.
type table struct {
	schema     *adminpb.Table // replaced, never edited
	storedID   string
	storedName string
}

// unit is the table's timestamp granularity in microseconds.
func (t *table) unit() int64 {
	if t.schema.GetGranularity() == adminpb.Table_MICROS {
		return 1
	}
	return 1000
}

func (t *table) truncate(micros int64) int64 { return micros - micros%t.unit() }

func (t *table) dataContext(ctx context.Context) context.Context {
	return onward(ctx, "table_name", t.storedName)
}

func (t *table) adminContext(ctx context.Context) context.Context {
	return onward(ctx, "name", t.storedName)
}

// withTable gives f its turn on the named table.
func withTable[R any](s *store, name string, f func(*table) (R, error)) (R, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t, ok := s.tables[name]
	if !ok {
		var none R
		return none, status.Errorf(codes.NotFound, "table %q not found", name)
	}
	return f(t)
}

// enforce returns a breach of the service's rules, unless the store is lenient.
func (s *store) enforce(breach error) error {
	if !s.strict {
		return nil
	}
	return breach
}

func (s *store) drop(ctx context.Context, t *table) error {
	if _, err := s.backend.admin.DeleteTable(t.adminContext(ctx), &adminpb.DeleteTableRequest{Name: t.storedName}); err != nil {
		return err
	}
	delete(s.tables, t.schema.GetName())
	return nil
}

func (s *store) close() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.tables {
		err = errors.Join(err, s.drop(context.Background(), t))
	}
	clear(s.tables)
	s.backend.close()
	return err
}

// drain reads a stream to its end, so that the backend is free for the next call
// however slowly the caller reads. It returns what came before an error too.
func drain[M any](stream grpc.ClientStream, err error) ([]*M, error) {
	var all []*M
	for err == nil {
		m := new(M)
		if err = stream.RecvMsg(m); err == nil {
			all = append(all, m)
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return all, err
}

// replay sends what drain returned.
func replay[M any](stream grpc.ServerStream, all []*M, final error) error {
	for i, m := range all {
		if err := stream.SendMsg(m); err != nil {
			return err
		}
		all[i] = nil
	}
	return final
}
