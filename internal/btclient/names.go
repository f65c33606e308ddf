package btclient

import (
	"reflect"

	"cloud.google.com/go/bigtable"
)

// InstancePath returns "projects/P/instances/I" for the client's instance.
func InstancePath(a *bigtable.AdminClient) (string, error) {
	v := reflect.ValueOf(a).Elem()
	project, instance := stringField(v, "project"), stringField(v, "instance")
	if project == "" || instance == "" {
		return "", unknownLayout(v.Type())
	}
	return "projects/" + project + "/instances/" + instance, nil
}

// Origin is what lies under a bigtable.TableAPI.
type Origin struct {
	Table            string // empty where no table of the client's was found
	MaterializedView bool
	// Wrapped is set where a value of the type given to Trace lies on the way.
	Wrapped bool
}

// Trace looks through t, and the tables that it holds in its fields, for the
// client's own table.
func Trace(t bigtable.TableAPI, wrapper reflect.Type) Origin {
	const maxDecorators = 8 // also ends a cycle
	var o Origin
	o.trace(reflect.ValueOf(t), wrapper, maxDecorators)
	return o
}

func (o *Origin) trace(v reflect.Value, wrapper reflect.Type, depth int) {
	for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	if v.Kind() != reflect.Struct || depth == 0 {
		return
	}
	switch v.Type() {
	case wrapper:
		o.Wrapped = true
	case reflect.TypeFor[bigtable.Table]():
		if o.Table == "" {
			o.Table = stringField(v, "table")
			o.MaterializedView = stringField(v, "materializedView") != ""
		}
	default:
		api := reflect.TypeFor[bigtable.TableAPI]()
		for field, value := range v.Fields() {
			if field.Type.Implements(api) || reflect.PointerTo(field.Type).Implements(api) {
				o.trace(value, wrapper, depth-1)
			}
		}
	}
}

func stringField(v reflect.Value, name string) string {
	if f := v.FieldByName(name); f.Kind() == reflect.String {
		return f.String()
	}
	return ""
}
