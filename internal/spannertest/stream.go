package spannertest

import (
	"fmt"
	"slices"
	"unicode/utf8"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
)

// A Splitter cuts the values of a result into at least one message.
type Splitter func([]*structpb.Value) []*spannerpb.PartialResultSet

// Every returns a Splitter that ends a message after n units, where a unit is a
// byte of text, an element of an array, or any other value. So messages end inside
// rows and inside values.
func Every(n int) Splitter {
	return func(values []*structpb.Value) []*spannerpb.PartialResultSet {
		m := new(spannerpb.PartialResultSet)
		messages, room := []*spannerpb.PartialResultSet{m}, n
		for _, v := range values {
			for v != nil {
				if room <= 0 {
					m, room = new(spannerpb.PartialResultSet), n
					messages = append(messages, m)
				}
				head, rest, size := cut(v, room)
				m.Values, m.ChunkedValue = append(m.Values, head), rest != nil
				if v, room = rest, room-size; rest != nil {
					room = 0
				}
			}
		}
		return messages
	}
}

// cut returns the first size units of v, about room of them, and the rest or nil.
func cut(v *structpb.Value, room int) (head, rest *structpb.Value, size int) {
	text, list := v.GetStringValue(), v.GetListValue().GetValues()
	for room < len(text) && !utf8.RuneStart(text[room]) {
		room++
	}
	if list != nil {
		room = max(room, 2) // the first element may be the empty rest of the last cut
	}
	switch {
	case room < len(text):
		return structpb.NewStringValue(text[:room]), structpb.NewStringValue(text[room:]), room
	case room < len(list) && list[room-1].GetListValue() == nil:
		tail := list[room:]
		if _, merges := list[room-1].GetKind().(*structpb.Value_StringValue); merges {
			tail = slices.Concat([]*structpb.Value{structpb.NewStringValue("")}, tail)
		}
		return structpb.NewListValue(&structpb.ListValue{Values: list[:room]}), structpb.NewListValue(&structpb.ListValue{Values: tail}), room
	default:
		return v, nil, max(1, len(text), len(list))
	}
}

// A recording is a stream's messages, kept for its resumes.
type recording struct {
	request  proto.Message // as repeatable returns it
	id       []byte
	serial   uint64
	messages []*spannerpb.PartialResultSet
}

// repeatable returns the parts of a request that a resume must repeat. After an
// inline begin, it names the transaction instead.
func repeatable(req rowRequest, id []byte) proto.Message {
	selector := req.GetTransaction()
	if selector.GetBegin() != nil {
		selector = &spannerpb.TransactionSelector{Selector: &spannerpb.TransactionSelector_Id{Id: id}}
	}
	clone := proto.Clone(req)
	switch r := clone.(type) {
	case *spannerpb.ReadRequest:
		r.Transaction, r.ResumeToken = selector, nil
	case *spannerpb.ExecuteSqlRequest:
		r.Transaction, r.ResumeToken = selector, nil
	}
	return clone
}

const tokenFormat = "stream %d, message %d"

func (p *Proxy) stream(method string, req rowRequest, out grpc.ServerStream) error {
	ctx, call := out.Context(), Call{method, req}
	if err := p.reach(ctx, Point{Call: call}, req.GetTransaction().GetId()); err != nil {
		return err
	}
	r, next, err := p.resume(req)
	if r == nil && err == nil {
		var set *spannerpb.ResultSet
		if set, err = p.result(ctx, req); err == nil {
			r = p.keep(req, set)
		}
	}
	if err != nil {
		return err
	}
	for ; next < len(r.messages); next++ {
		if err := p.reach(ctx, Point{call, Sending, next}, r.id); err != nil {
			if next == 0 && req.GetTransaction().GetBegin() != nil {
				p.abort(ctx, r.id) // as in relay
			}
			return err
		}
		if err := out.SendMsg(r.messages[next]); err != nil {
			return err
		}
	}
	if err := p.reach(ctx, Point{call, Sending, next}, r.id); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.streams, r.serial)
	return nil
}

func (p *Proxy) keep(req rowRequest, set *spannerpb.ResultSet) *recording {
	var values []*structpb.Value
	for _, row := range set.GetRows() {
		values = append(values, row.GetValues()...)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.serial++
	r := &recording{id: req.GetTransaction().GetId(), serial: p.serial, messages: []*spannerpb.PartialResultSet{{Values: values}}}
	if p.script.Split != nil {
		r.messages = p.script.Split(values)
	}
	if r.id == nil {
		r.id = set.GetMetadata().GetTransaction().GetId()
	}
	for i, m := range r.messages {
		if m.ResumeToken = fmt.Appendf(nil, tokenFormat, r.serial, i+1); p.script.RepeatTokens && i%3 > 0 {
			m.ResumeToken = r.messages[i-1].GetResumeToken()
		}
	}
	r.messages[0].Metadata, r.messages[0].PrecommitToken = set.GetMetadata(), set.GetPrecommitToken()
	r.messages[len(r.messages)-1].Stats = set.GetStats()
	r.request, p.streams[r.serial] = repeatable(req, r.id), r
	return r
}

// resume returns nil for a new stream.
func (p *Proxy) resume(req rowRequest) (r *recording, next int, err error) {
	if len(req.GetResumeToken()) == 0 {
		return nil, 0, nil
	}
	var serial uint64
	_, err = fmt.Sscanf(string(req.GetResumeToken()), tokenFormat, &serial, &next)
	p.mu.Lock()
	defer p.mu.Unlock()
	if r = p.streams[serial]; err != nil || r == nil {
		return nil, 0, p.breach("resume token %q is not one that the server gave", req.GetResumeToken())
	}
	if again := repeatable(req, nil); !proto.Equal(again, r.request) {
		return nil, 0, p.breach("a resume differs from its request:\n%v\n%v", again, r.request)
	}
	return r, next, nil
}

func (s proxyService) StreamingRead(req *spannerpb.ReadRequest, out spannerpb.Spanner_StreamingReadServer) error {
	return s.stream("StreamingRead", req, out)
}

func (s proxyService) ExecuteStreamingSql(req *spannerpb.ExecuteSqlRequest, out spannerpb.Spanner_ExecuteStreamingSqlServer) error {
	return s.stream("ExecuteStreamingSql", req, out)
}
