package sprites

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyTheGuestCanStallATransfer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, transfer := newTransfer(t.Context(), time.Minute)
		defer transfer.end()
		slowClient := func([]byte) (int, error) { time.Sleep(time.Hour); return 0, nil }
		for range 3 {
			time.Sleep(59 * time.Second)
			if _, err := transfer.withClient(slowClient, nil); err != nil || ctx.Err() != nil {
				t.Fatalf("a transfer that makes progress ended: %v, %v", err, ctx.Err())
			}
		}
		time.Sleep(61 * time.Second)
		if ctx.Err() == nil {
			t.Error("a transfer that the guest has stalled goes on")
		}
	})
}
