package bigtableemu

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	"cloud.google.com/go/bigtable/admin/apiv2/adminpb"
	"cloud.google.com/go/bigtable/apiv2/bigtablepb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// The service's limits, from its quota page and the comments in its protos.
const (
	maxFilterBytes    = 20480
	maxFilterDepth    = 20
	maxReadBytes      = 512 << 10
	maxMutations      = 100_000
	maxKeyBytes       = 4 << 10
	maxQualifierBytes = 16 << 10
	maxValueBytes     = 100 << 20
	maxRuleBytes      = 500
	maxReplicatedRise = 90 * 24 * time.Hour
)

var (
	validFamily = regexp.MustCompile(`^[-_.a-zA-Z0-9]{1,64}$`)
	validLabel  = regexp.MustCompile(`^[-a-z0-9]{1,15}$`)
)

func invalid(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}

func errNoFamily(id string) error {
	return status.Errorf(codes.NotFound, "column family %q not found", id)
}

func atMost(limit, n int, what string) error {
	if n > limit {
		return invalid("%d %s; the limit is %d", n, what, limit)
	}
	return nil
}

func (t *table) checkRead(req *bigtablepb.ReadRowsRequest) error {
	for _, key := range req.GetRows().GetRowKeys() {
		if err := checkKey(key); err != nil {
			return err
		}
	}
	return cmp.Or(atMost(maxReadBytes, proto.Size(req), "bytes in a read request"), t.checkFilter(req.GetFilter()))
}

func (t *table) checkFilter(f *bigtablepb.RowFilter) error {
	_, err := t.checkNode(f, 1, false)
	return cmp.Or(atMost(maxFilterBytes, proto.Size(f), "bytes in a filter"), err)
}

// checkNode also reports whether f applies a label.
func (t *table) checkNode(f *bigtablepb.RowFilter, depth int, inCondition bool) (labels bool, err error) {
	var members []*bigtablepb.RowFilter
	switch kind := f.GetFilter().(type) {
	case nil:
		return false, nil
	case *bigtablepb.RowFilter_Chain_:
		members = kind.Chain.GetFilters()
		err = checkMembers("Chain", members)
	case *bigtablepb.RowFilter_Interleave_:
		members = kind.Interleave.GetFilters()
		err = checkMembers("Interleave", members)
	case *bigtablepb.RowFilter_Condition_:
		c := kind.Condition
		members, inCondition = []*bigtablepb.RowFilter{c.GetPredicateFilter(), c.GetTrueFilter(), c.GetFalseFilter()}, true
	case *bigtablepb.RowFilter_Sink:
		if inCondition {
			err = invalid("a Condition may not contain a sink")
		}
	case *bigtablepb.RowFilter_FamilyNameRegexFilter:
		if strings.Contains(kind.FamilyNameRegexFilter, ":") {
			err = invalid("family regex %q contains ':'", kind.FamilyNameRegexFilter)
		}
	case *bigtablepb.RowFilter_TimestampRangeFilter:
		err = t.checkRange(kind.TimestampRangeFilter)
	case *bigtablepb.RowFilter_ApplyLabelTransformer:
		if labels = true; !validLabel.MatchString(kind.ApplyLabelTransformer) {
			err = invalid("label %q does not match %s", kind.ApplyLabelTransformer, validLabel)
		}
	}
	if err := cmp.Or(err, atMost(maxFilterDepth, depth, "levels in a filter")); err != nil {
		return false, err
	}
	for _, member := range members {
		memberLabels, err := t.checkNode(member, depth+1, inCondition)
		if err != nil {
			return false, err
		}
		if labels && memberLabels && f.GetChain() != nil {
			return false, invalid("a Chain may apply only one label")
		}
		labels = labels || memberLabels
	}
	return labels, nil
}

func checkMembers(kind string, members []*bigtablepb.RowFilter) error {
	if len(members) < 2 {
		return invalid("%s must contain at least two RowFilters", kind)
	}
	return nil
}

func (t *table) checkRange(r *bigtablepb.TimestampRange) error {
	return cmp.Or(t.checkTimestamp(r.GetStartTimestampMicros()), t.checkTimestamp(r.GetEndTimestampMicros()))
}

func (t *table) checkTimestamp(micros int64) error {
	switch {
	case micros < 0:
		return invalid("timestamp %d is negative", micros)
	case micros != t.truncate(micros):
		return invalid("Timestamp granularity mismatch: %d is not a multiple of %d", micros, t.unit())
	}
	return nil
}

func checkKey(key []byte) error {
	if len(key) == 0 {
		return invalid("Row keys must be non-empty")
	}
	return atMost(maxKeyBytes, len(key), "bytes in a row key")
}

var errNoMutations = invalid("No mutations provided")

