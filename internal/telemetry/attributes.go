package telemetry

import (
	"slices"
	"strings"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

const (
	errorType attribute.Key = "error.type"
	operation attribute.Key = "cloudttl.operation"
)

// maxCachedSets bounds memory where customers are an attribute.
const maxCachedSets = 10_000

// An attributeKey is what varies between one Recorder's attribute sets.
type attributeKey struct {
	table, customer string
	name            attribute.Key
	value           string
}

// measurementOptions holds one attribute set as ready slices, because building
// a variadic argument would allocate on each call.
type measurementOptions struct {
	add    []metric.AddOption
	record []metric.RecordOption
}

type attributeCache struct {
	system    System
	namespace string

	mu   sync.RWMutex
	sets map[attributeKey]measurementOptions
}

func (c *attributeCache) options(key attributeKey) measurementOptions {
	c.mu.RLock()
	options, ok := c.sets[key]
	c.mu.RUnlock()
	if ok {
		return options
	}
	key.customer = strings.Clone(key.customer) // it may be a slice of a long row key
	set := metric.WithAttributeSet(attribute.NewSet(c.list(key)...))
	options = measurementOptions{[]metric.AddOption{set}, []metric.RecordOption{set}}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sets == nil || len(c.sets) >= maxCachedSets {
		c.sets = make(map[attributeKey]measurementOptions)
	}
	c.sets[key] = options
	return options
}

// list leaves out empty values. It mends invalid UTF-8, for which an OTLP
// exporter would drop the whole batch.
func (c *attributeCache) list(key attributeKey) []attribute.KeyValue {
	return slices.DeleteFunc([]attribute.KeyValue{
		attribute.String("db.system.name", string(c.system)),
		attribute.String("db.namespace", c.namespace),
		attribute.String("db.collection.name", key.table),
		attribute.String("cloudttl.customer", strings.ToValidUTF8(key.customer, "\uFFFD")),
		key.name.String(strings.ToValidUTF8(key.value, "\uFFFD")),
	}, func(kv attribute.KeyValue) bool { return kv.Value.AsString() == "" })
}
