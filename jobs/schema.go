package jobs

import "slices"

// A Severity says whether a [Finding] must be mended.
type Severity string

// The severities.
const (
	Drift   Severity = "drift"   // the schema does not do what the configuration says
	Warning Severity = "warning" // it does, but at a cost or a risk
	Note    Severity = "note"    // a fact, such as the collector's watermark
)

// A Finding is one thing that check has to say.
type Finding struct {
	Table    string   `json:"table"`
	Object   string   `json:"object,omitempty"` // a family, column, index, child or foreign key
	Severity Severity `json:"severity"`
	Problem  string   `json:"problem"`
	Fix      string   `json:"fix,omitempty"`
}

// Drifted reports whether any finding is [Drift].
func Drifted(findings []Finding) bool {
	return slices.ContainsFunc(findings, func(f Finding) bool { return f.Severity == Drift })
}

// A Plan is the schema changes that a configuration needs. Apply makes none of
// them if it refuses one.
type Plan struct {
	Changes  []Change `json:"changes"`
	Unit     string   `json:"unit"` // what is counted: "cell" or "row"
	Executed bool     `json:"executed"`
}

// A Change is one step of a [Plan].
type Change struct {
	Table  string `json:"table"`
	Object string `json:"object,omitempty"`
	Action string `json:"action"` // DDL on Spanner, a sentence on Bigtable
	// Exposes is the stored data that the change puts within the collector's
	// reach, and Customers is the same by customer.
	Exposes   Exposure             `json:"exposes"`
	Customers []Customer[Exposure] `json:"customers,omitempty"`
	Refusal   string               `json:"refusal,omitempty"` // the cause and the way out
}

// Exposure counts the items that a schema change would affect.
type Exposure struct {
	Expired      int64 `json:"expired"` // already expired: collecting it is the purpose
	ExpiredBytes int64 `json:"expired_bytes"`
	Live         int64 `json:"live"` // live or held, and lost at once or before its time
	LiveBytes    int64 `json:"live_bytes"`
	Sooner       int64 `json:"sooner"`  // it stays live, but gets an earlier expiry
	Later        int64 `json:"later"`   // it gets a later expiry
	Revived      int64 `json:"revived"` // expired, and it would be visible again
}

// Plus returns the sum of e and other.
func (e Exposure) Plus(other Exposure) Exposure {
	e.Expired += other.Expired
	e.ExpiredBytes += other.ExpiredBytes
	e.Live += other.Live
	e.LiveBytes += other.LiveBytes
	e.Sooner += other.Sooner
	e.Later += other.Later
	e.Revived += other.Revived
	return e
}
