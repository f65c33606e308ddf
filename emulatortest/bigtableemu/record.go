package bigtableemu

import (
	"path"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"
)

// A Method is the name of an RPC.
type Method string

// The RPCs, with the client's calls that make them.
const (
	ReadRows             Method = "ReadRows"           // ReadRow, ReadRows
	MutateRow            Method = "MutateRow"          // Apply
	MutateRows           Method = "MutateRows"         // ApplyBulk
	CheckAndMutateRow    Method = "CheckAndMutateRow"  // Apply of a conditional mutation
	ReadModifyWriteRow   Method = "ReadModifyWriteRow" // ApplyReadModifyWrite
	SampleRowKeys        Method = "SampleRowKeys"
	CreateTable          Method = "CreateTable"
	GetTable             Method = "GetTable"
	ModifyColumnFamilies Method = "ModifyColumnFamilies"
)

// A Request is a call as the client sent it.
type Request struct {
	Method Method
	// Message is, for example, a *bigtablepb.ReadRowsRequest. A [Fault] must
	// not change or keep it.
	Message proto.Message
	// ReplyBytes is the size of the reply so far. Only a [Recording] sets it.
	ReplyBytes int
}

func newRequest(fullMethod string, message proto.Message) Request {
	return Request{Method: Method(path.Base(fullMethod)), Message: message}
}

// A Recording holds the calls that a server received, failed ones too.
type Recording struct {
	stop    func()
	mu      sync.Mutex
	records []*record
}

type record struct {
	request    Request
	replyBytes atomic.Int64
}

// Record starts a recording. Several may run at once.
func (s *Server) Record() *Recording {
	r := new(Recording)
	r.stop = s.faults.recordings.add(r)
	return r
}

// Stop ends the recording, which can still be read.
func (r *Recording) Stop() { r.stop() }

// Requests returns the calls of the given methods, or of all, in order of arrival.
func (r *Recording) Requests(methods ...Method) []Request {
	r.mu.Lock()
	defer r.mu.Unlock()
	var requests []Request
	for _, rec := range r.records {
		if req := rec.request; len(methods) == 0 || slices.Contains(methods, req.Method) {
			req.ReplyBytes = int(rec.replyBytes.Load())
			requests = append(requests, req)
		}
	}
	return requests
}

// Count returns the number of calls of the given methods, or of all.
func (r *Recording) Count(methods ...Method) int { return len(r.Requests(methods...)) }

func (r *Recording) add(req Request) *record {
	req.Message = proto.Clone(req.Message) // serving a request edits it
	rec := &record{request: req}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.records = append(r.records, rec)
	return rec
}
