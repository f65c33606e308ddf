package spannerwire

import (
	"fmt"
	"reflect"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
)

// Edit applies edit to a message that a row stream received. Under the
// spanner_vtproto build tag that is a private copy of PartialResultSet. Its
// values are then lent to edit, and the little else that it holds is converted.
// Any other type is an error: rows must never pass unseen.
func Edit(message any, edit func(*spannerpb.PartialResultSet) error) error {
	if m, ok := message.(*spannerpb.PartialResultSet); ok {
		return edit(m)
	}
	m, values := valuesOf(message)
	if values == nil {
		return fmt.Errorf("a stream of rows received a %T", message)
	}
	lent, view := *values, new(spannerpb.PartialResultSet)
	*values = nil
	if err := convert(m, view); err != nil {
		return err
	}
	view.Values = lent
	if err := edit(view); err != nil {
		return err
	}
	lent, view.Values = view.Values, nil
	err := convert(view, m)
	*values = lent
	return err
}

func valuesOf(message any) (proto.Message, *[]*structpb.Value) {
	m, ok := message.(proto.Message)
	if !ok || m.ProtoReflect().Descriptor().Name() != "PartialResultSet" {
		return nil, nil
	}
	field := reflect.ValueOf(m).Elem().FieldByName("Values")
	if !field.IsValid() {
		return nil, nil
	}
	values, _ := reflect.TypeAssert[*[]*structpb.Value](field.Addr())
	return m, values
}

func convert(from, to proto.Message) error {
	b, err := proto.Marshal(from)
	if err != nil {
		return err
	}
	return proto.Unmarshal(b, to)
}
