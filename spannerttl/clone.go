package spannerttl

// shallow copies a message and shares what it points to. A request is never
// edited in place, since the client sends the same one again when it retries.
// Copying the struct keeps any field that a newer client adds, and is safe
// because nothing else uses a request during its call.
func shallow[M any](m *M) *M {
	clone := *m
	return &clone
}
