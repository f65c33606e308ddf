package bigtablettl

import (
	"context"
	"maps"
	"slices"

	"cloud.google.com/go/bigtable"
	"cloud.google.com/go/bigtable/admin/apiv2/adminpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/internal/btschema"
	"github.com/cloudttl/cloudttl/internal/refusal"
)

type modifications = []*adminpb.ModifyColumnFamiliesRequest_Modification

// Provision creates the table and the families that cfg needs, and may be run
// again at any time. It never puts stored data at risk: the one change that it
// makes to an existing family is to lift a limit on versions that cfg cannot work
// with. Any other difference is [expiry.ErrSchemaMismatch], and nothing is changed.
func Provision(ctx context.Context, a *bigtable.AdminClient, table string, cfg Config) error {
	if a == nil {
		return refusal.Errorf("%w: Provision needs an admin client", expiry.ErrUnsupported)
	}
	if err := cfg.Validate(); err != nil {
		return err
	}
	target, err := btschema.Open(a, table)
	if err != nil {
		return err
	}
	// Where replicas start together, another may create the table and then a family.
	for range 2 {
		if err := provision(ctx, target, cfg); status.Code(err) != codes.AlreadyExists {
			return err
		}
	}
	return provision(ctx, target, cfg)
}

func provision(ctx context.Context, t btschema.Table, cfg Config) error {
	actual, err := t.Families(ctx)
	if status.Code(err) == codes.NotFound {
		families := map[string]*adminpb.ColumnFamily{}
		for name, f := range cfg.Families {
			families[name] = f.columnFamily(name)
		}
		_, err = t.Client.CreateTable(ctx, &adminpb.CreateTableRequest{Parent: t.Instance, TableId: t.ID, Table: &adminpb.Table{ColumnFamilies: families}})
		return err
	}
	if err != nil {
		return err
	}
	changes, err := safeChanges(cfg, actual)
	if len(changes) > 0 {
		_, err = t.Client.ModifyColumnFamilies(ctx, &adminpb.ModifyColumnFamiliesRequest{Name: t.Path(), Modifications: changes})
	}
	return err
}

func safeChanges(cfg Config, actual map[string]*adminpb.ColumnFamily) (modifications, error) {
	var changes modifications
	for _, name := range slices.Sorted(maps.Keys(cfg.Families)) {
		format, wanted := cfg.Families[name].format(name), cfg.Families[name].columnFamily(name)
		change := &adminpb.ModifyColumnFamiliesRequest_Modification{Id: name}
		mismatch := btschema.Check(format, actual[name])
		maxAge, _, simple := btschema.Shape(actual[name].GetGcRule())
		update := &adminpb.ColumnFamily{GcRule: wanted.GcRule, ValueType: actual[name].GetValueType()}
		switch {
		case mismatch == nil:
			continue
		case actual[name] == nil:
			change.Mod = &adminpb.ModifyColumnFamiliesRequest_Modification_Create{Create: wanted}
		case simple && maxAge == btschema.MaxAge(format) && btschema.Check(format, update) == nil:
			change.Mod = &adminpb.ModifyColumnFamiliesRequest_Modification_Update{Update: update}
		default:
			return nil, mismatch
		}
		changes = append(changes, change)
	}
	return changes, nil
}

func (f Family) columnFamily(name string) *adminpb.ColumnFamily {
	return &adminpb.ColumnFamily{GcRule: btschema.Rule(f.format(name)), ValueType: f.Aggregate.valueType()}
}

func (a Aggregate) valueType() *adminpb.Type {
	aggregate := &adminpb.Type_Aggregate{InputType: &adminpb.Type{Kind: &adminpb.Type_Int64Type{Int64Type: &adminpb.Type_Int64{
		Encoding: &adminpb.Type_Int64_Encoding{Encoding: &adminpb.Type_Int64_Encoding_BigEndianBytes_{BigEndianBytes: &adminpb.Type_Int64_Encoding_BigEndianBytes{}}},
	}}}}
	switch a {
	case Sum:
		aggregate.Aggregator = &adminpb.Type_Aggregate_Sum_{Sum: &adminpb.Type_Aggregate_Sum{}}
	case Min:
		aggregate.Aggregator = &adminpb.Type_Aggregate_Min_{Min: &adminpb.Type_Aggregate_Min{}}
	case Max:
		aggregate.Aggregator = &adminpb.Type_Aggregate_Max_{Max: &adminpb.Type_Aggregate_Max{}}
	case UniqueCount:
		aggregate.Aggregator = &adminpb.Type_Aggregate_HllppUniqueCount{HllppUniqueCount: &adminpb.Type_Aggregate_HyperLogLogPlusPlusUniqueCount{}}
	default:
		return nil
	}
	return &adminpb.Type{Kind: &adminpb.Type_AggregateType{AggregateType: aggregate}}
}
