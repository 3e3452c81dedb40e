package console

import (
	"fmt"
	"math"
	"time"

	"github.com/roostvm/roost/internal/frontend/console/plot"
)

// chartBoard is charts over the same steps of time, and one table of all their values.
type chartBoard struct {
	id     string
	steps  []chartStep
	charts []chart
	// bars is for amounts that add up, and a line for levels.
	bars bool
	// inDays says that the steps are days or inMonths, which are UTC's and not the browser's.
	inDays, inMonths bool
}

type chartStep struct {
	start time.Time
	// listed says that the table has a row for it.
	listed        bool
	shade, remark string
}

type chart struct {
	// value and note head the chart, and caption says what is drawn.
	title, value, note, caption string
	// values has one for each step, or NaN.
	values []float64
	// used is what counts against limit now, if there is one.
	used, limit float64
	round       func(float64) float64
	write       func(float64) string
}

func (c chart) top() float64 { return plot.Top(plot.Most(c.values), c.limit, c.round) }

func (c chart) cell(step int) string {
	if math.IsNaN(c.values[step]) {
		return ""
	}
	return c.write(c.values[step])
}

func (c chart) description() string {
	return fmt.Sprintf("%s: at most %s. The arrow keys read each step.", c.title, c.write(plot.Most(c.values)))
}

func (b chartBoard) shades() []plot.Run[string] {
	return plot.Runs(b.steps, func(s chartStep) string { return s.shade })
}

func (b chartBoard) ticks() []int {
	starts := make([]time.Time, len(b.steps))
	for i, s := range b.steps {
		starts[i] = s.start
	}
	return plot.Ticks(starts)
}

// across is how far from the left a number of steps leads, as a length in CSS.
func (b chartBoard) across(steps float64) string {
	return fmt.Sprintf("%.2f%%", 100*steps/float64(len(b.steps)))
}

// tickAt puts a time where its step begins, and a day in its middle.
func (b chartBoard) tickAt(step int) string {
	if b.inDays {
		return b.across(float64(step) + 0.5)
	}
	return b.across(float64(step))
}

// tickFormat names one of the browser's.
func (b chartBoard) tickFormat() string {
	if b.steps[len(b.steps)-1].start.Sub(b.steps[0].start) > 24*time.Hour {
		return "weekday"
	}
	return "clock"
}

func (b chartBoard) day(t time.Time) string {
	if b.inMonths {
		return t.UTC().Format("Jan 2006")
	}
	return t.UTC().Format("Jan 2")
}
