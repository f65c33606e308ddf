package expiry

import (
	"strconv"
	"time"
)

var wholeUnits = [...]struct {
	size time.Duration
	name string
}{{24 * time.Hour, "d"}, {time.Hour, "h"}, {time.Minute, "m"}}

// formatDuration is time.Duration.String with days, and without zero parts.
func formatDuration(d time.Duration) string {
	if d <= 0 {
		return d.String()
	}
	var s string
	for _, u := range wholeUnits {
		if d >= u.size {
			s += strconv.FormatInt(int64(d/u.size), 10) + u.name
			d %= u.size
		}
	}
	if d > 0 {
		s += d.String()
	}
	return s
}