func checkBulk(req *bigtablepb.MutateRowsRequest) error {
	total := 0
	for _, e := range req.GetEntries() {
		total += len(e.GetMutations())
	}
	if total == 0 {
		return errNoMutations
	}
	return atMost(maxMutations, total, "mutations in a request")
}

func (t *table) checkWrite(key []byte, branches [][]*bigtablepb.Mutation) error {
	longest := 0
	for _, mutations := range branches {
		longest = max(longest, len(mutations))
		for _, m := range mutations {
			if err := t.checkMutation(m); err != nil {
				return err
			}
		}
	}
	if longest == 0 {
		return errNoMutations
	}
	return cmp.Or(checkKey(key), atMost(maxMutations, longest, "mutations of a row"))
}

func (t *table) checkMutation(m *bigtablepb.Mutation) error {
	switch kind := m.GetMutation().(type) {
	case *bigtablepb.Mutation_SetCell_:
		c := kind.SetCell
		return cmp.Or(t.checkCell(c.GetFamilyName(), c.GetColumnQualifier(), c.GetTimestampMicros(), false),
			atMost(maxValueBytes, len(c.GetValue()), "bytes in a value"))
	case *bigtablepb.Mutation_AddToCell_:
		c := kind.AddToCell
		return t.checkCell(c.GetFamilyName(), c.GetColumnQualifier().GetRawValue(), c.GetTimestamp().GetRawTimestampMicros(), true)
	case *bigtablepb.Mutation_MergeToCell_:
		c := kind.MergeToCell
		return t.checkCell(c.GetFamilyName(), c.GetColumnQualifier().GetRawValue(), c.GetTimestamp().GetRawTimestampMicros(), true)
	case *bigtablepb.Mutation_DeleteFromColumn_:
		d := kind.DeleteFromColumn
		if start, end := d.GetTimeRange().GetStartTimestampMicros(), d.GetTimeRange().GetEndTimestampMicros(); end != 0 && start >= end {
			return invalid("inverted or empty timestamp range [%d, %d)", start, end)
		}
		return cmp.Or(t.checkColumn(d.GetFamilyName(), d.GetColumnQualifier()), t.checkRange(d.GetTimeRange()))
	case *bigtablepb.Mutation_DeleteFromFamily_:
		return t.checkColumn(kind.DeleteFromFamily.GetFamilyName(), nil)
	case *bigtablepb.Mutation_DeleteFromRow_:
		return nil
	default:
		return invalid("unknown kind of mutation %T", kind)
	}
}

func (t *table) checkColumn(family string, qualifier []byte) error {
	if _, ok := t.schema.GetColumnFamilies()[family]; !ok {
		return errNoFamily(family)
	}
	return atMost(maxQualifierBytes, len(qualifier), "bytes in a qualifier")
}

func (t *table) checkCell(family string, qualifier []byte, timestamp int64, aggregate bool) error {
	if err := cmp.Or(t.checkColumn(family, qualifier), t.checkTimestamp(timestamp)); err != nil {
		return err
	}
	if aggregates := t.schema.GetColumnFamilies()[family].GetValueType().GetAggregateType() != nil; aggregates != aggregate {
		return invalid("wrong kind of cell for family %q: aggregate cells and aggregate families go together", family)
	}
	return nil
}

func checkFamily(id string, family *adminpb.ColumnFamily) error {
	if !validFamily.MatchString(id) {
		return invalid("family name %q does not match %s", id, validFamily)
	}
	return cmp.Or(atMost(maxRuleBytes, proto.Size(family.GetGcRule()), "bytes in a GC rule"), checkRule(family.GetGcRule()))
}

func checkRule(rule *adminpb.GcRule) error {
	if age := rule.GetMaxAge(); age != nil && age.AsDuration() < time.Millisecond {
		return invalid("a max age must be at least one millisecond")
	}
	for _, member := range append(rule.GetUnion().GetRules(), rule.GetIntersection().GetRules()...) {
		if err := checkRule(member); err != nil {
			return err
		}
	}
	return nil
}

// checkReplicatedChange limits the relaxing of a rule that is a max age alone.
func checkReplicatedChange(from, to *adminpb.GcRule, ignoreWarnings bool) error {
	if from.GetMaxAge() == nil || to.GetUnion() != nil {
		return nil
	}
	switch rise := to.GetMaxAge().AsDuration() - from.GetMaxAge().AsDuration(); {
	case to.GetMaxAge() == nil:
		return status.Error(codes.FailedPrecondition, "the max age of a replicated table cannot be removed")
	case rise > maxReplicatedRise:
		return status.Error(codes.FailedPrecondition, "the max age of a replicated table can rise by at most 90 days")
	case rise > 0 && !ignoreWarnings:
		return status.Error(codes.FailedPrecondition, "raising the max age of a replicated table needs ignore_warnings")
	}
	return nil
}
