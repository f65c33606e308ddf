package bigtableemu_test

import (
	"context"
	"path"
	"testing"
	"time"

	"cloud.google.com/go/bigtable"
	"cloud.google.com/go/bigtable/apiv2/bigtablepb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cloudttl/cloudttl/emulatortest/bigtableemu"
)

var errDenied = status.Error(codes.PermissionDenied, "injected")

func TestFailPicksCalls(t *testing.T) {
	s, _ := newServer(t, bigtableemu.Families{"f": nil})
	s.Inject(bigtableemu.Fault{Method: bigtableemu.MutateRow, Skip: 1, Times: 1, Fail: errDenied, Match: func(r bigtableemu.Request) bool {
		return string(r.Message.(*bigtablepb.MutateRowRequest).GetRowKey()) != "a"
	}})
	for i, key := range []string{"a", "b", "c", "d"} {
		wantCode(t, s.Table.Apply(t.Context(), key, set("f", "c", start, "v")), [4]codes.Code{2: codes.PermissionDenied}[i])
	}
	wantCells(t, s.Table, "a f:c 0s v", "b f:c 0s v", "d f:c 0s v")
}

func TestFailEntry(t *testing.T) {
	s, _ := newServer(t, bigtableemu.Families{"f": nil})
	s.Inject(bigtableemu.Fault{FailEntry: func(key string) error { return map[string]error{"a": errDenied}[key] }})
	m := set("f", "c", start, "v")
	errs, err := s.Table.ApplyBulk(t.Context(), []string{"a", "b"}, []*bigtable.Mutation{m, m})
	must(t, err)
	wantCode(t, errs[0], codes.PermissionDenied)
	must(t, errs[1])
	wantCells(t, s.Table, "b f:c 0s v")
}

func TestDroppedReplyStillWrites(t *testing.T) {
	s, _ := newServer(t, bigtableemu.Families{"f": nil})
	remove := s.Inject(bigtableemu.Fault{DropReply: true})
	wantCode(t, s.Table.Apply(t.Context(), "r", bigtable.NewCondMutation(nil, nil, set("f", "c", start, "v"))), codes.Unavailable)
	remove()
	wantCells(t, s.Table, "r f:c 0s v")
}

func TestCutStreamIsResumedAndRecorded(t *testing.T) {
	s, _ := newServer(t, bigtableemu.Families{"f": nil})
	for _, key := range []string{"a", "b", "c"} {
		must(t, s.Table.Apply(t.Context(), key, set("f", "c", start, "v")))
	}
	s.Inject(bigtableemu.Fault{CutAfter: 2})
	rec := s.Record()
	wantCells(t, s.Table, "a f:c 0s v", "b f:c 0s v", "c f:c 0s v")
	rec.Stop()
	must(t, s.Table.Apply(t.Context(), "d", set("f", "c", start, "v")))

	reads := rec.Requests(bigtableemu.ReadRows)
	if len(reads) != 2 || rec.Count() != 2 || rec.Count(bigtableemu.MutateRow) != 0 {
		t.Fatalf("recorded %v, want two reads", rec.Requests())
	}
	resumed := reads[1].Message.(*bigtablepb.ReadRowsRequest)
	if got := string(resumed.GetRows().GetRowRanges()[0].GetStartKeyOpen()); got != "b" || path.Base(resumed.GetTableName()) != s.TableName {
		t.Errorf("second read = %v, want the client's own request, after b", resumed)
	}
	if reads[1].ReplyBytes == 0 || reads[0].ReplyBytes != 2*reads[1].ReplyBytes {
		t.Errorf("reply sizes = %d, %d; want those of two rows and one", reads[0].ReplyBytes, reads[1].ReplyBytes)
	}
}

func TestBeforeWinsTheRace(t *testing.T) {
	s, _ := newServer(t, bigtableemu.Families{"f": nil})
	s.Inject(bigtableemu.Fault{Times: 1, Before: func(bigtableemu.Request) {
		if err := s.Table.Apply(t.Context(), "r", set("f", "rival", start, "v")); err != nil {
			t.Error(err)
		}
	}})
	must(t, s.Table.Apply(t.Context(), "r", bigtable.NewCondMutation(nil, nil, set("f", "c", start, "v"))))
	wantCells(t, s.Table, "r f:rival 0s v")
}

func TestLatencyHoldsUpOnlyItsCall(t *testing.T) {
	s, _ := newServer(t, bigtableemu.Families{"f": nil})
	arrived, result := make(chan struct{}), make(chan error)
	s.Inject(bigtableemu.Fault{Times: 1, Latency: time.Hour, Before: func(bigtableemu.Request) { close(arrived) }})
	ctx, cancel := context.WithCancel(t.Context())
	go func() { result <- s.Table.Apply(ctx, "slow", set("f", "c", start, "v")) }()
	<-arrived
	must(t, s.Table.Apply(t.Context(), "quick", set("f", "c", start, "v")))
	cancel()
	if err := <-result; err == nil {
		t.Error("the delayed call finished")
	}
	wantCells(t, s.Table, "quick f:c 0s v")
}
