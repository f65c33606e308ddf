package btclient

import (
	"reflect"
	"testing"

	"cloud.google.com/go/bigtable"
	btpb "cloud.google.com/go/bigtable/apiv2/bigtablepb"
)

func TestLinkedClientMatches(t *testing.T) {
	if err := Check(); err != nil {
		t.Fatal(err)
	}
}

func TestOtherLayoutsAreNoticed(t *testing.T) {
	type (
		grown struct {
			Ops   []*btpb.ReadModifyWriteRule
			Token string
		}
		retyped struct{ Ops []*btpb.Mutation }
		renamed struct{ Rules []*btpb.ReadModifyWriteRule }
		swapped struct {
			Ops           []*btpb.Mutation
			Cond          bigtable.Filter
			IsConditional bool
			MFalse, MTrue *bigtable.Mutation
		}
		moreMethods interface {
			filter
			depth() int
		}
		otherResult interface {
			String() string
			proto() *btpb.RowSet
		}
		otherSettings interface{ set(*grown) }
	)
	for theirs, ours := range map[reflect.Type]reflect.Type{
		reflect.TypeFor[grown]():         reflect.TypeFor[readModifyWrite](),
		reflect.TypeFor[retyped]():       reflect.TypeFor[readModifyWrite](),
		reflect.TypeFor[renamed]():       reflect.TypeFor[readModifyWrite](),
		reflect.TypeFor[swapped]():       reflect.TypeFor[Mutation](),
		reflect.TypeFor[moreMethods]():   reflect.TypeFor[filter](),
		reflect.TypeFor[otherResult]():   reflect.TypeFor[filter](),
		reflect.TypeFor[otherSettings](): reflect.TypeFor[readOption](),
	} {
		if mirrors(theirs, ours) {
			t.Errorf("%v passes for %v", theirs, ours)
		}
	}
}
