package session

import (
	"sync"
	"time"
)

// countdownStep is the most that one jump of the clock takes from a countdown.
const countdownStep = 500 * time.Millisecond

// countdown is a timer for time that the machine is awake. The guest's clocks
// jump over a sleep, which would fire a plain timer the moment the machine
// wakes, so it counts short steps and takes each as no longer than it was set.
type countdown struct {
	counts func() bool
	fire   func()

	mu    sync.Mutex
	left  time.Duration
	timer *time.Timer // nil once stopped
}

// startCountdown calls fire after d. A step counts only if counts, which may be
// nil, is true at both of its ends.
func startCountdown(d time.Duration, counts func() bool, fire func()) *countdown {
	if counts == nil {
		counts = func() bool { return true }
	}
	c := &countdown{counts: counts, fire: fire, left: d}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stepLocked()
	return c
}

func (c *countdown) stepLocked() {
	step, counting := min(c.left, countdownStep), c.counts()
	if !counting {
		step = countdownStep
	}
	c.timer = time.AfterFunc(step, func() {
		if c.advance(step, counting) {
			c.fire()
		}
	})
}

func (c *countdown) advance(step time.Duration, counting bool) (due bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timer == nil {
		return false
	}
	if counting && c.counts() {
		c.left -= step
	}
	if c.left > 0 {
		c.stepLocked()
	}
	return c.left <= 0
}

// stop may be called on nil. It does not wait for a fire that has begun.
func (c *countdown) stop() {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timer != nil {
		c.timer.Stop()
		c.timer = nil
	}
}
