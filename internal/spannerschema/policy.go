package spannerschema

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/cloudttl/cloudttl/expiry"
)

// Day is the unit of a deletion policy's interval.
const Day = expiry.Shift(24 * time.Hour)

// maxDays is the longest interval that a Shift holds: 292 years.
const maxDays = int64(math.MaxInt64 / Day)

var (
	googlePolicy   = regexp.MustCompile("^(?i)\\s*OLDER_THAN\\s*\\(\\s*`?(?P<column>\\w+)`?\\s*,\\s*INTERVAL\\s+(?P<interval>\\d+\\s+DAY)\\s*\\)\\s*$")
	postgresPolicy = regexp.MustCompile(`^(?i)\s*(?:TTL\s+)?INTERVAL\s+'(?P<interval>[^']+)'\s+ON\s+"?(?P<column>\w+)"?\s*$`)
	intervalTerm   = regexp.MustCompile(`^\s*(\d+)\s*([a-z]+?)s?\b\s*`)

	// Spanner counts 30 days to a month, and so 360 to a year.
	secondsIn = map[string]int64{
		"year": 360 * 86400, "month": 30 * 86400, "mon": 30 * 86400, "week": 7 * 86400, "day": 86400,
		"hour": 3600, "minute": 60, "min": 60, "second": 1, "sec": 1,
	}
)

// LastDay stands for never in a NOT NULL column.
var LastDay = time.Date(9999, time.December, 31, 0, 0, 0, 0, time.UTC)

// Stored returns the value of the policy's column for an expiry, where the zero
// time means never. It returns false for NULL.
func (p *Policy) Stored(expires time.Time) (time.Time, bool) {
	if expires.IsZero() {
		return LastDay, p.Column.NotNull
	}
	return p.Shift.Stored(expires), true
}

// ParsePolicy reads a ROW_DELETION_POLICY_EXPRESSION of either dialect.
func ParsePolicy(expression string) (column string, shift expiry.Shift, err error) {
	for _, form := range []*regexp.Regexp{googlePolicy, postgresPolicy} {
		m := form.FindStringSubmatch(expression)
		if m == nil {
			continue
		}
		if days, ok := parseDays(m[form.SubexpIndex("interval")]); ok {
			return m[form.SubexpIndex("column")], expiry.Shift(days) * Day, nil
		}
	}
	return "", 0, fmt.Errorf("the deletion policy %q is not an interval of 0 to %d whole days on one column; replace it with one", expression, maxDays)
}

func parseDays(interval string) (days int64, ok bool) {
	var seconds int64
	for rest := strings.ToLower(interval); rest != ""; {
		m := intervalTerm.FindStringSubmatch(rest)
		if m == nil {
			return 0, false
		}
		n, err := strconv.ParseInt(m[1], 10, 36) // few enough bits that no unit overflows
		unit := secondsIn[m[2]]
		if seconds += n * unit; err != nil || unit == 0 || seconds > maxDays*86400 {
			return 0, false
		}
		rest = rest[len(m[0]):]
	}
	return seconds / 86400, seconds%86400 == 0
}
