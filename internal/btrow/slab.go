package btrow

// A slab hands out the zeroed elements between its length and its capacity.
type slab[T any] []T

func (s *slab[T]) next() *T {
	if len(*s) == cap(*s) {
		const smallest, largest = 2, 1024
		*s = make(slab[T], 0, min(max(2*cap(*s), smallest), largest))
	}
	*s = (*s)[:len(*s)+1]
	return &(*s)[len(*s)-1]
}

// roomFor returns s if it has room for n more elements, else an empty slice
// with room for that many several times over.
func roomFor[S ~[]T, T any](s S, n, times int) S {
	if cap(s)-len(s) >= n {
		return s
	}
	return make(S, 0, n*times)
}

// cut returns the elements of *s, and leaves it empty with its spare capacity.
func cut[T any](s *[]T) []T {
	n := len(*s)
	head := (*s)[:n:n]
	*s = (*s)[n:]
	return head
}
