package config_test

import (
	"strings"
	"testing"
	"time"

	"github.com/cloudttl/cloudttl/expiry"
	"github.com/cloudttl/cloudttl/expiry/config"
)

const day = 24 * time.Hour

var goodLifetimes = map[string]time.Duration{
	"90d": 90 * day, "2 days": 2 * day, "1 Day": day, "2D": 2 * day, "010d": 10 * day, "1w": 7 * day, "2 wks": 14 * day,
	"36h": 36 * time.Hour, "1.5h": 90 * time.Minute, ".5d": 12 * time.Hour, "0.125d": 3 * time.Hour,
	"1h30m": 90 * time.Minute, "1H30M": 90 * time.Minute, "1 hour, 30 minutes": 90 * time.Minute, "1 day and 2 hrs": 26 * time.Hour,
	"15m": 15 * time.Minute, "15 min": 15 * time.Minute, "15 MINS": 15 * time.Minute, " 15\u00a0min\t": 15 * time.Minute,
	"30s": 30 * time.Second, "1.234s": 1234 * time.Millisecond, "250ms": 250 * time.Millisecond, "106751d": 106751 * day,
}

var badLifetimes = map[string]string{
	"90": "needs a unit", "1h30": "needs a unit", "1.5": "needs a unit",
	"6M": "months", "6 M": "months", "6Ms": "months", "1d6M": "months", "6mo": "write days", "6 Months": "write days", "6m2d": "write days",
	"1y": "write days", "1Y6M": "write days", "7 years": "write days", "1 yr": "write days",
	"0d": "more than zero", "0h0m": "more than zero", "-1h": "more than zero",
	"1,095d": "two ways", "1.095 days": "two ways", "1,5h": "two ways", "1 095d": "two ways",
	"1h1h": "each unit once", "2 fortnights": "unknown unit", "1e3s": "unknown unit", "0x10d": "unknown unit",
	"106752d": "292 years", "0.5ms": "whole milliseconds",
	"": "a number and a unit", "forever": "never", "keep": "never", "P90D": "90d", "1:30": "needs a unit",
}

func TestParseLifetime(t *testing.T) {
	want := map[string]expiry.Lifetime{"never": expiry.Never(), "Never": expiry.Never(), "HOLD": expiry.Hold()}
	for text, d := range goodLifetimes {
		want[text] = expiry.After(d)
	}
	for text, l := range want {
		if got, err := config.ParseLifetime(text); got != l || err != nil {
			t.Errorf("ParseLifetime(%q) = %v, %v; want %v", text, got, err, l)
		}
	}
	for text, hint := range badLifetimes {
		if got, err := config.ParseLifetime(text); err == nil || !strings.Contains(err.Error(), hint) {
			t.Errorf("ParseLifetime(%q) = %v, %v; want an error with %q", text, got, err, hint)
		}
	}
}

func FuzzParseLifetime(f *testing.F) {
	for text := range goodLifetimes {
		f.Add(text)
	}
	for text := range badLifetimes {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		l, err := config.ParseLifetime(text)
		if err != nil {
			return
		}
		d, finite := l.Duration()
		if finite && d <= 0 || !finite && !l.IsNever() {
			t.Fatalf("%q gave %v", text, l)
		}
		if again, err := config.ParseLifetime(l.String()); again != l {
			t.Fatalf("%q prints as %v, which reads as %v, %v", text, l, again, err)
		}
		// The standard library multiplies fractions in floating point.
		if std, err := time.ParseDuration(text); err == nil && (std-d).Abs() > time.Microsecond {
			t.Fatalf("%q gave %v, but time.ParseDuration gives %v", text, d, std)
		}
	})
}
