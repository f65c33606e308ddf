package config

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"time"

	"github.com/cloudttl/cloudttl/expiry"
)

const day = 24 * time.Hour

// units are in lower case, and singular where they are words.
var units = map[string]time.Duration{
	"w": 7 * day, "wk": 7 * day, "week": 7 * day,
	"d": day, "day": day,
	"h": time.Hour, "hr": time.Hour, "hour": time.Hour,
	"m": time.Minute, "min": time.Minute, "minute": time.Minute,
	"s": time.Second, "sec": time.Second, "second": time.Second,
	"ms": time.Millisecond, "millisecond": time.Millisecond,
}

var (
	term         = regexp.MustCompile(`^(\d+(?:\.\d+)?|\.\d+) ?(\pL*)(?:,? (?:and )?)?`)
	calendarUnit = regexp.MustCompile(`(?i)^(mo|mon|mnth|mth|month|q|qtr|quarter|y|yr|year)s?$`)
	// Half the world reads 1.095 as 1095, and 1,5 as 1.5.
	groupedDigits = regexp.MustCompile(`\d[,_' ]\d|(^|[^\d.])[1-9]\d{0,2}\.\d{3} ?(?i:[wdh]|m($|[^s]))`)

	errSpelling = errors.New("write a number and a unit, such as 90d, 2 weeks, 36h or 1h30m, or never, or hold")
	errPositive = errors.New("it must be more than zero; write never to keep data")
)

// ParseLifetime reads a lifetime as the policy file spells it: "never", "hold",
// or numbers with units from weeks down to milliseconds, such as "90d", "2 days"
// or "1h30m". A day is 24 hours. Months and years have no one length, and are
// refused.
func ParseLifetime(text string) (expiry.Lifetime, error) {
	words := strings.Join(strings.FieldsFunc(text, invisible), " ")
	switch strings.ToLower(words) {
	case "never":
		return expiry.Never(), nil
	case "hold":
		return expiry.Hold(), nil
	}
	d, err := parseDuration(words)
	if err != nil {
		return expiry.Lifetime{}, fmt.Errorf("%.60q is not a lifetime: %w", text, err)
	}
	return expiry.After(d), nil
}

func parseDuration(text string) (time.Duration, error) {
	const longest = 100 // bounds the arithmetic
	switch {
	case text == "", len(text) > longest:
		return 0, errSpelling
	case text[0] == '-':
		return 0, errPositive
	case groupedDigits.MatchString(text):
		return 0, errors.New("the number could be read in two ways; write its digits with no separator, as in 1095d or 36h")
	}
	total, larger := new(big.Rat), time.Duration(0)
	for text != "" {
		m := term.FindStringSubmatch(text)
		if m == nil {
			return 0, errSpelling
		}
		text = text[len(m[0]):]
		unit, err := parseUnit(m[1], m[2], larger)
		if err != nil {
			return 0, err
		}
		count, _ := new(big.Rat).SetString(m[1]) // term matches only what it reads
		total.Add(total, count.Mul(count, big.NewRat(int64(unit), 1)))
		larger = unit
	}
	switch {
	case total.Sign() == 0:
		return 0, errPositive
	case total.Cmp(big.NewRat(1<<63-1, 1)) > 0:
		return 0, errors.New("it is over 292 years; write never")
	case !total.IsInt() || time.Duration(total.Num().Int64())%time.Millisecond != 0:
		return 0, errors.New("it must be whole milliseconds")
	}
	return time.Duration(total.Num().Int64()), nil
}

// parseUnit is given the unit of the term before, or 0 for the first.
func parseUnit(number, name string, larger time.Duration) (time.Duration, error) {
	lower := strings.ToLower(name)
	unit, ok := units[lower]
	if !ok && len(lower) > 2 {
		unit, ok = units[strings.TrimSuffix(lower, "s")]
	}
	switch {
	case name == "":
		return 0, fmt.Errorf("%[1]s needs a unit, such as %[1]sd for days or %[1]ss for seconds", number)
	case name == "M" && larger != time.Hour, name == "Ms":
		return 0, errors.New("a capital M could mean months, which vary in length; write days, such as 180d, or min for minutes")
	case calendarUnit.MatchString(name):
		return 0, errors.New("months and years vary in length; write days, such as 180d or 365d")
	case !ok:
		return 0, fmt.Errorf("unknown unit %q; write weeks, days, hours, minutes or seconds (w, d, h, m, s)", name)
	case larger != 0 && unit >= larger:
		return 0, errors.New("give each unit once, the largest first; for months, write days")
	}
	return unit, nil
}
