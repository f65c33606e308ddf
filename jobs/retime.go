package jobs

// Retimed counts items by what retime does with them. Each is counted once.
type Retimed struct {
	Unchanged int64 `json:"unchanged"` // as the policy wants it, or expired and to stay so

	Extended      int64 `json:"extended"`  // expires later, or never
	Shortened     int64 `json:"shortened"` // expires sooner, but is still live
	Vanished      int64 `json:"vanished"`  // was live, and expires at once
	VanishedBytes int64 `json:"vanished_bytes"`
	Revived       int64 `json:"revived"` // was expired, and is live again

	NeedsShorten int64 `json:"needs_shorten"` // would be shortened or vanish, if allowed
	NeedsRevive  int64 `json:"needs_revive"`  // would be revived, if allowed
	CallerChose  int64 `json:"caller_chose"`  // its lifetime is not the policy's to change
	Held         int64 `json:"held"`          // moving it would let held data be collected
	NoWriteTime  int64 `json:"no_write_time"`
	CannotTell   int64 `json:"cannot_tell"` // whether its timestamp is shifted
	NoLifetime   int64 `json:"no_lifetime"` // it names no customer, or the policy gives none
	Conflicts    int64 `json:"conflicts"`   // it could not be moved this time
}

// Changed returns the number of items with a new expiry.
func (r Retimed) Changed() int64 { return r.Extended + r.Shortened + r.Vanished + r.Revived }

// Plus returns the sum of r and other.
func (r Retimed) Plus(other Retimed) Retimed {
	r.Unchanged += other.Unchanged
	r.Extended += other.Extended
	r.Shortened += other.Shortened
	r.Vanished += other.Vanished
	r.VanishedBytes += other.VanishedBytes
	r.Revived += other.Revived
	r.NeedsShorten += other.NeedsShorten
	r.NeedsRevive += other.NeedsRevive
	r.CallerChose += other.CallerChose
	r.Held += other.Held
	r.NoWriteTime += other.NoWriteTime
	r.CannotTell += other.CannotTell
	r.NoLifetime += other.NoLifetime
	r.Conflicts += other.Conflicts
	return r
}
