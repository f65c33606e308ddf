package spannerjobs

// RunConcurrently treats the server as the real service, though the emulator's
// variable is set.
func (db *Database) RunConcurrently() { db.emulated = false }
