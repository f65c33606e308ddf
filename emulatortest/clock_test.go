package emulatortest_test

import (
	"sync"
	"testing"
	"time"

	"github.com/cloudttl/cloudttl/emulatortest"
)

func TestClockLosesNoAdvance(t *testing.T) {
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	clock := emulatortest.NewClock(start)
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			for range 1000 {
				clock.Advance(time.Second)
			}
		})
	}
	all.Wait()
	if got := clock.Now().Sub(start); got != 8000*time.Second {
		t.Errorf("the clock moved by %v", got)
	}
	if clock.Set(start); !clock.Now().Equal(start) {
		t.Errorf("set back, the clock reads %v", clock.Now())
	}
}
