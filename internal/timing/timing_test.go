package timing

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestARecordHasTheStepsThatEndedBeforeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		Begin(t.Context(), "unasked")()
		ctx, record := NewRecord(t.Context())
		endOuter := Begin(ctx, "outer")
		time.Sleep(time.Second)
		endInner, endLate := Begin(context.WithoutCancel(ctx), "inner"), Begin(ctx, "late")
		time.Sleep(2 * time.Second)
		endInner()
		endOuter()
		steps, total := record.End()
		if len(steps) != 2 || total != 3*time.Second ||
			steps[0] != (Step{"outer", 0, 3 * time.Second}) || steps[1] != (Step{"inner", time.Second, 2 * time.Second}) {
			t.Errorf("got %v in %v", steps, total)
		}
		endLate()
		if steps := record.Steps(); len(steps) != 2 {
			t.Errorf("an ended record grew to %v", steps)
		}
	})
}
