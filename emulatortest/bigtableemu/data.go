package bigtableemu

import (
	"cmp"
	"context"

	"cloud.google.com/go/bigtable"
	"cloud.google.com/go/bigtable/apiv2/bigtablepb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
)

type dataService struct {
	bigtablepb.UnimplementedBigtableServer
	*store
}

func (*dataService) PingAndWarm(context.Context, *bigtablepb.PingAndWarmRequest) (*bigtablepb.PingAndWarmResponse, error) {
	return new(bigtablepb.PingAndWarmResponse), nil
}

func (s *dataService) ReadRows(req *bigtablepb.ReadRowsRequest, stream bigtablepb.Bigtable_ReadRowsServer) error {
	// An Empty carries a reply as unknown fields, which saves decoding it.
	replies, err := withTable(s.store, req.GetTableName(), func(t *table) ([]*emptypb.Empty, error) {
		if err := s.enforce(t.checkRead(req)); err != nil {
			return nil, err
		}
		req.TableName, req.AppProfileId = t.storedName, ""
		return drain[emptypb.Empty](s.backend.data.ReadRows(t.dataContext(stream.Context()), req))
	})
	return replay(stream, replies, err)
}

func (s *dataService) SampleRowKeys(req *bigtablepb.SampleRowKeysRequest, stream bigtablepb.Bigtable_SampleRowKeysServer) error {
	replies, err := withTable(s.store, req.GetTableName(), func(t *table) ([]*emptypb.Empty, error) {
		req.TableName, req.AppProfileId = t.storedName, ""
		return drain[emptypb.Empty](s.backend.data.SampleRowKeys(t.dataContext(stream.Context()), req))
	})
	return replay(stream, replies, err)
}

func (s *dataService) MutateRow(ctx context.Context, req *bigtablepb.MutateRowRequest) (*bigtablepb.MutateRowResponse, error) {
	return withTable(s.store, req.GetTableName(), func(t *table) (*bigtablepb.MutateRowResponse, error) {
		if err := s.admit(t, req.GetRowKey(), req.GetMutations()); err != nil {
			return nil, err
		}
		req.TableName, req.AppProfileId = t.storedName, ""
		return s.backend.data.MutateRow(t.dataContext(ctx), req)
	})
}

func (s *dataService) CheckAndMutateRow(ctx context.Context, req *bigtablepb.CheckAndMutateRowRequest) (*bigtablepb.CheckAndMutateRowResponse, error) {
	return withTable(s.store, req.GetTableName(), func(t *table) (*bigtablepb.CheckAndMutateRowResponse, error) {
		err := cmp.Or(
			s.checkRouting(req.GetAppProfileId()),
			s.enforce(t.checkFilter(req.GetPredicateFilter())),
			s.admit(t, req.GetRowKey(), req.GetTrueMutations(), req.GetFalseMutations()))
		if err != nil {
			return nil, err
		}
		req.TableName, req.AppProfileId = t.storedName, ""
		return s.backend.data.CheckAndMutateRow(t.dataContext(ctx), req)
	})
}

func (s *dataService) MutateRows(req *bigtablepb.MutateRowsRequest, stream bigtablepb.Bigtable_MutateRowsServer) error {
	reply, err := withTable(s.store, req.GetTableName(), func(t *table) (*bigtablepb.MutateRowsResponse, error) {
		if err := s.enforce(checkBulk(req)); err != nil {
			return nil, err
		}
		return s.mutateRows(stream.Context(), t, req.GetEntries())
	})
	if err != nil {
		return err
	}
	return stream.Send(reply)
}

// mutateRows applies the entries that are admitted, and answers for all.
func (s *store) mutateRows(ctx context.Context, t *table, entries []*bigtablepb.MutateRowsRequest_Entry) (*bigtablepb.MutateRowsResponse, error) {
	reply := new(bigtablepb.MutateRowsResponse)
	req := &bigtablepb.MutateRowsRequest{TableName: t.storedName}
	var admitted []*bigtablepb.MutateRowsResponse_Entry
	injected := effectsOf(ctx)
	for i, e := range entries {
		result := &bigtablepb.MutateRowsResponse_Entry{Index: int64(i)}
		reply.Entries = append(reply.Entries, result)
		if err := cmp.Or(injected.entryError(e.GetRowKey()), s.admit(t, e.GetRowKey(), e.GetMutations())); err != nil {
			result.Status = status.Convert(err).Proto()
			continue
		}
		req.Entries, admitted = append(req.Entries, e), append(admitted, result)
	}
	if len(admitted) == 0 {
		return reply, nil
	}
	batches, err := drain[bigtablepb.MutateRowsResponse](s.backend.data.MutateRows(t.dataContext(ctx), req))
	for _, batch := range batches {
		for _, result := range batch.GetEntries() {
			admitted[result.GetIndex()].Status = result.GetStatus()
		}
	}
	return reply, err
}

// admit checks the branches of a row's write, and stamps them by the clock.
func (s *store) admit(t *table, key []byte, branches ...[]*bigtablepb.Mutation) error {
	now := s.now().UnixMicro()
	for _, mutations := range branches {
		for _, m := range mutations {
			switch set := m.GetSetCell(); {
			case set == nil:
			case set.GetTimestampMicros() == int64(bigtable.ServerTime):
				set.TimestampMicros = t.truncate(now)
			case m.GetTimestampOrigin() == bigtablepb.Mutation_CLIENT_AUTO_GENERATED:
				set.TimestampMicros = t.truncate(set.GetTimestampMicros())
			}
		}
	}
	return s.enforce(t.checkWrite(key, branches))
}

// checkRouting refuses a single-row transaction in the service's own words.
func (s *store) checkRouting(appProfile string) error {
	if appProfile == MultiClusterProfile || s.multiCluster && appProfile != SingleClusterProfile {
		return status.Error(codes.FailedPrecondition, "Single-row transactions are not allowed by this app profile")
	}
	return nil
}
