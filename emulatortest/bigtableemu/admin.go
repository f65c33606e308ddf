package bigtableemu

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"

	"cloud.google.com/go/bigtable/admin/apiv2/adminpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
)

type adminService struct {
	adminpb.UnimplementedBigtableTableAdminServer
	*store
}

func (s *adminService) CreateTable(ctx context.Context, req *adminpb.CreateTableRequest) (*adminpb.Table, error) {
	schema := &adminpb.Table{Name: req.GetParent() + "/tables/" + req.GetTableId()}
	proto.Merge(schema, req.GetTable())
	schema.Granularity = cmp.Or(schema.GetGranularity(), adminpb.Table_MILLIS)
	stored := &adminpb.Table{Granularity: schema.GetGranularity(), ColumnFamilies: map[string]*adminpb.ColumnFamily{}}
	for id, family := range schema.GetColumnFamilies() {
		if err := s.enforce(checkFamily(id, family)); err != nil {
			return nil, err
		}
		stored.ColumnFamilies[id] = withoutRule(family)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if _, ok := s.tables[schema.GetName()]; ok {
		return nil, status.Errorf(codes.AlreadyExists, "table %q already exists", schema.GetName())
	}
	parent, id := s.backend.instance, "cloudttl-test-"+rand.Text()
	_, err := s.backend.admin.CreateTable(onward(ctx, "parent", parent),
		&adminpb.CreateTableRequest{Parent: parent, TableId: id, Table: stored, InitialSplits: req.GetInitialSplits()})
	if err != nil {
		return nil, err
	}
	s.tables[schema.GetName()] = &table{schema: schema, storedID: id, storedName: parent + "/tables/" + id}
	return schema, nil
}

func withoutRule(family *adminpb.ColumnFamily) *adminpb.ColumnFamily {
	return &adminpb.ColumnFamily{ValueType: family.GetValueType()}
}

func (s *adminService) GetTable(_ context.Context, req *adminpb.GetTableRequest) (*adminpb.Table, error) {
	return withTable(s.store, req.GetName(), func(t *table) (*adminpb.Table, error) { return t.schema, nil })
}

func (s *adminService) ListTables(_ context.Context, req *adminpb.ListTablesRequest) (*adminpb.ListTablesResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	reply := new(adminpb.ListTablesResponse)
	for _, name := range sortedKeys(s.tables) {
		if strings.HasPrefix(name, req.GetParent()+"/tables/") {
			reply.Tables = append(reply.Tables, &adminpb.Table{Name: name})
		}
	}
	return reply, nil
}

var errProtected = status.Error(codes.FailedPrecondition, "the table is protected from deletion")

func (s *adminService) DeleteTable(ctx context.Context, req *adminpb.DeleteTableRequest) (*emptypb.Empty, error) {
	return withTable(s.store, req.GetName(), func(t *table) (*emptypb.Empty, error) {
		if t.schema.GetDeletionProtection() {
			return nil, errProtected
		}
		return new(emptypb.Empty), s.drop(ctx, t)
	})
}

func (s *adminService) DropRowRange(ctx context.Context, req *adminpb.DropRowRangeRequest) (*emptypb.Empty, error) {
	return withTable(s.store, req.GetName(), func(t *table) (*emptypb.Empty, error) {
		req.Name = t.storedName
		return s.backend.admin.DropRowRange(t.adminContext(ctx), req)
	})
}

// ModifyColumnFamilies makes all of the changes or none.
func (s *adminService) ModifyColumnFamilies(ctx context.Context, req *adminpb.ModifyColumnFamiliesRequest) (*adminpb.Table, error) {
	return withTable(s.store, req.GetName(), func(t *table) (*adminpb.Table, error) {
		schema := proto.CloneOf(t.schema)
		if schema.ColumnFamilies == nil {
			schema.ColumnFamilies = map[string]*adminpb.ColumnFamily{}
		}
		stored := &adminpb.ModifyColumnFamiliesRequest{Name: t.storedName}
		for _, mod := range req.GetModifications() {
			if err := s.modify(schema, mod, req.GetIgnoreWarnings()); err != nil {
				return nil, err
			}
			if create := mod.GetCreate(); create != nil {
				mod.Mod = &adminpb.ModifyColumnFamiliesRequest_Modification_Create{Create: withoutRule(create)}
			}
			if mod.GetUpdate() == nil {
				stored.Modifications = append(stored.Modifications, mod)
			}
		}
		if len(stored.Modifications) > 0 {
			if _, err := s.backend.admin.ModifyColumnFamilies(t.adminContext(ctx), stored); err != nil {
				return nil, err
			}
		}
		t.schema = schema
		return schema, nil
	})
}

func (s *adminService) modify(schema *adminpb.Table, mod *adminpb.ModifyColumnFamiliesRequest_Modification, ignoreWarnings bool) error {
	id, families := mod.GetId(), schema.GetColumnFamilies()
	old, exists := families[id]
	switch {
	case mod.GetCreate() != nil && exists:
		return status.Errorf(codes.AlreadyExists, "family %q already exists", id)
	case mod.GetCreate() != nil:
		families[id] = mod.GetCreate()
	case !exists:
		return errNoFamily(id)
	case mod.GetDrop() && schema.GetDeletionProtection():
		return errProtected
	case mod.GetDrop():
		delete(families, id)
		return nil
	case mod.GetUpdate() == nil:
		return invalid("the modification of family %q is empty", id)
	case slices.ContainsFunc(mod.GetUpdateMask().GetPaths(), func(path string) bool { return path != "gc_rule" }):
		return invalid("only the gc_rule of family %q can be updated", id)
	default:
		rule := mod.GetUpdate().GetGcRule()
		if s.multiCluster {
			if err := checkReplicatedChange(old.GetGcRule(), rule, ignoreWarnings); err != nil {
				return err
			}
		}
		old.GcRule = rule
	}
	return s.enforce(checkFamily(id, families[id]))
}
