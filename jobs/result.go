package jobs

import "time"

// Counts are what one kind of job counts.
type Counts[T any] interface {
	Plus(T) T
}

// A Result is what a scan found or did. In a dry run it is the plan.
//
// A job that resumes from a checkpoint carries its counts over. What it had
// changed after its last checkpoint, it then finds already done.
type Result[T Counts[T]] struct {
	Run
	Total     T             `json:"total"`
	Customers []Customer[T] `json:"customers"` // sorted by name
}

// Customer is one customer's share of a [Result].
type Customer[T any] struct {
	Name   Key `json:"customer"` // empty for data that names none
	Counts T   `json:"counts"`
}

// Of returns the counts of one customer.
func (r Result[T]) Of(customer string) T {
	for _, c := range r.Customers {
		if c.Name == Key(customer) {
			return c.Counts
		}
	}
	var none T
	return none
}

// A Run says what a [Result] covers.
type Run struct {
	Job        string    `json:"job"`
	Table      string    `json:"table"`
	Unit       string    `json:"unit"`               // what is counted: "cell" or "row"
	Customer   Key       `json:"customer,omitempty"` // the only one scanned
	KeyPrefix  Key       `json:"key_prefix,omitempty"`
	Shard      Shard     `json:"shard,omitzero"`
	PolicyHash string    `json:"policy_hash,omitempty"`
	Started    time.Time `json:"started"`
	Executed   bool      `json:"executed"`
	Finished   bool      `json:"finished"` // the scan reached the end of its scope
	Rows       int64     `json:"rows"`     // that the scan returned
}
